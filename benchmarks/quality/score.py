"""Score verdicts against a scenario's injected faults."""

from __future__ import annotations

import csv
import json
import sys
from pathlib import Path

import numpy as np

from benchmarks.quality.scenario import DAY, DEPTHS, WARM_UP, WINDOWS, timestamp

GRACE = 3  # windows after a fault's end in which a still-firing alert is not held against it
INDEX = {timestamp(i): i for i in range(WINDOWS)}


def score(scenario: Path, firing: np.ndarray, p_values: np.ndarray | None = None) -> dict[str, float]:
    """A page is a window where `firing` turns true. A fault is caught by its first page.

    Every other page is false. Delay and time held count from a fault's start, which for a leak
    is the window where its loss reaches 15%. An unknown window's p-value is NaN.
    """
    pages = firing & ~np.r_[False, firing[:-1]]
    healthy = np.arange(WINDOWS) >= WARM_UP
    with (scenario / "faults.csv").open(newline="") as file:
        faults = list(csv.DictReader(file))
    faulty = np.zeros(WINDOWS, dtype=bool)
    delays, held = [], []
    for fault in faults:
        first = INDEX[fault["start"]]
        end = first + int(fault["windows"])
        healthy[first : end + GRACE] = False
        ramp = (end - first) * min(DEPTHS) / float(fault["depth"]) if fault["kind"] == "leak" else 0
        onset = first + int(ramp)
        faulty[onset:end] = True
        if pages[first:end].any():
            delays.append(max(0, first + int(pages[first:end].argmax()) - onset))
            held.append(firing[onset + 1 : end].mean())
    caught = len(delays)
    false_pages = int(pages[WARM_UP:].sum()) - caught
    result = {
        "faults": len(faults),
        "caught": caught,
        "false_pages": false_pages,
        "f1": round(2 * caught / (caught + len(faults) + false_pages), 3),
        "false_pages_per_week": round(false_pages * 7 * DAY / int(healthy.sum()), 2),
        "healthy_time_firing": round(float(firing[healthy].mean()), 4),
        "median_delay_windows": float(np.median(delays)) if delays else 0.0,
        "fault_time_held": round(float(np.mean(held)), 3) if held else 0.0,
    }
    if p_values is not None:
        for level in (0.05, 0.01):
            share = (p_values[healthy] <= level).mean()
            result[f"healthy_p_le_{level}"] = round(float(share), 4)
        result["faulty_p_le_0.05"] = round(float((p_values[faulty] <= 0.05).mean()), 4)
        result["unknown"] = round(float(np.isnan(p_values[WARM_UP:]).mean()), 4)
    return result


def score_file(scenario: Path, verdicts: Path) -> dict[str, float]:
    rows = [json.loads(line) for line in verdicts.read_text().splitlines()]
    if [row["start"] for row in rows] != list(INDEX):
        sys.exit(f"{verdicts}: expected one verdict per window, in order, with the window's start")
    firing = np.array([bool(row["firing"]) for row in rows])
    p_values = np.array([np.nan if row["p_value"] is None else row["p_value"] for row in rows])
    return score(scenario, firing, p_values)
