"""What the two paging rules of Google's SRE workbook would have done, for a report to set beside perfward's pages.

Nobody has given objectives, so they are 99.9% of requests served and 99% fast, or else twice what the first week
usually lost. Fast is within the lowest bucket bound that 99.5% of that week's requests met.
"""

from __future__ import annotations

from array import array
from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from perfward.model.arrays import Floats
from perfward.model.routes import Route
from perfward.model.times import DAY, HOUR

RULES = ((HOUR, HOUR // 12, 14.4), (6 * HOUR, HOUR // 2, 6.0))  # the long and the short window, and the burn rate
KEEP_FIRING = HOUR // 2  # as long as perfward waits
ERROR_BUDGET, LATENCY_BUDGET, MET = 0.001, 0.01, 0.005
LEARNING = 7 * DAY
MOST_BOUNDS = 32


class BurnRate:
    def __init__(self) -> None:
        self._windows = array("d")  # start, requests, errors
        self._late: dict[float, array[float]] = {}  # by bound: the window's number, requests with that bound, late ones

    def add(self, start: int, routes: dict[str, Route]) -> None:
        number, timed = len(self._windows) // 3, defaultdict(list)
        self._windows.extend((start, sum(r.count for r in routes.values()), sum(r.errors for r in routes.values())))
        for route in routes.values():
            if route.buckets is not None:
                timed[route.buckets.bounds].append([route.count, *route.cumulative])
        for bounds, rows in timed.items():
            count, *cumulative = map(sum, zip(*rows, strict=True))
            for bound, fast in zip(bounds, cumulative, strict=True):
                if bound in self._late or len(self._late) < MOST_BOUNDS:
                    self._late.setdefault(bound, array("f")).extend((number, count, count - fast))

    def pages(self) -> list[int] | None:
        """When each would have come. Null if there has been no request window."""
        if not self._windows:
            return None
        starts, requests, errors = np.array(self._windows).reshape(-1, 3).T
        learning = starts < starts[0] + LEARNING
        firing = _burning(starts, errors, requests, learning, ERROR_BUDGET)
        for bound in sorted(self._late):
            numbers, *figures = np.array(self._late[bound]).reshape(-1, 3).T
            timed, late = (np.bincount(numbers.astype(int), own, len(starts)).astype(float) for own in figures)
            if bound == max(self._late) or _usual(late, timed, learning) < MET:
                firing |= _burning(starts, late, timed, learning, LATENCY_BUDGET)
                break
        times = np.sort(starts[firing])
        return [int(time) for time in times[np.diff(times, prepend=-np.inf) > KEEP_FIRING]]


def _usual(bad: Floats, requests: Floats, learning: NDArray[np.bool_]) -> float:
    """The share lost, without the worst twentieth of the windows: nobody sets an objective by their incidents."""
    if not (counted := learning & (requests > 0)).any():
        return 1.0
    shares = bad / np.maximum(requests, 1e-9)
    counted &= shares <= np.quantile(shares[counted], 0.95)
    return float(bad[counted].sum() / requests[counted].sum())


def _burning(
    starts: Floats, bad: Floats, requests: Floats, learning: NDArray[np.bool_], budget: float
) -> NDArray[np.bool_]:
    budget = max(budget, 2 * _usual(bad, requests, learning))
    sums = np.cumsum([np.r_[0, bad], np.r_[0, requests]], axis=1)

    def burn(span: int) -> Floats:
        lost, served = sums[:, 1:] - sums[:, np.searchsorted(starts, starts - span, side="right")]
        rate: Floats = lost / np.maximum(served, 1) / budget
        return rate

    return np.logical_or(*(np.minimum(burn(long), burn(short)) > rate for long, short, rate in RULES))
