"""Whether a service's last window tells of the present. Only then may it page. No verdict depends on this."""

from __future__ import annotations

from collections.abc import Sequence

from perfward.model.times import HOUR

RECENT = HOUR // 2  # an incident takes as long to resolve, so one that showed since then would be firing anyway
STOPPED = HOUR  # with no window, after which a service is taken to be gone; a restart of the daemon takes less
WINDOWS = 3  # either is at least this many windows
DELIVERIES = 2  # with one, a pause in a backfill would pass for a pipeline's pace


def is_timely(lag: int, earlier: Sequence[int], seconds: float) -> bool:
    """`lag` is from a window's end to its arrival, and `earlier` has the lags at the end of the last deliveries.

    If those were all the same, this is a slow pipeline, and no backlog that is being worked off.
    """
    if lag <= max(RECENT, WINDOWS * 1000 * seconds):
        return True
    return len(earlier) == DELIVERIES and all(abs(lag - other) < 2000 * seconds for other in earlier)


def has_stopped(silence: int, seconds: float) -> bool:
    return silence > max(STOPPED, WINDOWS * 1000 * seconds)
