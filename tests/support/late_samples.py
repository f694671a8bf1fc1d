"""Simulated services whose samples reach a real server by remote write, each series with a delay of its own.

The collector's clock is the test's, so hours of five-minute windows take seconds.
"""

import json
import threading
from collections import defaultdict
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from perfward.backends import batch
from perfward.fleet.catalog import Catalog
from perfward.fleet.collecting import Collecting
from perfward.fleet.fleet import Fleet
from perfward.ingest.live import Follower
from perfward.model.times import read_time
from tests.support.known_series import T0, WINDOW, plan_for
from tests.support.processes import HTTP, Process, eventually, free_port, program
from tests.support.remote_write import STALE, time_series, write

HISTOGRAM = "http_request_duration_seconds"
BEFORE, WINDOWS = 48, 16  # windows of history, and then those in which things go wrong
TIMES = np.arange(T0 - BEFORE * WINDOW + 7, T0 + (WINDOWS + 4) * WINDOW, 60)
TROUBLE, FAULT = (TIMES > T0) & (TIMES < T0 + WINDOWS * WINDOW), (TIMES > T0 + 6 * WINDOW) & (TIMES < T0 + 12 * WINDOW)
NEVER, ALWAYS = np.zeros(len(TIMES), bool), np.ones(len(TIMES), bool)


class Series(NamedTuple):
    labels: dict
    samples: list
    arrivals: np.ndarray


def written(metric, labels, values, late=0, present=ALWAYS, marked=True):
    """`late` is in minutes. If it is `marked`, its end is marked stale, as a scraped series' is."""
    ended = np.roll(present, 1) & ~present & (TIMES[0] < TIMES) & marked
    points = zip(TIMES.tolist(), values * ALWAYS, present, ended, strict=True)
    samples = [(time, STALE if last else value) for time, value, there, last in points if there or last]
    arrivals = np.maximum.accumulate(TIMES + 2 + 60 * late * TROUBLE)[present | ended]
    return Series({"__name__": metric, **labels}, samples, arrivals)


def pod(
    job,
    name,
    rate,
    slower=1,
    late=0,
    down=NEVER,
    live=ALWAYS,
    marked=True,
    failing=0.01,
    histogram=HISTOGRAM,
    labels=None,
    **lags,
):
    """`late` is for all its series. `lags` adds to it by ending, or for `served`, `failed` or a `counter`."""
    target = {"job": job, "instance": f"{job}-{name}:80"} | (labels or {})
    random, counter = np.random.default_rng(list(f"{job}{name}".encode())), "counter" in lags

    def series(metric, values, lag=0, present=live & ~down, **labels):
        return written(metric, target | labels, values, late + lag, present, marked)

    yield series("up", ~down, present=live)
    counts = {
        code: random.poisson(60 * rate * share * ALWAYS) for code, share in (("200", 1 - failing), ("500", failing))
    }
    for code, n in counts.items() if counter else ():
        yield series("http_requests_total", n.cumsum(), lags["counter"], code=code)
    for labels, n in [({}, sum(counts.values()))] if counter else [({"code": code}, n) for code, n in counts.items()]:
        lag = lags.get({"200": "served", "500": "failed"}.get(labels.get("code")), 0)
        seconds = n * 0.04 * slower * random.normal(1, 0.02, len(n))
        yield series(f"{histogram}_count", n.cumsum(), lag + lags.get("count", 0), **labels)
        yield series(f"{histogram}_sum", seconds.cumsum(), lag + lags.get("sum", 0), **labels)
        for bound, share in (("0.05", 0.7), ("0.2", 0.998), ("1", 1), ("+Inf", 1)) if "buckets" in lags else ():
            own = lag + lags["buckets"] * (bound != "+Inf")
            yield series(f"{histogram}_bucket", np.rint(n * share).cumsum(), own, le=bound, **labels)


class Judging:
    """A sink that judges what it is sent. Windows are numbered from `T0`."""

    def __init__(self):
        self.fleet, self.last, self.health = Fleet(Catalog()), {}, Collecting()
        self.windows, self.verdicts, self.waited = defaultdict(dict), defaultdict(dict), defaultdict(dict)
        self.delays, self.critical_at = {}, {}  # the latter in seconds from `T0`

    def share(self):
        return "all"

    def wants(self, service):
        return True

    def latest(self):
        return self.last

    def send(self, messages):
        for service, message in messages:
            window, outcome = json.loads(message), self.fleet.handle(message, 2**62)
            if (verdict := outcome.paged if window.get("kind") else outcome) and getattr(
                verdict, "severity", None
            ) == "critical":
                self.critical_at.setdefault(service, (batch.now() / 1000 - T0, verdict.cause.summary))
            if window.get("kind"):
                continue
            start = self.last[service] = read_time(window["start"], "")
            number = (start // 1000 - T0) // WINDOW
            assert number > max(self.windows[service], default=-999)
            self.windows[service][number], self.verdicts[service][number] = window, outcome
            self.waited[service][number] = (batch.now() - start) / 60_000 - WINDOW / 60  # minutes after its end

    def pages(self, service):
        """The first window of each incident, with its signal."""
        firing = [(v.incident_id, (n, v.cause.signal)) for n, v in self.verdicts[service].items() if v.firing]
        return sorted(dict(reversed(firing)).values())


def follow(url, series, monkeypatch, source=None, stored=lambda: None, windows=WINDOWS + 4, tick=30):
    """Run the live collector for so many windows from `T0`, with a tick every so many seconds."""
    sink, plan, before = Judging(), plan_for(url, source or {"preset": "requests"}, backfill="3h"), -np.inf
    series = list({str(own.labels): own for own in reversed(series)}.values())  # a pod has one `up`
    follower = Follower(plan, plan.sources[0], sink, sink.health, threading.Event())
    for now in range(T0 - WINDOW, T0 + windows * WINDOW, tick):
        spans = ((own, *own.arrivals.searchsorted([before, now], side="right")) for own in series)
        if body := b"".join(time_series(own.labels, own.samples[i:j]) for own, i, j in spans if i < j):
            write(url, body)
            stored()
        monkeypatch.setattr(batch, "now", lambda now=now: 1000 * now)
        follower.tick()
        before = now
        if now == T0 + (WINDOWS - 1) * WINDOW:
            sink.delays = sink.health.delays
        assert sink.health.up
    return sink


@contextmanager
def victoria_metrics(folder):
    """Its address, and a function that makes what was written visible."""
    address = f"127.0.0.1:{free_port()}"
    flags = [f"-httpListenAddr={address}", f"-storageDataPath={folder}/vm", "-retentionPeriod=100y"]
    server = Process([program("victoria-metrics", "victoria-metrics"), *flags], folder / "vm.log")

    def stored():
        def has_series():
            HTTP.get(f"http://{address}/internal/force_flush")
            return HTTP.get(
                f"http://{address}/api/v1/query", params={"query": "up", "time": T0 - WINDOW, "nocache": 1}
            ).json()["data"]["result"]

        eventually(has_series, "the samples to be stored")

    try:
        eventually(lambda: HTTP.get(f"http://{address}/health").is_success, "VictoriaMetrics")
        yield f"http://{address}", stored
    finally:
        server.kill()
