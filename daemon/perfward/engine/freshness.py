"""Whether a service's last window tells of the present. Only then may it page. No verdict depends on this."""

from __future__ import annotations

from perfward.model.times import HOUR

RECENT = HOUR // 2  # an incident takes as long to resolve, so one that showed since then would be firing anyway
STOPPED = HOUR  # with no window, after which a service is taken to be gone; a restart of the daemon takes less
WINDOWS = 3  # either is at least this many windows


def is_timely(lag: int, lag_before: int | None, seconds: float) -> bool:
    """`lag` is from a window's end to its arrival. One that stays the same is a slow pipeline, and no backlog."""
    steady = lag_before is not None and abs(lag - lag_before) < 500 * seconds
    return steady or lag <= max(RECENT, WINDOWS * 1000 * seconds)


def has_stopped(silence: int, seconds: float) -> bool:
    return silence > max(STOPPED, WINDOWS * 1000 * seconds)
