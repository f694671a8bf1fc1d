"""Lasting shifts of a level that are too small to page for.

The references follow such a shift within days. So it is looked for in the errors that they would have made,
had they stayed where they were.
"""

from __future__ import annotations

import math
from statistics import median

import msgspec
import numpy as np

from perfward.detection.curve import DETAILS, Curve
from perfward.diagnosis.shifts import Series
from perfward.model.times import timestamp
from perfward.model.verdict import Shift

# Latency wanders this many times as much as throughput, for which the search is made. The least shift is then 10%.
SCALE = 5.0


class Drift(msgspec.Struct, array_like=True, gc=False):
    series: Series = msgspec.field(default_factory=Series)
    followed: float = 0.0  # how far fits have moved the references

    def add(self, time: int, errors: list[float], signal: str) -> Shift | None:
        """A block's log ratios to what was expected."""
        if not errors or not (found := self.series.add(time, (median(errors) + self.followed) / SCALE)):
            return None
        return Shift(timestamp(found.start), round(100 * math.expm1(SCALE * found.size), 1), False, signal)

    def note_fit(self, old: Curve, new: Curve) -> None:
        if old.loads and new.loads:
            counts = [count for _, count, _, _ in DETAILS.iter_unpack(new.details)]
            moves = np.array(new.levels) - np.interp(new.loads, old.loads, old.levels)
            self.followed += float(np.average(moves, weights=counts))
