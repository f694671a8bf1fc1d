"""What `composed` costs to judge: CPU beside a JSON loop, and a service's memory."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.requests.service import WEEK, Service, windows, write
from benchmarks.speed.offline import beside, held, json_loop
from perfward.fleet.catalog import Catalog

RUNS = 7  # single ratios differ by a quarter on a shared machine


def speed(services: list[Service]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        write(services, path := Path(folder, "windows.jsonl"))
        runs = sorted((own / loop, own, loop) for own, loop in (beside(json_loop, path) for _ in range(RUNS)))
    ratio, own, loop = runs[RUNS // 2]
    print(f"replay of {len(services)} services: {own:.1f} s; the JSON loop: {loop:.1f} s; {ratio:.2f} times its CPU")
    print(f"  the median of {RUNS} runs, from {runs[0][0]:.2f} to {runs[-1][0]:.2f}", flush=True)


def memory(services: list[Service]) -> None:
    service = next(service for service in services if service.count.shape[1] == 8)
    for weeks in (4, 40):
        held(Catalog(), _repeated(service, weeks * WEEK), f"eight routes, after {weeks} weeks")


def _repeated(service: Service, count: int) -> Iterator[bytes]:
    """Its history over and over, faults included."""
    own, length = list(windows(service)), 300 * len(service.start)
    for i in range(count):
        lap, at = divmod(i, len(own))
        yield json.dumps(own[at] | {"start": own[at]["start"] + lap * length}).encode()
