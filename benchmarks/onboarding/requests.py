"""Time `perfward init`, with no options, on a simulated cluster, and see that a longer history takes no more memory."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

import numpy as np

from benchmarks.onboarding.cluster import STACKS, Cluster
from benchmarks.onboarding.score import Fault, match, pages
from tests.support.prometheus import Prometheus

SERVICES, DAYS = 28, 28
LIMIT_SECONDS, LIMIT_GROWTH = 180, 1.2  # for a week; and of memory, from one week to four


def history(cluster: Cluster, faults: list[Fault]) -> Iterator[str]:
    """Each service has one fault of an hour in the last three days: twice the latency, or 5% errors."""
    for number, stack in zip(range(SERVICES), cycle(STACKS), strict=False):
        hour, kind = 24 * DAYS - cluster.random.uniform(2, 72), ("slowdown", "errors")[number % 2]
        during, start = cluster.during(hour, hour + 1), int(cluster.times[0] + 3600 * hour)
        faults.append(Fault(f"team-{number % 5}/app{number}", kind, start, start + 3600))
        fault = {"slower": 1 + during} if kind == "slowdown" else {"failing": np.where(during, 0.05, 0.001)}
        yield from cluster.service(
            stack, f"team-{number % 5}", f"app{number}", 3 * 100 ** cluster.random.random(), **fault
        )


def main(seed: int) -> None:
    faults, results = list[Fault](), []
    print("days | seconds | CPU seconds of perfward | peak MB | services | faults caught | false pages")
    with tempfile.TemporaryDirectory() as folder:
        server = Prometheus(Path(folder)).load(history(Cluster(seed, int(time.time()), DAYS), faults))
        with server:
            for days in (7, DAYS):
                out, began = Path(folder, str(days)), time.perf_counter()
                command = [sys.executable, "-m", "perfward", "init", server.url, "--since", f"{days}d", "--out", out]
                with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as init:
                    said = init.stdout.read()
                    usage = os.wait4(init.pid, 0)[2]
                results.append((time.perf_counter() - began, usage.ru_maxrss / 1024))
                (caught, false), found = match(pages(said), faults), said.partition(" windows of ")[2].split()[0]
                figures = f"{results[-1][0]:.0f}", f"{usage.ru_utime + usage.ru_stime:.0f}", f"{results[-1][1]:.0f}"
                print(days, *figures, found, f"{len(caught)}/{len(faults)}", len(false), sep=" | ", flush=True)
    if results[0][0] >= LIMIT_SECONDS or results[1][1] > LIMIT_GROWTH * results[0][1]:
        raise SystemExit(f"over the limit of {LIMIT_SECONDS} s, or memory grew over {LIMIT_GROWTH} times")
