"""What a replay would have paged for."""

from __future__ import annotations

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from perfward.fleet.status import DaemonStatus
from perfward.model.arrays import Floats
from perfward.model.times import DAY, HOUR
from perfward.service.series import STATUSES
from perfward.service.silence import silences

WEEK = 7 * DAY


class Page(NamedTuple):
    start: int
    end: int | None
    service: str
    kind: Literal["anomaly", "silence"]
    what: str


class Backtest(NamedTuple):
    pages: list[Page]  # of the whole history, oldest first
    split: int  # the profiles were built from the windows before this
    weeks: float  # of all services' judged windows, from `split` on
    first: int  # the whole history's start and end
    last: int
    watched: dict[str, float]  # each service's weeks in the whole history
    burn_rate: dict[str, list[int]]  # when those rules would have paged each request service

    @property
    def per_week(self) -> float:
        return len(self.held_out) / self.weeks if self.weeks else 0.0

    @property
    def held_out(self) -> list[Page]:
        return [page for page in self.pages if page.start >= self.split]


def backtest(status: DaemonStatus, split: int = 0) -> Backtest:
    """From fleets that have kept everything."""
    pages, weeks, watched, ends = [], 0.0, {}, []
    for service in status.services():
        history = service.history
        if not len(points := history.points()):
            continue
        lengths = _lengths(points["start"], history.latest.seconds)
        weeks += lengths[(points["start"] >= split) & (points["status"] < STATUSES.index("unknown"))].sum() / WEEK
        watched[service.name] = float(lengths.sum()) / WEEK
        ends += [int(points["start"][0]), int(points["start"][-1] + lengths[-1])]
        for incident in history.incidents():
            what = incident.opening.cause.summary if incident.opening.cause else ""
            pages.append(Page(incident.start, incident.end, service.name, "anomaly", what))
        for silence in silences(points, history.latest.seconds):
            what = f"from {silence.before:.3g} per second to nothing, with no demand: a hang, or its traffic stopped"
            pages.append(Page(silence.start, silence.end, service.name, "silence", what))
    rules = ((name, own.burn_rate) for fleet in status.fleets.values() for name, own in fleet.services.items())
    burn_rate = {name: times for name, own in rules if own and (times := own.pages()) is not None}
    pages.sort(key=lambda page: (page.start, page.service))
    return Backtest(pages, split, float(weeks), min(ends, default=0), max(ends, default=0), watched, burn_rate)


def _lengths(starts: NDArray[np.int64], seconds: float) -> Floats:
    """How long each window stands for: until the next, unless that is an outage away. `seconds` is for a lone one."""
    if len(starts) == 1:
        return np.array([1000 * seconds])
    gaps = np.diff(starts)
    usual = float(np.median(gaps))
    return np.append(np.where(gaps > max(HOUR, 3 * usual), usual, gaps), usual)
