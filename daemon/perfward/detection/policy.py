"""The detector's settings."""

from __future__ import annotations

from typing import Annotated

import msgspec
from msgspec import Meta


class Policy(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    alpha: Annotated[float, Meta(ge=0.001, le=0.2)] = 0.02
    """A window can be anomalous only if its p-value is at most this."""

    min_drop: Annotated[float, Meta(ge=0.01, le=0.9)] = 0.08
    """The smallest loss worth a page, as a share of the reference's level."""

    fire_after: Annotated[int, Meta(ge=1, le=100)] = 2
    clear_after: Annotated[int, Meta(ge=1, le=100)] = 2
    warm_up: Annotated[int, Meta(ge=3, le=10_000)] = 6

    settle_after: Annotated[int, Meta(ge=0)] = 48
    """Windows after which an incident with only weak evidence behind it is taken as normal. 0 is never."""

    max_references: Annotated[int, Meta(ge=8, le=4096)] = 96
