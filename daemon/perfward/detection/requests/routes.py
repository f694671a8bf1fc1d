"""Which routes are tracked, and what is usual for each."""

from __future__ import annotations

import msgspec

from perfward.detection.requests.constants import BUSY, ROUTE_MEMORY, TRACKED_ROUTES
from perfward.model.routes import POOLED, Route, pooled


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


class Seen(msgspec.Struct, gc=False):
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


def track(references: dict[str, RouteReference], routes: dict[str, Route], time: int, number: int) -> list[Seen]:
    """The window's routes with their references. New ones take free places, the busiest first; the rest are pooled."""
    if not routes.keys() <= references.keys():
        new = sorted(routes.keys() - references.keys() - {POOLED}, key=lambda name: (-routes[name].count, name))
        for name in new[:TRACKED_ROUTES]:
            if not _make_room(references, routes, routes[name].count, number):
                break
            references[name] = RouteReference(time, number)
        if rest := [route for name, route in routes.items() if name == POOLED or name not in references]:
            routes = {name: route for name, route in routes.items() if name in references} | {POOLED: pooled(rest)}
            references.setdefault(POOLED, RouteReference(time, number))
    return [Seen(name, route, references[name]) for name, route in routes.items()]


def weigh(seen: Seen, number: int) -> None:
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
