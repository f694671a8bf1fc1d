"""The Kafka daemon, against a real broker."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from benchmarks.speed import request_workload, workload
from tests.support.kafka import Broker, Deployment
from tests.support.processes import Daemon, Process

PARTITIONS = 6


def cpu(process: Process) -> float:
    fields = Path(f"/proc/{process.popen.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def _rate(site: Deployment, launch: Callable[[], Process], lines: list[bytes], warm: int, at_once: int) -> float:
    """Windows per CPU-second, once the process is up and has done `warm` of them."""
    for kind in ("windows", "verdicts"):
        site.broker.create(site.topics[kind], PARTITIONS)
    process, verdicts = launch(), site.reader("verdicts")
    try:
        for first in range(0, warm, 20_000):  # a producer's queue is not endless
            site.send(lines[first : min(first + 20_000, warm)])
        verdicts.wait(warm, 300)
        before = cpu(process)
        for first in range(warm, len(lines), at_once):
            site.send(lines[first : first + at_once])
            verdicts.wait(min(first + at_once, len(lines)), 600)
        return (len(lines) - warm) / (cpu(process) - before)
    finally:
        process.kill()


def _compare(folder: Path, cases: Iterable[tuple[str, int, list[bytes], int]]) -> None:
    """Each case has a name, its services, its windows, and how many are sent at once."""
    bundle = workload.build(folder)[0]
    with Broker(folder) as broker:
        for case, services, lines, at_once in cases:
            stock, site = (Deployment(broker, folder, bundle, PARTITIONS, session_timeout_seconds=20) for _ in range(2))
            command = [sys.executable, "-m", "benchmarks.speed.stock_faust", broker.address, stock.name]
            slow = _rate(stock, partial(Process, command, folder / "stock.log"), lines[:30_000], 2000, at_once)
            warm = max(20 * services, len(lines) - 20 * services if at_once == services else 0)
            fast = _rate(site, partial(Daemon, folder, "--config", site.config), lines, warm, at_once)
            print(f"{case}, {services} services: {fast:.0f} windows per CPU-second; a stock Faust agent: {slow:.0f}")
            print(f"  {fast / slow:.1f} times as many", flush=True)


def backlog(folder: Path) -> None:
    """A batch has many windows of a service, and stores its state once."""
    _compare(folder, [("a backlog", 50, workload.fleet(50, 2016), 10**9)])


def live(folder: Path) -> None:
    """One window at a time of each service, so state is stored for every window. Their last twenty are timed."""
    cases = ("throughput", workload, 40), ("new request", request_workload, 40), ("request", request_workload, 120)
    _compare(folder, ((f"live, {name} services", 2000, kind.fleet(2000, count), 2000) for name, kind, count in cases))
