"""Refusals, such as a 404, are the client's fault until they take the place of requests that were due to be served.

Those that do are errors. A crawler adds refusals and takes nothing away, so it makes none.
"""

from __future__ import annotations

from collections.abc import Mapping

from perfward.detection.constants import BUSY, DISPLACED, ROUTE_ERRORS
from perfward.detection.protocol import Reading, share_reading
from perfward.detection.routes import RouteReference
from perfward.model.routes import Route


def read(
    references: Mapping[str, RouteReference],
    routes: Mapping[str, Route],
    refused: Mapping[str, float],
    due: float,
    usual: float,
    begun: bool,
) -> tuple[Reading, list[str]] | None:
    """As a reading of errors, with the routes that lost most. `usual` is the service's refusals for each request.

    Once it has `begun`, it goes on while many are refused, since what was due can no longer be told.
    """
    count, sizes = sum(route.count for route in routes.values()), sum(own.size for own in references.values()) or 1.0
    lost, alone = {}, 0.0
    for name, amount in refused.items():
        if (own := references.get(name)) is not None and own.size:
            expected, served = due * own.size / sizes, routes[name].count if name in routes else 0.0
            if begun:
                expected = max(expected, served + amount / (1 + own.refusing / own.size))
            if displaced := _displaced(expected, served, amount, own.refusing / own.size):
                lost[name], alone = displaced, max(alone, displaced / expected / ROUTE_ERRORS)
    if begun:
        due = max(due, count + sum(refused.values()) / (1 + usual))
    if not (total := max(_displaced(due, count, sum(refused.values()), usual), sum(lost.values()))):
        return None
    reading = share_reading(total, 0.0, count + total)
    reading.excess = max(reading.excess, alone)
    return reading, sorted(lost, key=lambda name: (-lost[name], name))


def _displaced(expected: float, served: float, refused: float, usual: float) -> float:
    missing, unusual = expected - served, refused - usual * expected
    return min(missing, unusual) if missing >= max(DISPLACED * expected, BUSY) and 2 * unusual >= missing else 0.0
