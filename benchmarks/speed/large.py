"""A large fleet of request services, over several workers and a real broker."""

from __future__ import annotations

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx

from benchmarks.speed import request_workload
from benchmarks.speed.offline import NOW
from benchmarks.speed.online import cpu
from benchmarks.speed.workload import WEEK
from perfward.backends.kafka.clients import owner
from perfward.fleet.catalog import Catalog
from perfward.fleet.fleet import Fleet
from tests.support.kafka import Broker, Deployment
from tests.support.processes import HTTP, Daemon, eventually

SERVICES, WORKERS = int(os.environ.get("SERVICES", "100000")), int(os.environ.get("WORKERS", "4"))
PARTITIONS, ROUNDS = 12, 3
MATURE, YOUNG = 4 * WEEK, 300  # windows behind one service in ten, and behind the others


def _aged(windows: int) -> tuple[dict[str, bytes], list[bytes]]:
    """One service's state after that many windows, and its next ones."""
    lines = [json.dumps(window).encode() for window in request_workload.windows(0, windows + ROUNDS + 40)]
    fleet, windows = Fleet(Catalog()), windows + 40  # the second round closes a block, the costliest window
    fleet.handle_all(lines[:windows], NOW)
    return {part: value for _, part, value in fleet.changes() if value}, lines[windows:]


def _get(worker: Daemon, path: str, **query: str) -> httpx.Response:
    return HTTP.get(worker.url + path, params=query, timeout=600)


def _figure(scrape: str, name: str) -> float:
    return sum(float(line.rpartition(" ")[2]) for line in scrape.splitlines() if line.startswith(name))


def fleet(folder: Path) -> None:
    """Every service is given a copy of one of two services' state, as if just compacted."""
    ages = [_aged(MATURE), *[_aged(YOUNG)] * 9]
    names = [f"service-{number}" for number in range(SERVICES)]
    with Broker(folder) as broker:
        site = Deployment(broker, folder, None, PARTITIONS, session_timeout_seconds=30, write_timeout_seconds=120)
        site.config.write_text(json.dumps(json.loads(site.config.read_text()) | {"limits": {"max_services": SERVICES}}))
        broker.create(site.topics["state"], PARTITIONS, cleanup_policy="compact")
        producer, records, size = site.new_producer(queue_buffering_max_messages=0, linger_ms=50), 0, 0
        for number, name in enumerate(names):
            parts, partition = ages[number % 10][0], owner(name, PARTITIONS)
            for part, value in parts.items():
                producer.produce(site.topics["state"], value, f"{part} {name}", partition)
            records, size = records + len(parts), size + sum(map(len, parts.values()))
            if number % 2000 == 0:
                producer.flush()
        producer.flush()
        print(f"{SERVICES} services, {records} state records, {size / 1e9:.2f} GB", flush=True)
        began, workers = (
            time.monotonic(),
            [Daemon(folder, "--config", site.config) for _ in range(WORKERS)],
        )
        try:
            eventually(lambda: all(_sees_all(worker) for worker in workers), "the restore", 1800)
            spent = [round(cpu(worker)) for worker in workers]
            print(f"  all see the whole fleet after {time.monotonic() - began:.0f} s; CPU seconds {spent}", flush=True)
            _judge(site, workers, names, [lines for _, lines in ages])
            _serve(workers)
        finally:
            for worker in workers:
                worker.kill()


def _sees_all(worker: Daemon) -> bool:
    assert worker.popen.poll() is None, worker.output()
    time.sleep(0.5)
    return _get(worker, "/-/ready").is_success and _get(worker, "/api/v1/advice", service="none").status_code == 404


def _judge(site: Deployment, workers: list[Daemon], names: list[str], lines: list[list[bytes]]) -> None:
    verdicts, producer = site.reader("verdicts"), site.new_producer(queue_buffering_max_messages=0, linger_ms=50)
    for window in range(ROUNDS):
        began, before = time.monotonic(), sum(map(cpu, workers))
        for number, name in enumerate(names):
            line = lines[number % 10][window].replace(b"service-0", name.encode())
            producer.produce(site.topics["windows"], line, name)
        producer.flush()
        judged = verdicts.wait((window + 1) * len(names), 900)
        seconds = time.monotonic() - began
        time.sleep(3)  # for the workers to follow one another
        each = (sum(map(cpu, workers)) - before) / len(names) * 1e6
        print(f"  a window of each: judged in {seconds:.0f} s; {each:.0f} us of all workers' CPU a window", flush=True)
    assert len(judged) == ROUNDS * len(names)
    assert not any(b'"status":"unknown"' in verdict for verdict in judged)


def _serve(workers: list[Daemon]) -> None:
    def timed(worker: Daemon, path: str, **query: str) -> float:
        return _get(worker, path, **query).raise_for_status().elapsed.total_seconds()

    for worker in workers:
        scraping, pauses = ThreadPoolExecutor(1).submit(_get, worker, "/metrics"), [0.0]
        while not scraping.done():
            pauses.append(timed(worker, "/-/healthy"))
            time.sleep(0.05)
        scrape, log = scraping.result(), worker.output()
        print(
            f"  {_figure(scrape.text, 'perfward_services '):.0f} services in "
            f"{_figure(scrape.text, 'process_resident_memory_bytes') / 1e6:.0f} MB; "
            f"wrote {_figure(scrape.text, 'perfward_state_written_bytes_total') / 1e6:.0f} MB; "
            f"a scrape of {scrape.text.count(chr(10))} lines and {len(scrape.content) / 1e6:.0f} MB in "
            f"{scrape.elapsed.total_seconds():.1f} s, pausing {max(pauses):.2f} s; "
            f"{log.count('partitions assigned')} assignments, {log.count('partition closed')} partitions closed",
            flush=True,
        )
    pages = [timed(worker, "/service", name=f"service-{(SERVICES - 1) // 10 * 10}") for worker in workers]
    print(f"  the fleet page in {timed(workers[0], '/'):.1f} s; a mature service's, from each worker: {pages}")
