"""A sudden surge of requests, in a service that has no routes to say what they are.

They may be a crawler's or a job's, and slower than the usual ones. The mean then rises although nobody waits longer.
"""

from __future__ import annotations

import math
from itertools import pairwise
from statistics import median

import msgspec

from perfward.detection.constants import BLOCK

SURGE = 0.05  # a jump in requests from which a service with no routes may be serving another kind
SURGE_COST = 4.0  # times the mean that those may take, as a search or an export does
ONSET = 3  # windows in which it must show, since the first may hold only a part of it


class Surge(msgspec.Struct, array_like=True, gc=False):
    """Rates are requests a second."""

    windows: int = 0  # in a row in which latency has been high
    before: float = 0.0  # the rate until then
    slope: float = 0.0  # and how much it was rising with each window
    extra: float = 0.0  # what came on top as latency rose

    def allowance(self, rate: float, recent: bytes, rise: float) -> float:
        """On log latency, for a window in which it is high. `recent` holds the rates of the windows before it.

        `rise` is the factor by which traffic usually rises at this time of day, which is no surge.
        """
        rates = memoryview(recent).cast("f")
        self.windows += 1
        steps = [after - before for before, after in pairwise(rates)]
        if self.windows == 1:
            known = len(rates) == BLOCK
            self.before, self.extra = median(rates[-3:]) if known else math.inf, 0.0
            self.slope = max(median(steps[-6:]), 0.0) if known else 0.0
        extra = rate - max(self.before + self.slope * (self.windows + 1), self.before * rise)
        if self.windows <= ONSET and extra > max(SURGE * self.before, self.extra):
            self.extra = extra if extra > 2 * median(map(abs, steps)) else 0.0
        elif self.extra and (self.windows > BLOCK or rate < min(rates[-2:]) - 0.75 * self.extra):
            self.extra = 0.0  # it has lasted too long, or is over
        return math.log1p((SURGE_COST - 1) * min(self.extra / rate, 1.0)) if self.extra else 0.0
