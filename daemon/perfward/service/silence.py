"""A busy service that suddenly reports neither demand nor work.

A histogram moves only when a request ends, so that is how a hang looks. It may also be that traffic has stopped,
which is why the verdict is `unknown` and the alert a separate one.
"""

from __future__ import annotations

import numpy as np

from perfward.model.times import DAY
from perfward.service.series import STATUSES, Points
from perfward.service.summary import Silence

SHORTEST = 2  # windows
LEAD_IN = 6  # windows before it, whose median shows whether the service was busy
BUSY = 30  # completed in a window; with fewer, an empty one can come by chance
RECORD = 288  # windows before it, which show whether the service is often idle
OFTEN = 0.05


def silences(points: Points, seconds: float) -> list[Silence]:
    """Oldest first. A service that is often idle, or was at that time the day before, has none."""
    starts, throughput = points["start"], points["observed"]
    idle = (points["status"] == STATUSES.index("unknown")) & (throughput == 0)
    edges = np.flatnonzero(np.diff(idle, prepend=False, append=False)).tolist()
    found = []
    for first, last in zip(edges[::2], edges[1::2], strict=True):
        if last - first < SHORTEST or first < LEAD_IN or idle[max(first - RECORD, 0) : first].mean() > OFTEN:
            continue
        before, second = float(np.median(throughput[first - LEAD_IN : first])), starts[first + 1]
        yesterday = idle[np.abs(starts - (second - DAY)) <= 1000 * seconds]
        if before * seconds >= BUSY and not yesterday.any():
            found.append(Silence(int(starts[first]), int(starts[last]) if last < len(starts) else None, before))
    return found
