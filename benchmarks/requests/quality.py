"""`perfward replay`, with default settings and no bundle, scored on a suite."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from pathlib import Path

import numpy as np

from benchmarks.requests.recordings import Sources
from benchmarks.requests.score import GRACE, onsets, score
from benchmarks.requests.service import Fault, Service, windows
from benchmarks.requests.suites import suite
from tests.support.processes import perfward

SIGNALS = {"tail": ("tail",), "errors": ("errors",), "flapping": ("errors",), "traffic": ("traffic",)}
Verdict = dict[str, object]


def replayed(stream: Iterable[dict[str, object]], *keys: str) -> Iterator[Verdict]:
    """The verdicts on these windows, each with only its service and `keys`."""
    with tempfile.TemporaryDirectory() as folder:
        with (path := Path(folder, "windows.jsonl")).open("w") as file:
            file.writelines(json.dumps(window) + "\n" for window in stream)
        perfward("replay", path, "--out", Path(folder, "verdicts.jsonl")).check_returncode()
        with Path(folder, "verdicts.jsonl").open() as file:
            yield from ({key: verdict.get(key) for key in ("service", *keys)} for verdict in map(json.loads, file))


def critical(verdicts: list[Verdict]) -> np.ndarray:
    return np.array([bool(v["firing"]) and v["severity"] != "warning" for v in verdicts])


def replay(services: list[Service]) -> list[list[Verdict]]:
    """Each service's verdicts by window. A missing window repeats the alert of the one before it."""
    verdicts = replayed((w for s in services for w in windows(s)), "start", "firing", "severity", "p_value", "cause")
    by_start = {(v["service"], int(datetime.fromisoformat(v["start"]).timestamp())): v for v in verdicts}
    results = []
    for service in services:
        own: list[Verdict] = []
        for t, start in enumerate(service.start.tolist()):
            if service.present is None or service.present[t]:
                own.append(by_start[service.name, start])
            else:
                own.append((own[-1] if own else {"firing": False}) | {"p_value": None, "cause": None})
        results.append(own)
    return results


def named(fault: Fault, service: Service, cause: object) -> bool:
    if not isinstance(cause, dict) or cause.get("signal") not in SIGNALS.get(fault.kind, ("latency",)):
        return False
    one_route = fault.route is not None and service.count.shape[1] > 1
    return not one_route or cause.get("routes", [])[:1] == [f"/r{fault.route}"]


def run(sources: Sources, name: str, seeds: Sequence[int]) -> dict[str, object]:
    services, alerts, right, p_values, false_critical = [], [], [], [], 0
    for seed in seeds:
        batch = suite(name, sources, seed)
        for service, verdicts in zip(batch, replay(batch), strict=True):
            firing = np.array([bool(v["firing"]) for v in verdicts])
            healthy = np.arange(len(firing)) >= service.scored
            for fault in service.faults:
                healthy[fault.first : fault.first + fault.length + GRACE] = False
                pages = [v for v in verdicts[fault.first : fault.first + fault.length] if v["firing"]]
                right += [named(fault, service, page["cause"]) for page in pages[:1]]
            p_values += [v["p_value"] for v, well in zip(verdicts, healthy, strict=True) if well]
            counted = healthy if service.excused is None else healthy & ~service.excused
            false_critical += int((onsets(critical(verdicts)) & counted).sum())
            service.buckets = None
            services.append(service)
            alerts.append(firing)
    p = np.array(p_values, dtype=float)
    result = score(services, alerts) | {
        "false_critical_pages": false_critical,
        "healthy_p_le_0.05": round(float((p <= 0.05).mean()), 4),
        "unknown": round(float(np.isnan(p).mean()), 4),
    }
    return result | ({"cause_named": round(float(np.mean(right)), 3)} if right else {})
