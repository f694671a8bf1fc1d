"""The alternatives that a user has.

One with a threshold is given the threshold that scores best on this very scenario, so its figure is an
upper limit for it.
"""

from __future__ import annotations

import csv
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.ensemble import HistGradientBoostingRegressor

from benchmarks.quality.scenario import DAY
from benchmarks.quality.score import score

MARGINS = (0.08, 0.1, 0.12, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5)
Row = dict[str, Any]


def read_windows(path: Path) -> list[Row]:
    windows = map(json.loads, path.read_text().splitlines())
    return [{**w["config"], **w["workload"], "throughput": w["throughput"]} for w in windows]


def trailing(values: np.ndarray, count: int) -> np.ndarray:
    return sliding_window_view(np.pad(values, (count - 1, 0), mode="edge"), count)


def twice(low: np.ndarray) -> np.ndarray:
    return low & np.r_[False, low[:-1]]


def grafana_adaptive(x: np.ndarray, margin: float = 0.5) -> np.ndarray:
    """Lower band of grafana/promql-anomaly-detection's adaptive rules, at 5-minute steps."""
    mean, spread = trailing(x, 12).mean(1), trailing(x, 12).std(1)
    noisy = spread > 0.5 * mean
    count = trailing(noisy, 312).sum(1)
    smoothed = trailing(spread * noisy, 312).sum(1) / np.maximum(count, 1)
    band = np.minimum(mean - 2 * smoothed, mean * (1 - margin))
    for offset in (282, 2010):
        band[offset:] = np.minimum(band[offset:], (mean - 2 * spread)[:-offset])
    return twice(x < band)


def encode(space: dict[str, Row], rows: list[Row]) -> np.ndarray:
    def number(spec: Row, value: object) -> float:
        if "factor" in spec:
            return float(np.log(float(str(value))))
        known = [str(level) for level in spec.get("levels") or spec["choices"]]
        return [*known, str(value)].index(str(value))

    return np.array([[number(spec, row[name]) for name, spec in space.items()] for row in rows])


def boosted_forecast(space: dict[str, Row], offline: list[Row], online: list[Row]) -> np.ndarray:
    """Gradient-boosted throughput from the condition, refitted daily on all data so far."""
    rows = offline + online
    features = np.c_[encode(space, rows), np.arange(len(rows)) >= len(offline)]
    target = np.log([float(row["throughput"]) for row in rows])
    forecast = np.zeros(len(rows))
    for start in range(len(offline), len(rows), DAY):
        model = HistGradientBoostingRegressor(loss="absolute_error", max_iter=150, random_state=0)
        model.fit(features[:start], target[:start])
        forecast[start : start + DAY] = model.predict(features[start : start + DAY])
    return np.exp(forecast[len(offline) :])


def peers(scenario: Path) -> dict[str, dict[str, float]]:
    space = yaml.safe_load((scenario / "space.yaml").read_text())["parameters"]
    online = read_windows(scenario / "windows.jsonl")
    if (scenario / "history.jsonl").exists():
        offline = read_windows(scenario / "history.jsonl")
    else:
        offline = list(csv.DictReader((scenario / "measurements.csv").read_text().splitlines()))
    x = np.array([row["throughput"] for row in online])

    def tuned(detect: Callable[[float], np.ndarray]) -> dict[str, float]:
        return max((score(scenario, detect(m)) for m in MARGINS), key=lambda result: result["f1"])

    def below(expected: np.ndarray) -> Callable[[float], np.ndarray]:
        return lambda margin: twice(x < expected * (1 - margin))

    results = {
        "grafana adaptive, defaults": score(scenario, grafana_adaptive(x)),
        "grafana adaptive, tuned": tuned(lambda margin: grafana_adaptive(x, margin)),
        "below the last hour's median, tuned": tuned(below(np.median(trailing(x, 12), axis=1))),
        "boosted trees, tuned": tuned(below(boosted_forecast(space, offline, online))),
    }
    if "arrival_rate" in space:
        offered = np.array([row["arrival_rate"] for row in online])
        results["served over offered, tuned"] = tuned(below(offered))
    return results
