"""Errors: the share of requests that failed, over the share that these routes usually fail."""

from __future__ import annotations

import math
from collections.abc import Collection
from statistics import median

import msgspec

from perfward.detection.constants import BUSY, MEMORY, ROUTE_ERRORS
from perfward.detection.protocol import Reading, RouteSignal, share_reading
from perfward.detection.routes import FAILURES_TIMED, MOST_NAMED, RouteObservation
from perfward.model.verdict import Verdict
from perfward.model.window import Window
from perfward.model.wording import figure
from perfward.signals import refusals


class ErrorsState(msgspec.Struct, array_like=True, gc=False):
    displaced: bool = False  # whether refusals have replaced successes, in the last window or in the open incident


class Errors(RouteSignal):
    name, unit, smallest_effect, setting = "errors", "share", 0.02, "min_errors"
    title, metric, rank = "Requests that failed", "error_ratio", 20
    outage_above, State = -math.inf, ErrorsState
    state: ErrorsState

    @classmethod
    def is_in(cls, window: Window) -> bool:
        return window.routes is not None and not window.errors_unknown

    def read(self, window: Window) -> Reading | None:
        table, state = self.routes, self.state
        if not table.warm:
            return None
        reading, table.displaced = _failures(table.seen, table.count) if table.count else None, None
        if window.refused and not table.partial:
            due, usual = self.context.readings["traffic"].expected * window.seconds, table.state.refusing
            found = refusals.read(table.references, window.routes or {}, window.refused, due, usual, state.displaced)
            if found and (reading is None or found[0].excess > reading.excess):
                reading, table.displaced = found
        state.displaced = table.displaced is not None or (state.displaced and self.context.in_incident)
        table.failing = reading.excess > FAILURES_TIMED if reading else None
        return reading

    def learn(self, window: Window, reading: Reading | None, verdict: Verdict) -> None:
        for seen in self.routes.learning:
            reference, share = seen.reference, seen.route.errors / seen.route.count
            reference.refusing += (window.refused.get(seen.name, 0.0) - reference.refusing) / 4
            reference.failing += seen.gain * (share - reference.failing)
            if reference.first_failing or seen.gain == 1:
                reference.first_failing += (share,)
                if len(reference.first_failing) >= min(self.context.policy.warm_up, MEMORY):
                    reference.failing, reference.first_failing = median(reference.first_failing), ()

    def sentence(self, reading: Reading) -> tuple[str, list[str]]:
        if (routes := self.routes.displaced) is not None:
            where = f", mostly {routes[0]}" if routes else ""
            words = f"{figure(self.unit, reading.observed)} of requests refused that are usually served{where}"
            return words, routes[:MOST_NAMED]
        where, routes = self.routes.affected(_excess)
        return self.compared(reading.observed, reading.expected) + where, routes

    def accept(self, troubled: Collection[str]) -> None:
        for reference in self.routes.references.values() if self.name in troubled else ():
            reference.failing = 1.0  # so that even an outage is learned

    def limit(self, window: Window, reading: Reading, above: float) -> float:
        if (limit := reading.observed + (above - reading.excess)) <= reading.expected:  # one route has decided
            return reading.observed * above / reading.excess
        return limit if limit < 1 else 1.0


def _failures(routes: list[RouteObservation], count: float) -> Reading:
    """A small route that fails outright is lost in the whole, so a busy one also counts alone."""
    failed = usual = 0.0
    alone = -1.0
    for seen in routes:
        route = seen.route
        usual += route.count * seen.reference.failing
        if errors := route.errors:
            failed += errors
            if errors > 2 and route.count >= BUSY:  # two may be one client, trying again
                alone = max(alone, _excess(seen) / ROUTE_ERRORS)
    reading = share_reading(failed, usual, count)
    if alone > reading.excess:
        reading.excess = alone
    return reading


def _excess(seen: RouteObservation) -> float:
    route = seen.route
    return share_reading(route.errors, route.count * seen.reference.failing, route.count).excess


SIGNALS = (Errors,)
