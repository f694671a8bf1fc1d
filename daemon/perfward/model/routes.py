"""What a window says of one route: counts, time spent, and a latency histogram."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from functools import lru_cache
from itertools import pairwise
from operator import attrgetter, mul

import msgspec

POOLED = "(other)"  # the name of all routes past the tracked ones
MAX_BUCKETS = 256  # of one route
OUTER_WIDTH = 4.0  # the two open buckets are taken to span this factor, a little more than usual ones do


class Buckets:
    """A histogram's finite upper bounds, rising. Each request counts as the geometric middle of its bucket."""

    __slots__ = ("_log_steps", "_log_top", "_steps", "_top", "bounds", "logs")

    def __init__(self, bounds: tuple[float, ...]) -> None:
        self.bounds, self.logs = bounds, [math.log(bound) for bound in bounds]
        edges = [self.logs[0] - math.log(OUTER_WIDTH), *self.logs, self.logs[-1] + math.log(OUTER_WIDTH)]
        middles = [(low + high) / 2 for low, high in pairwise(edges)]
        # Summed by parts, a mean is the last middle less each cumulative share times the step to the next middle.
        self._log_top, self._log_steps = middles[-1], [high - low for low, high in pairwise(middles)]
        self._top, self._steps = math.exp(middles[-1]), [math.exp(b) - math.exp(a) for a, b in pairwise(middles)]

    def means(self, cumulative: list[float], count: float) -> tuple[float, float]:
        """The log of the geometric mean, and the log of the arithmetic mean over that."""
        typical: float = self._log_top - sum(map(mul, self._log_steps, cumulative)) / count
        mean: float = self._top - sum(map(mul, self._steps, cumulative)) / count
        return typical, math.log(mean) - typical if mean > 0 else 0.0


buckets_of = lru_cache(maxsize=1024)(Buckets)


def counts_at(
    wanted: tuple[float, ...], bounds: tuple[float, ...], cumulative: list[float], count: float
) -> list[float] | None:
    """A histogram's cumulative counts at other bounds. Null if one of them cuts a bucket that holds requests."""
    padded = [0.0, *cumulative, count]
    found = [padded[bisect_right(bounds, bound)] for bound in wanted]
    return found if found == [padded[bisect_left(bounds, bound) + 1] for bound in wanted] else None


class Route(msgspec.Struct, gc=False):
    """The requests that ended in one window. `count` is above zero."""

    count: float
    errors: float = 0.0
    seconds: float | None = None  # their sum, if it is known
    buckets: Buckets | None = None
    cumulative: list[float] = []  # one count for each bound


COUNT = attrgetter("count")


class Served(msgspec.Struct, gc=False):
    """One release's part of a window."""

    routes: dict[str, Route]
    refused: dict[str, float]  # by route; they are not in `routes`

    @property
    def requests(self) -> float:
        """With those that were refused."""
        total: float = sum(map(COUNT, self.routes.values())) + sum(self.refused.values())
        return total

    def attempts(self, route: str) -> float:
        return (self.routes[route].count if route in self.routes else 0.0) + self.refused.get(route, 0.0)


def pooled(routes: list[Route]) -> Route:
    """Several routes as one. It has a sum, or a histogram, only if they all have the same kind."""
    total = Route(sum(route.count for route in routes), sum(route.errors for route in routes))
    if all(route.seconds is not None for route in routes):
        total.seconds = sum(route.seconds or 0.0 for route in routes)
    if len({route.buckets and route.buckets.bounds for route in routes}) == 1:
        total.buckets = routes[0].buckets
        total.cumulative = [sum(counts) for counts in zip(*(route.cumulative for route in routes), strict=True)]
    return total
