"""What is worth a page, in the user's terms."""

from __future__ import annotations

from typing import Annotated

import msgspec
from msgspec import Meta


class Sensitivity(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    services: tuple[str, ...] = ("*",)

    false_pages_per_week: Annotated[float, Meta(ge=0.001, le=50)] = 0.1
    """The budget for each service. Limits are set so that its own noise should pass them no more often."""

    # Smallest effects. Each signal declares its own default.
    min_effect: dict[str, Annotated[float, Meta(ge=0.0001, le=100)]] = {}
    min_slowdown: Annotated[float, Meta(ge=0.02, le=100)] | None = None
    min_route_slowdown: Annotated[float, Meta(ge=0.02, le=100)] | None = None
    min_errors: Annotated[float, Meta(ge=0.0001, le=0.9)] | None = None
    min_tail: Annotated[float, Meta(ge=0.001, le=0.5)] | None = None
    min_traffic_loss: Annotated[float, Meta(ge=0.1, le=0.999)] | None = None

    critical_effect: dict[str, Annotated[float, Meta(ge=0.0001, le=1000)]] = {}
    """By signal, the effect from which users are hurt. Each signal declares its own default."""

    critical_requests: Annotated[float, Meta(ge=0)] = 50
    """That such an effect must touch, within 12 windows, before it is critical."""

    signals: Annotated[tuple[str, ...], Meta(min_length=1)] | None = None
    """Those that may page. By default, all that a window carries."""

    def lets_page(self, signal: str) -> bool:
        return self.signals is None or signal in self.signals
