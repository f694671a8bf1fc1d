"""A busy service that suddenly reports neither demand nor work.

A histogram moves only when a request ends, so that is how a hang looks. It may also be that traffic has stopped,
which is why the verdict is `unknown` and the alert a separate one.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from perfward.model.times import DAY
from perfward.service.history import STATUSES, History

SHORTEST = 2  # windows
LEAD_IN = 6  # windows before it, whose median shows whether the service was busy
BUSY = 30  # completed in a window; with fewer, an empty one can come by chance
RECORD = 288  # windows before it, which show whether the service is often idle
OFTEN = 0.05


class Silence(NamedTuple):
    start: int
    end: int | None  # null while it lasts
    before: float  # the throughput until then


def silences(history: History) -> list[Silence]:
    """Oldest first. A service that is often idle, or was at that time the day before, has none."""
    points = history.points()
    starts, throughput = points["start"], points["throughput"]
    idle = (points["status"] == STATUSES.index("unknown")) & (throughput == 0)
    edges = np.flatnonzero(np.diff(idle, prepend=False, append=False)).tolist()
    found = []
    for first, last in zip(edges[::2], edges[1::2], strict=True):
        if last - first < SHORTEST or first < LEAD_IN or idle[max(first - RECORD, 0) : first].mean() > OFTEN:
            continue
        before, second = float(np.median(throughput[first - LEAD_IN : first])), starts[first + 1]
        yesterday = idle[np.abs(starts - (second - DAY)) <= 1000 * history.latest.seconds]
        if before * history.latest.seconds >= BUSY and not yesterday.any():
            found.append(Silence(int(starts[first]), int(starts[last]) if last < len(starts) else None, before))
    return found


def present_silence(history: History) -> Silence | None:
    verdict = history.latest.verdict
    planned = history.latest.corrected and history.latest.corrected.kind == "maintenance"
    if verdict is None or verdict.reason_code != "no_demand" or planned:
        return None
    return next((silence for silence in silences(history) if silence.end is None), None)
