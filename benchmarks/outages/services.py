"""Services whose requests are simulated, and whose pods are real exporters. Their counters go on from their history."""

from __future__ import annotations

import math
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from threading import Lock
from typing import Literal

import numpy as np
from prometheus_client import CollectorRegistry, Metric, start_http_server

from tests.support.processes import free_port
from tests.support.prometheus import series

WINDOW, HOUR, DAY = 300, 3600, 86400
DAYS, RATE, MEAN, BOUNDS = 3, 10, 0.04, (0.025, 0.1, math.inf)  # of history; requests a second to a pod; seconds
HISTOGRAM, PLAIN_HISTOGRAM = "http_server_requests_seconds", "http_request_duration_seconds"
COUNTER = "http_requests_total"

Series = tuple[str, tuple[tuple[str, str], ...]]  # a name and labels


@dataclass
class Service:
    name: str
    fault: Literal["fails", "hangs", "vanishes", "goes down"] | None = None
    point: int = 0  # of a window, in seconds, at which the fault begins
    lasts: float = math.inf
    errors: float = 0.0002  # while healthy. With none, it has no series for failures until the fault.
    counter: bool = False  # only a counter has the status
    limit: int | None = None  # seconds in which it must page. With none, it must not notify.
    onset: float = math.inf

    def schedule(self, earliest: float) -> None:
        if self.fault:
            self.onset = earliest + (self.point - earliest) % WINDOW


class Pod:
    def __init__(self, service: Service, slot: str, random: np.random.Generator) -> None:
        self.service, self.address, self._random = service, f"127.0.0.1:{free_port()}", random
        name, pod = service.name, f"{service.name}-7c9db5f6d-x2kq{slot}"
        self.labels = {"namespace": "shop", "job": name, "service": name, "pod": pod, "instance": self.address}
        self._totals: dict[Series, float] = defaultdict(float)
        self._time, self._lock = 0.0, Lock()

    def history(self, end: int) -> Iterator[str]:
        """A scrape a minute, and every 15 seconds in the last two hours."""
        times = np.r_[end - DAYS * DAY : end - 2 * HOUR : 60, end - 2 * HOUR : end + 1 : 15]
        self._time, stamps = times[0] - 60, times.tolist()
        yield series("up", self.labels, stamps, [1] * len(stamps))
        for (name, labels), values in self._advance(times).items():
            yield series(name, self.labels | dict(labels), stamps, values.round(3).tolist())

    def start(self) -> None:
        (registry := CollectorRegistry()).register(self)
        self._server, _ = start_http_server(int(self.address.partition(":")[2]), "127.0.0.1", registry)

    def stop(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def collect(self) -> Iterator[Metric]:
        histogram = Metric(PLAIN_HISTOGRAM if self.service.counter else HISTOGRAM, "Simulated.", "histogram")
        counter = Metric(COUNTER.removesuffix("_total"), "Simulated.", "counter")
        with self._lock:
            for (name, labels), (value,) in self._advance(np.array([max(time.time(), self._time)])).items():
                (counter if name == COUNTER else histogram).add_sample(name, dict(labels), value)
        yield from (metric for metric in (histogram, counter) if metric.samples)

    def _advance(self, times: np.ndarray) -> dict[Series, np.ndarray]:
        """Each series at these times, which follow the last call's."""
        own, random, edges = self.service, self._random, np.r_[self._time, times]
        broken = np.diff(np.clip(edges - own.onset, 0, own.lasts)) * (own.fault in ("fails", "hangs"))
        rate = RATE * (1 + 0.3 * np.sin(2 * np.pi * times / DAY))
        served = random.poisson(rate * np.maximum(np.diff(edges) - broken, 0))
        unlucky = random.binomial(served, own.errors)
        ended = {"200": served - unlucky, "500": unlucky + random.poisson(rate * broken * (own.fault == "fails"))}
        if not own.errors and times[-1] <= own.onset:
            del ended["500"]
        added: dict[Series, np.ndarray] = {}
        if own.counter:  # as FastAPI's instrumentator has it, and otherwise as Micrometer
            name, route = PLAIN_HISTOGRAM, (("method", "GET"), ("handler", "/items"))
            added = {(COUNTER, (*route, ("status", f"{status[0]}xx"))): n for status, n in ended.items()}
            timed = {route: sum(ended.values())}
        else:
            name, route = HISTOGRAM, (("method", "GET"), ("uri", "/items"))
            timed = {(*route, ("status", status)): n for status, n in ended.items()}
        for labels, n in timed.items():  # durations are exponential
            below = random.multinomial(n, -np.diff(np.exp(-np.r_[0, BOUNDS] / MEAN))).cumsum(1)
            for bound, counts in zip(BOUNDS, below.T, strict=True):
                added[f"{name}_bucket", (*labels, ("le", str(bound).replace("inf", "+Inf")))] = counts
            added[f"{name}_count", labels], added[f"{name}_sum", labels] = n, random.gamma(n, MEAN)
        values = {key: self._totals[key] + amounts.cumsum() for key, amounts in added.items()}
        self._totals.update({key: totals[-1] for key, totals in values.items()})
        self._time = times[-1]
        return values
