"""A window's routes beside what was expected of them, packed small, since every window rewrites them."""

from __future__ import annotations

import math
from collections.abc import Callable
from struct import Struct
from typing import NamedTuple

from perfward.model.routes import POOLED, Route, pooled

_FIGURES = Struct("<fffff")
Usual = Callable[[str], tuple[float, float] | None]


class RouteFigures(NamedTuple):
    """NaN for what is not known."""

    name: str
    requests: float
    latency: float
    expected_latency: float
    errors: float
    expected_errors: float


def pack(routes: dict[str, Route], usual: Usual) -> dict[str, bytes]:
    """Those that are not tracked are pooled, as the detector pools them."""
    packed, rest = {}, []
    for name, route in routes.items():
        if name != POOLED and (own := usual(name)):
            packed[name] = _packed(route, *own)
        else:
            rest.append(route)
    if rest:
        packed[POOLED] = _packed(pooled(rest), *(usual(POOLED) or (math.nan, math.nan)))
    return packed


def unpack(packed: dict[str, bytes]) -> list[RouteFigures]:
    return [RouteFigures(name, *_FIGURES.unpack(figures)) for name, figures in packed.items()]


def _packed(route: Route, latency: float, failing: float) -> bytes:
    count = route.count
    mean = math.nan if route.seconds is None else route.seconds / count
    return _FIGURES.pack(
        count, 1e38 if mean > 1e38 else mean, 1e38 if latency > 1e38 else latency, route.errors / count, failing
    )
