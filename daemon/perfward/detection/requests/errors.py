"""Errors: the share of requests that failed, over the share that these routes usually fail."""

from __future__ import annotations

from statistics import median

from perfward.detection.requests.checks import Reading, share_reading
from perfward.detection.requests.constants import BUSY, FAILURES_TIMED, MEMORY, MOSTLY, ROUTE_ERRORS
from perfward.detection.requests.routes import Seen


def read(routes: list[Seen], count: float) -> Reading:
    """A small route that fails outright is lost in the whole, so a busy one also counts alone."""
    failed = usual = 0.0
    alone = -1.0
    for seen in routes:
        route = seen.route
        usual += route.count * seen.reference.failing
        if route.errors:
            failed += route.errors
            if route.count >= BUSY and route.errors > 2:  # two may be one client, trying again
                alone = max(alone, excess(seen) / ROUTE_ERRORS)
    reading = share_reading(failed, usual, count)
    if alone > reading.excess:
        reading.excess = alone
    return reading


def excess(seen: Seen) -> float:
    route = seen.route
    return share_reading(route.errors, route.count * seen.reference.failing, route.count).excess


def is_outage(routes: list[Seen], count: float) -> bool:
    """Whether most requests failed that usually do not. That is never learned, even from a service's first windows."""
    more = sum([seen.route.errors - seen.route.count * seen.reference.failing for seen in routes])
    return more > max(MOSTLY * count, 2)


def spoil_latency(seen: Seen) -> bool:
    """Whether its failures do. They may take no time, or as long as a timeout."""
    return seen.route.errors / seen.route.count > min(seen.reference.failing + FAILURES_TIMED, MOSTLY)


def learn(seen: Seen, refused: float, warm_up: int) -> None:
    reference, share = seen.reference, seen.route.errors / seen.route.count
    reference.refusing += (refused - reference.refusing) / 4
    reference.failing += seen.gain * (share - reference.failing)
    if reference.first_failing or seen.gain == 1:
        reference.first_failing += (share,)
        if len(reference.first_failing) >= min(warm_up, MEMORY):
            reference.failing, reference.first_failing = median(reference.first_failing), ()
