"""Errors: the share of requests that failed, over the share that these routes usually fail."""

from __future__ import annotations

import math
from collections.abc import Collection
from statistics import median

import msgspec

from perfward.detection.constants import BUSY, MEMORY, ROUTE_ERRORS
from perfward.detection.protocol import Reading, RouteSignal, share_reading
from perfward.detection.routes import FAILURES_TIMED, MOST_NAMED, MOSTLY, RouteObservation
from perfward.model.routes import Route
from perfward.model.verdict import Verdict
from perfward.model.window import Window
from perfward.model.wording import figure
from perfward.signals import refusals

FEW_SEEN = 0.05  # of the usual requests. With fewer in an early record, its successes may only not have arrived.
FADING = 0.99  # of a quiet route's evidence with each window, so that a few requests an hour still add up


class ErrorsState(msgspec.Struct, array_like=True, gc=False):
    displaced: bool = False  # whether refusals have replaced successes, in the last window or in the open incident
    quiet: dict[str, tuple[float, float]] = {}  # the recent failures and requests of quiet routes that mostly fail


class Errors(RouteSignal):
    name, unit, smallest_effect, setting = "errors", "share", 0.02, "min_errors"
    title, metric, rank = "Requests that failed", "error_ratio", 20
    critical_effect, overwhelming_effect = 0.045, 0.4  # the first is one request in twenty, less counting noise
    outage_above, State = -math.inf, ErrorsState
    state: ErrorsState
    _quiet_route: str | None  # that has decided the present window

    @classmethod
    def is_in(cls, window: Window) -> bool:
        return window.routes is not None and not window.errors_unknown

    def read(self, window: Window) -> Reading | None:
        table, state, self._quiet_route = self.routes, self.state, None
        if not table.warm:
            return None
        reading, table.displaced = _failures(table.seen, table.count) if table.count else None, None
        self._touched = (reading.observed - reading.expected) * table.count if reading else 0.0
        if reading is not None and (state.quiet or self._quiet_may_fail()):
            self._add_up(reading)
        if window.refused and not table.partial:
            due, usual = self.context.readings["traffic"].expected * window.seconds, table.state.refusing
            found = refusals.read(table.references, window.routes or {}, window.refused, due, usual, state.displaced)
            if found and (reading is None or found[0].excess > reading.excess):
                reading, table.displaced = found
                self._touched = reading.observed * (table.count + sum(window.refused.values()))
        state.displaced = table.displaced is not None or (state.displaced and self.context.in_incident)
        table.failing = reading.excess > FAILURES_TIMED if reading else None
        return reading

    def learn(self, window: Window, reading: Reading | None, verdict: Verdict) -> None:
        for seen in self.routes.learning:
            reference, share = seen.reference, seen.route.errors / seen.route.count
            if seen.name in self.state.quiet and not reference.first_failing and self.state.quiet[seen.name][0] > 2:
                continue  # or its failures would be usual before they had added up
            reference.refusing += (window.refused.get(seen.name, 0.0) - reference.refusing) / 4
            reference.failing += seen.gain * (share - reference.failing)
            if reference.first_failing or seen.gain == 1:
                reference.first_failing += (share,)
                if len(reference.first_failing) >= min(self.context.policy.warm_up, MEMORY):
                    reference.failing, reference.first_failing = median(reference.first_failing), ()

    def sentence(self, reading: Reading) -> tuple[str, list[str]]:
        if (routes := self.routes.displaced) is not None:
            where = f", mostly {routes[0]}" if routes and len(self.routes.references) > 1 else ""
            words = f"{figure(self.unit, reading.observed)} of requests refused that are usually served{where}"
            return words, routes[:MOST_NAMED]
        if (route := self._quiet_route) is not None:
            failed, count = self.state.quiet[route]
            return f"{self.compared(failed / count, self.routes.references[route].failing)} on {route}", [route]
        where, routes = self.routes.affected(_excess)
        return self.compared(reading.observed, reading.expected) + where, routes

    def harm(self, window: Window, reading: Reading) -> tuple[float, float]:
        return reading.excess, self._touched

    def glance(self, window: Window) -> tuple[Reading, float, str] | None:
        routes, references = window.routes or {}, self.routes.references
        count = sum(route.count for route in routes.values())
        if not count > FEW_SEEN * self.routes.state.typical * window.seconds:
            return None
        usual = sum(own.count * references[name].failing for name, own in routes.items() if name in references)
        reading = share_reading(failed := sum(route.errors for route in routes.values()), usual, count)
        return reading, failed - usual, self.compared(reading.observed, reading.expected)

    def is_overwhelming(self, window: Window, reading: Reading, limit: float) -> bool:
        return reading.observed > self.overwhelming_effect and super().is_overwhelming(window, reading, limit)

    def _quiet_may_fail(self) -> bool:
        return any(seen.route.count < BUSY and seen.route.errors for seen in self.routes.seen)

    def _add_up(self, reading: Reading) -> None:
        """A route with too few requests to be judged in one window is judged on its last `BUSY`."""
        table, quiet = self.routes, {}
        present = {seen.name: seen.route for seen in table.seen}
        for name in sorted((self.state.quiet.keys() | present.keys()) & table.references.keys()):
            reference, route = table.references[name], present.get(name, Route(0.0))
            failed, count = self.state.quiet.get(name, (0.0, 0.0))
            kept = min(FADING, (BUSY - route.count) / (count or 1)) * (0.5 if route.count and not route.errors else 1)
            failed, count = kept * failed + route.errors, kept * count + route.count
            known = reference.windows >= self.context.policy.warm_up
            if known and route.count < BUSY and failed > max(count * (reference.failing + MOSTLY), 0.5):
                quiet[name] = failed, count
                alone = share_reading(failed, count * reference.failing, count).excess / ROUTE_ERRORS
                if failed >= BUSY / 2 and alone > reading.excess:
                    reading.excess, self._quiet_route, self._touched = alone, name, route.errors
        self.state.quiet = quiet

    def accept(self, troubled: Collection[str]) -> None:
        self.state.quiet = {}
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
