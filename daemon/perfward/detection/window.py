"""What the detector takes in. Times are milliseconds since the epoch."""

from __future__ import annotations

from datetime import date
from functools import lru_cache
from typing import Literal

import msgspec

from perfward.profiles.space import Condition

HOUR = 3_600_000
DAY = 24 * HOUR
_EPOCH = date(1970, 1, 1).toordinal()

Action = Literal["accept", "drop", "maintenance", "forget"]


class Window(msgspec.Struct, frozen=True, gc=False):
    service: str
    start: int
    seconds: float
    throughput: float
    condition: Condition
    transitional: bool = False
    metrics: dict[str, object] | None = None  # as they were sent


class Correction(msgspec.Struct, frozen=True):
    """An operator's instruction. `since` and `until` bound a drop or a maintenance."""

    service: str
    kind: Action
    since: int | None = None
    until: int | None = None
    id: str = ""
    by: str = ""
    note: str = ""


@lru_cache(maxsize=4096)
def timestamp(time: int) -> str:
    """
    >>> timestamp(1767571500000)
    '2026-01-05T00:05:00Z'
    """
    return _day(time // DAY) + _time_of_day(time % DAY)


@lru_cache(maxsize=1024)
def _day(days: int) -> str:
    return date.fromordinal(_EPOCH + days).isoformat()


@lru_cache(maxsize=4096)
def _time_of_day(time: int) -> str:
    seconds, rest = divmod(time, 1000)
    return f"T{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{f'.{rest:03}' if rest else ''}Z"
