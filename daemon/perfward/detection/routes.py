"""Which routes are tracked, what is usual for each, and how each stands in the present window."""

from __future__ import annotations

import math
from array import array
from collections.abc import Callable
from statistics import median
from struct import Struct

import msgspec

from perfward.detection import streams
from perfward.detection.constants import BLOCK, BUSY, MEMORY
from perfward.detection.journal import rests_on
from perfward.detection.state import Saved, Stateful
from perfward.detection.steps import StepPath
from perfward.model.routes import COUNT, MAX_BUCKETS, POOLED, Buckets, Route, buckets_of, counts_at, pooled
from perfward.model.window import Window

TRACKED_ROUTES = 32  # bounds a service's state; the rest are pooled
YOUNG = 96  # windows of a new route, all of which its running averages take in
STRIDE = 7  # and then one in this many, which is a tenth faster, as accurate, and meets every time of day
ROUTE_MEMORY = 288  # windows taken in that those averages rest on: a week's
MOSTLY = 0.5  # of the requests; if so many fail, the window tells of an outage and not of the service
FAILURES_TIMED = 0.1  # of them; if so many more fail than usual, and take no time, they move the mean by a tenth
MOST_NAMED = 5  # routes in one cause

_RATE = Struct("f")


class RouteReference(msgspec.Struct, array_like=True, gc=False):
    """Running averages over a route's healthy windows. Each signal's module keeps its own fields up to date."""

    first: int  # when it was first seen
    seen: int = 0  # and last, by the service's count of windows
    size: float = 0.0  # its recent requests a window
    windows: int = 0  # taken in, since its histogram last changed its bounds
    weight: float = 0.0  # of the windows learned from; one with few requests counts for less
    # Errors
    failing: float = 0.0
    refusing: float = 0.0  # its refusals a window, averaged as `size` is
    # Latency
    timed: int = 0  # windows that had a sum
    level: float = 0.0  # the log of its mean, with the service's load and time of day taken out
    spread: float = 0.0  # how far it strays from the other routes
    cost: float = 0.0  # what one of its requests adds to load
    # Its histogram
    bounds: tuple[float, ...] = ()
    histograms: int = 0  # windows with these bounds
    skew: float = 0.0  # the log of its arithmetic over its geometric mean
    usual: bytes = b""  # packed floats: cumulative counts, and then the count of all
    typical: float = 0.0  # their log geometric mean
    far: float | None = None  # the log of the latency that few of them pass
    late: float = 0.0  # the share that passes it
    # Until the route has warmed up, its windows' levels and shares of errors. Their medians then set the averages.
    first_levels: tuple[float, ...] = ()
    first_failing: tuple[float, ...] = ()


class RouteObservation(msgspec.Struct, gc=False):
    """A route in the present window, with what the signals have worked out about it."""

    name: str
    route: Route
    reference: RouteReference
    typical: float | None = None  # its log geometric mean, by its histogram
    skew: float | None = None
    level: float | None = None  # its log mean latency, with a few slow requests discounted
    slower: float | None = None  # that, less what was expected
    late: float | None = None  # requests past its far threshold
    gain: float = 0.0  # the window's weight in the running averages
    stream: bool = False  # so its time is not judged


class Traffic(msgspec.Struct, array_like=True, gc=False):
    warmed: int = 0  # learned windows that had requests, since the start or the last accept
    time: int = 0  # the last window's start
    refusing: float = 0.0  # the service's refusals for each request served
    recent: bytes = b""  # requests a second in the last windows, as packed floats
    typical: float = 0.0  # their median


class RouteTable(Stateful):
    """Shared by the signals that read routes. Its other attributes are of the present window."""

    name, State = "routes", Traffic
    state: Traffic

    def __init__(self, saved: Saved) -> None:
        super().__init__(saved)
        self.references = saved.part("references", dict[str, RouteReference])
        self.seen: list[RouteObservation] = []
        self.count, self.load = 0.0, math.nan
        self.warm = False  # whether the references are old enough to judge by
        self.partial = False  # whether requests are missing only because some instances were not seen
        self.failing: bool | None = None  # whether errors are high enough to spoil latency, if that was judged
        self.displaced: list[str] | None = None  # if the errors are refusals, their routes
        self.common = 0.0  # what load, the time of day and configuration add to every route's log latency
        self.allowance = 0.0  # on that, for a load or a configuration that is new
        self.headroom = 0.0  # by which that is below the usual daily peak
        self.rise = 1.0  # the factor by which traffic usually rises at this time of day
        self.compared = 0.0, 0.0  # the requests whose latency was judged, and the sum of their log ratios
        self.path: StepPath | None = None  # from the configuration of the references to the present one
        self.worst: str | None = None  # the route that is slowest against the others
        self.learning: list[RouteObservation] = []  # those that the signals are to learn from
        self.timed: list[RouteObservation] = []  # those of them whose failures do not spoil their latency

    def parts(self) -> dict[str, object]:
        return {"references": self.references}

    def observe(self, window: Window, routes: dict[str, Route], learned: int, warm_up: int) -> None:
        references = self.references
        self.count = sum(map(COUNT, routes.values()))
        if not routes.keys() <= references.keys():
            routes = self._track(routes, window.start, learned)
        self.seen = [RouteObservation(name, route, references[name]) for name, route in routes.items()]
        load = measure(self.seen)
        self.load = math.log(load / window.seconds) if load else math.nan
        self.state.time, self.warm, self.failing = window.start, self.state.warmed >= warm_up, None
        self.partial = False

    def learn(self, window: Window, learned: int, suspect: bool) -> None:
        """Choose the routes that are learned from, and weigh them. `learned` counts this window."""
        state, count = self.state, self.count
        self.learning = self.timed = []
        if self.partial:
            return
        state.warmed += bool(count)
        recent = state.recent = state.recent[4 - 4 * BLOCK :] + _RATE.pack(count / window.seconds)
        if learned % 3 == 0 or len(recent) < 4 * BLOCK:  # a median of two hours moves slowly, and sorting takes time
            state.typical = sorted(array("f", recent))[(len(recent) // 4 - 1) // 2]
        if self.failing is None:
            self.failing = self._is_outage()
        if suspect or window.transitional or (self.failing and self._is_outage()):
            return
        if count and (window.refused or state.refusing):
            state.refusing += (sum(window.refused.values()) / count - state.refusing) / min(state.warmed, MEMORY)
        self.learning = (
            [seen for seen in self.seen if seen.reference.windows < YOUNG] if learned % STRIDE else self.seen
        )
        if self.learning:
            for seen in self.learning:
                _weigh(seen, learned)
            self.timed = [seen for seen in self.learning if not _failures_spoil_latency(seen)]
            self.changed["references"] = self.references

    def accept(self) -> None:
        """Learn every route anew from the next windows."""
        time, self.state.warmed = self.state.time, 0
        self.references = self.changed["references"] = {
            name: RouteReference(time, r.seen, r.size, cost=r.cost) for name, r in self.references.items()
        }

    def drop(self, since: int, until: int) -> bool:
        """Says whether the last references went."""
        before, now = self.references, self.state.time
        kept = {name: own for name, own in before.items() if not rests_on(own.first, since, until, now)}
        self.references = self.changed["references"] = kept
        self.state.warmed *= bool(kept)
        return bool(before) and not kept

    def rate_lately(self) -> float:
        return median(array("f", self.state.recent)[-3:] or [0.0])

    def affected(self, excess: Callable[[RouteObservation], float]) -> tuple[str, list[str]]:
        """The routes that show at least half the excess of the worst, with the words that end a sentence on them."""
        ranked = sorted(((excess(seen), seen.name) for seen in self.seen), key=lambda x: (-x[0], x[1]))
        routes = [name for own, name in ranked if own > 0 and own >= ranked[0][0] / 2]
        if 0 < 2 * len(routes) <= len(ranked):
            words = f", mostly {' and '.join(routes[:2])}" if len(routes) <= 2 else f", on {len(routes)} routes"
        else:
            words = ", on most routes" * (len(routes) > 1)
        return words, routes[:MOST_NAMED]

    def _track(self, routes: dict[str, Route], time: int, number: int) -> dict[str, Route]:
        """New routes take free places, the busiest first. The rest are pooled."""
        references = self.references
        new = sorted(routes.keys() - references.keys() - {POOLED}, key=lambda name: (-routes[name].count, name))
        for name in new[:TRACKED_ROUTES]:
            if not _make_room(references, routes, routes[name].count, number):
                break
            references[name] = RouteReference(time, number)
            self.changed["references"] = references
        if rest := [route for name, route in routes.items() if name == POOLED or name not in references]:
            routes = {name: route for name, route in routes.items() if name in references} | {POOLED: pooled(rest)}
            if POOLED not in references:
                references[POOLED] = RouteReference(time, number)
                self.changed["references"] = references
        return routes

    def _is_outage(self) -> bool:
        """Whether most requests failed that usually do not. That is never learned, even at a service's start."""
        more = sum([seen.route.errors - seen.route.count * seen.reference.failing for seen in self.seen])
        return more > max(MOSTLY * self.count, 2)


def measure(routes: list[RouteObservation]) -> float:
    """Work out each route's level, and give the load that all of them make.

    The level is the log mean. A histogram shows how much of that is due to a few slow requests, and that part
    is replaced by its usual size. What is left moves like the geometric mean, yet does not jump at bucket bounds.
    """
    load = 0.0
    for seen in routes:
        route, reference = seen.route, seen.reference
        buckets, count, discount = route.buckets, route.count, 0.0
        if reference.level > streams.SHORTEST:
            seen.stream = streams.is_stream(seen.name, reference.level, _quickest(routes))
        if buckets is not None and (buckets.bounds == reference.bounds or shared_bounds(route, reference)):
            seen.typical, skew = buckets.means(route.cumulative, count)
            seen.skew, discount = skew, skew - reference.skew if reference.histograms > 1 else 0.0
        if route.seconds is not None:
            seen.level = math.log(route.seconds / count) - discount
        if not seen.stream:
            load += count * reference.cost
    return load


def shared_bounds(route: Route, reference: RouteReference) -> tuple[Buckets, list[float], list[float]] | None:
    """The bounds of both, with the route's and the reference's counts at each, if they differ only in empty buckets."""
    if route.buckets is None or not reference.bounds:
        return None
    bounds, (*usual, count) = tuple(sorted({*route.buckets.bounds, *reference.bounds})), array("d", reference.usual)
    own = counts_at(bounds, route.buckets.bounds, route.cumulative, route.count)
    known = counts_at(bounds, reference.bounds, usual, count)
    return (buckets_of(bounds), own, [*known, count]) if own and known and len(bounds) <= MAX_BUCKETS else None


def _quickest(routes: list[RouteObservation]) -> float:
    return min((seen.reference.level for seen in routes if seen.reference.timed), default=math.inf)


def _failures_spoil_latency(seen: RouteObservation) -> bool:
    """They may take no time, or as long as a timeout."""
    return seen.route.errors / seen.route.count > min(seen.reference.failing + FAILURES_TIMED, MOSTLY)


def _weigh(seen: RouteObservation, number: int) -> None:
    """Count a healthy window, and set its gain."""
    reference, count = seen.reference, seen.route.count
    weight = count / (count + BUSY)
    reference.weight += weight - reference.weight / ROUTE_MEMORY
    seen.gain = weight / reference.weight
    reference.size += (count - reference.size) / 4
    reference.seen, reference.windows = number, reference.windows + 1


def _make_room(references: dict[str, RouteReference], routes: dict[str, Route], count: float, number: int) -> bool:
    """A tracked route gives way only to a far busier one, or ids in paths would keep every reference young."""

    def size(name: str) -> float:
        reference = references[name]
        lately = reference.size * 0.5 ** ((number - reference.seen) / 288)
        return max(lately, routes[name].count if name in routes else 0.0)

    if len(tracked := references.keys() - {POOLED}) < TRACKED_ROUTES:
        return True
    least = min(sorted(tracked), key=size)
    if room := count > 4 * size(least):
        del references[least]
    return room
