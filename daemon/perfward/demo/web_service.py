"""A simulated web service with three routes, which sends request windows. All of it is made up."""

from __future__ import annotations

import math
from collections.abc import Mapping
from itertools import pairwise
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from perfward.model.times import DAY, timestamp

ROUTES = {"GET /cart": (0.6, 0.02), "GET /search": (0.25, 0.06), "POST /pay": (0.15, 0.1)}  # share, and median seconds
BOUNDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)
SPREAD = 0.5  # of one request's log latency
STALL = 30  # times as long as usual


class State(NamedTuple):
    """How the service differs from its usual self. A key is a route, or `*` for all of them."""

    slower: Mapping[str, float] = {}  # factors on latency
    busier: Mapping[str, float] = {}  # factors on arrivals
    failing: float = 0.0  # shares of requests
    stalled: float = 0.0


USUAL = State()
_KEYS, _LOG_BOUNDS = [str(bound) for bound in BOUNDS], [math.log(bound) for bound in BOUNDS]


class WebService:
    def __init__(self, name: str, seed: int = 1, rate: float = 40.0, noise: float = 0.04) -> None:
        """`rate` is the day's mean, in requests a second. `noise` is that of log latency, and lasts some windows."""
        self.name, self._rate, self._noise = name, rate, noise
        self._random, self._wander = np.random.default_rng(seed), 0.0

    def window(self, start: int, config: Mapping[str, object], state: State = USUAL) -> dict[str, Any]:
        self._wander = 0.6 * self._wander + 0.8 * self._random.normal(0, self._noise)
        load = 1 - 0.7 * math.cos(2 * math.pi * (start / DAY - 1 / 12))
        routes = {}
        for name, (share, median) in ROUTES.items():
            count = int(self._random.poisson(300 * self._rate * load * share * _factor(state.busier, name)))
            median *= math.exp(self._wander + 0.1 * load) * _factor(state.slower, name)
            if count:
                routes[name] = self._route(count, median, state)
        return {"service": self.name, "start": timestamp(start), "config": dict(config), "routes": routes}

    def _route(self, count: int, median: float, state: State) -> dict[str, object]:
        stalled = int(self._random.binomial(count, state.stalled))
        seconds, buckets = 0.0, np.zeros(len(BOUNDS) + 1, int)
        for requests, middle in ((count - stalled, median), (stalled, STALL * median)):
            if requests:
                below = [0.0, *map(NormalDist(math.log(middle), SPREAD).cdf, _LOG_BOUNDS), 1.0]
                buckets += self._random.multinomial(requests, [high - low for low, high in pairwise(below)])
                seconds += requests * middle * math.exp(SPREAD**2 / 2 + self._random.normal(0, SPREAD / requests**0.5))
        return {
            "count": count,
            "errors": int(self._random.binomial(count, min(state.failing + 0.001, 1))),
            "sum": round(seconds, 4),
            "buckets": dict(zip(_KEYS, buckets.cumsum().tolist(), strict=False)),
        }


def _factor(factors: Mapping[str, float], route: str) -> float:
    return factors.get("*", 1.0) * factors.get(route, 1.0)
