"""Traffic: requests against the usual number at this time of day, which is how a hang or a broken ingress shows.

A holiday is far below other days too, but it does not begin in the middle of a busy morning. So no more is
expected than the last hours have had. But no less is expected than any time of day usually has, nor than this time
had on the quietest day of a whole week. So a morning on which traffic never comes is seen.
"""

from __future__ import annotations

import math
from array import array
from statistics import median
from struct import Struct

import msgspec

from perfward.detection.requests.checks import Reading
from perfward.detection.requests.constants import BLOCK, RECURS_WITHIN
from perfward.model.times import DAY, HOUR

SLOT = HOUR // 2
SLOTS = DAY // SLOT
FEW = 10  # requests; with no more than this due, an empty window shows nothing

_RATE = Struct("f")


class Traffic(msgspec.Struct, array_like=True, gc=False):
    """Rates are requests a second, as packed floats."""

    recent: bytes = b""  # of the last windows
    typical: float = 0.0  # their median
    slot: int = -1  # the half hour that `lowest` and `usual` are of, counted from 1970
    lowest: float = math.nan
    usual: float = math.nan
    trough: float = 0.0  # the lowest of all half hours' usual rates
    quietest: float = 0.0  # the lowest rate that this half hour had on any earlier day
    days: int = 0  # and how many those are

    def turn(self, time: int, days: dict[int, bytes]) -> bool:
        """Move on to this time. `days` holds each half hour's lowest rate; says whether that has changed."""
        if (slot := time // SLOT) == self.slot:
            return False
        if changed := not math.isnan(self.lowest):
            lows = array("f", days.get(self.slot // SLOTS) or [math.nan] * SLOTS)
            lows[self.slot % SLOTS] = self.lowest
            days[self.slot // SLOTS] = lows.tobytes()
            for day in sorted(days)[: -RECURS_WITHIN - 1]:
                del days[day]
        if slot // SLOTS != self.slot // SLOTS:
            usual = [median(known) if (known := _lows(days, other)) else 0.0 for other in range(SLOTS)]
            self.trough = min(usual)
        known = _lows(days, slot)
        self.slot, self.lowest, self.usual = slot, math.nan, median(known) if known else math.nan
        self.quietest, self.days = min(known, default=0.0), len(known)
        return changed

    def read(self, count: float, seconds: float, firing: bool) -> Reading:
        """While the alert fires the last hours are not learned, so the morning's rise must not pass for a recovery."""
        expected = self.typical if self.typical > self.trough else self.trough
        if self.quietest > expected and (firing or self.days >= RECURS_WITHIN):
            expected = self.quietest
        if self.usual < expected:
            expected = self.usual
        due, most = expected * seconds, (math.sqrt(count) + 1.5) ** 2  # three standard deviations of a count
        return Reading(count / seconds, expected, math.log((due if due > 1 else 1) / most), most - count)

    def lately(self) -> float:
        return median(array("f", self.recent)[-3:] or [0.0])

    def learn(self, rate: float, number: int) -> None:
        recent = self.recent = self.recent[4 - 4 * BLOCK :] + _RATE.pack(rate)
        if number % 3 == 0 or len(recent) < 4 * BLOCK:  # a median of two hours moves slowly, and sorting takes time
            self.typical = sorted(array("f", recent))[(len(recent) // 4 - 1) // 2]
        if not rate >= self.lowest:
            self.lowest = rate


def forget(days: dict[int, bytes], since: int, until: int) -> None:
    for day, packed in days.items():
        slots = enumerate(array("f", packed), day * SLOTS)
        days[day] = array("f", [math.nan if since // SLOT <= i <= until // SLOT else x for i, x in slots]).tobytes()


def _lows(days: dict[int, bytes], slot: int) -> list[float]:
    """Of this half hour, on the days that had it."""
    at = 4 * (slot % SLOTS)
    return [rate for lows in days.values() if (rate := _RATE.unpack_from(lows, at)[0]) == rate]
