"""Traffic: requests against the usual number at this time of day, which is how a hang or a broken ingress shows.

A holiday is far below other days too, but it does not begin in the middle of a busy morning. So no more is
expected than the last hours have had. But no less is expected than any time of day usually has, nor than this time
had on the quietest day of a whole week. So a morning on which traffic never comes is seen.
"""

from __future__ import annotations

import math
from array import array
from collections.abc import Collection
from statistics import median
from struct import Struct

import msgspec

from perfward.detection.constants import RECURS_WITHIN
from perfward.detection.protocol import Context, Reading, RouteSignal
from perfward.detection.state import Saved
from perfward.model.times import DAY, HOUR
from perfward.model.verdict import Verdict
from perfward.model.window import Window
from perfward.model.wording import figure
from perfward.signals.counts import CHANCE, most_due

SLOT = HOUR // 2
SLOTS = DAY // SLOT
FEW = 10  # requests; with no more than this due, an empty window shows nothing
TAKEN_OVER = 0.85  # of the requests that are due; if those that were seen are as many, no instance is missed

_RATE = Struct("f")


class TimeOfDay(msgspec.Struct, array_like=True, gc=False):
    """Rates are requests a second."""

    slot: int = -1  # the half hour that `lowest` and `usual` are of, counted from 1970
    lowest: float = math.nan
    usual: float = math.nan
    trough: float = 0.0  # the lowest of all half hours' usual rates
    quietest: float = 0.0  # the lowest rate that this half hour had on any earlier day
    days: int = 0  # and how many those are
    rise: float = 1.0  # the factor by which the rate usually rises about now, and stays up for two hours


class Traffic(RouteSignal):
    name, unit, worse, smallest_effect, setting = "traffic", "per_second", "lower", 0.75, "min_traffic_loss"
    title, rank, counts_work, State = "Requests a second", 10, True, TimeOfDay
    critical_effect, overwhelming_effect = 0.7, 0.98
    state: TimeOfDay

    def __init__(self, context: Context, saved: Saved) -> None:
        super().__init__(context, saved)
        self.days = saved.part("days", dict[int, bytes])  # each half hour's lowest rate, as packed floats

    def read(self, window: Window) -> Reading | None:
        """While the alert fires the last hours are not learned, so the morning's rise must not pass for a recovery."""
        state, table = self.state, self.routes
        if (slot := window.start // SLOT) != state.slot:
            self._turn(slot)
        table.rise = state.rise
        if not table.warm:
            return None
        reading = _reading(table.count, self._expected(state.usual), window.seconds)
        if window.partial and 0 < reading.observed < TAKEN_OVER * reading.expected:  # with none at all, it hangs
            table.partial = True
            return None
        self._down = window.down
        return reading

    def harm(self, window: Window, reading: Reading) -> tuple[float, float]:
        """Traffic that only fails to come, as on a holiday, has hurt nobody, unless there is next to none."""
        size, lately = reading.excess, self.routes.state.typical
        if size < self.as_excess(self.overwhelming_effect) and reading.observed and lately < reading.expected:
            size -= math.log(reading.expected / (lately or 1e-9))
        return size, (reading.expected - reading.observed) * window.seconds

    def glance(self, window: Window) -> tuple[Reading, float, str] | None:
        count, known = sum(route.count for route in (window.routes or {}).values()), self._lows(window.start // SLOT)
        if count and window.partial:
            return None
        reading = _reading(count, self._expected(median(known) if known else math.nan), window.seconds)
        return reading, self.harm(window, reading)[1], _words(reading, window.down)

    def is_overwhelming(self, window: Window, reading: Reading, limit: float) -> bool:
        """That no instance runs is a fact, however much the service's traffic varies."""
        return (window.down and not reading.observed) or super().is_overwhelming(window, reading, limit)

    def learn(self, window: Window, reading: Reading | None, verdict: Verdict) -> None:
        if not (self.routes.partial or (rate := self.routes.count / window.seconds) >= self.state.lowest):
            self.state.lowest = rate

    def sentence(self, reading: Reading) -> tuple[str, list[str]]:
        return _words(reading, self._down), []

    def limit(self, window: Window, reading: Reading, above: float) -> float:
        root = math.sqrt(reading.expected * window.seconds * math.exp(-above)) - CHANCE
        return root * root / window.seconds + 5e-7 if root > 0 else 0.0

    def shows_recovery(self, window: Window) -> bool:
        if self.routes.partial:
            return False
        count, due = self.routes.count, self.context.readings[self.name].expected * window.seconds
        return count > 0 and max(due, count) > FEW

    def is_back(self, window: Window) -> bool:
        return self.routes.count / window.seconds > self.routes.state.typical / 2

    def accept(self, troubled: Collection[str]) -> None:
        if self.name in troubled:
            self.days = self.changed["days"] = {}
            self._start_over()

    def drop(self, since: int, until: int) -> None:
        self.forget_outage(since, until)
        if since <= self.routes.state.time <= until:
            self._start_over()

    def forget_outage(self, since: int, until: int) -> None:
        first, last = since // SLOT, until // SLOT
        for day, packed in self.days.items():
            slots = enumerate(array("f", packed), day * SLOTS)
            self.days[day] = array("f", [math.nan if first <= i <= last else x for i, x in slots]).tobytes()
        if first <= self.state.slot <= last:
            self.state.lowest = math.nan
        self.changed["days"] = self.days

    def parts(self) -> dict[str, object]:
        return {"days": self.days}

    def _expected(self, usual: float) -> float:
        """`usual` is the rate of this time of day, or NaN."""
        state, typical = self.state, self.routes.state.typical
        expected = typical if typical > state.trough else state.trough
        if state.quietest > expected and (self.context.in_incident or state.days >= RECURS_WITHIN):
            expected = state.quietest
        return usual if usual < expected else expected

    def _start_over(self) -> None:
        self.state, self.routes.state.recent, self.routes.state.typical = TimeOfDay(), b"", 0.0

    def _turn(self, slot: int) -> None:
        """Move on to another half hour."""
        state, days = self.state, self.days
        if not math.isnan(state.lowest):
            lows = array("f", days.get(state.slot // SLOTS) or [math.nan] * SLOTS)
            lows[state.slot % SLOTS] = state.lowest
            days[state.slot // SLOTS], self.changed["days"] = lows.tobytes(), days
            for day in sorted(days)[: -RECURS_WITHIN - 1]:
                del days[day]
        if slot // SLOTS != state.slot // SLOTS:
            state.trough = min(median(self._lows(other) or [0.0]) for other in range(SLOTS))
        known = self._lows(slot)
        state.slot, state.lowest, state.usual = slot, math.nan, median(known) if known else math.nan
        state.quietest, state.days = min(known, default=0.0), len(known)
        before, *after = (median(self._lows(slot + later) or [0.0]) for later in (-1, 1, 2, 3, 4))
        state.rise = max(min(after) / before, 1.0) if before else 1.0

    def _lows(self, slot: int) -> list[float]:
        """Of this half hour, on the days that had it."""
        at = 4 * (slot % SLOTS)
        return [rate for lows in self.days.values() if (rate := _RATE.unpack_from(lows, at)[0]) == rate]


def _reading(count: float, expected: float, seconds: float) -> Reading:
    due, most = expected * seconds, most_due(count)
    return Reading(count / seconds, expected, math.log((due if due > 1 else 1) / most), most - count)


def _words(reading: Reading, down: bool) -> str:
    if reading.observed:
        return Traffic.compared(reading.observed, reading.expected)
    what = "all its instances are down or gone" if down else "no requests completed"
    return f"{what}, against {figure(Traffic.unit, reading.expected)} expected"


SIGNALS = (Traffic,)
