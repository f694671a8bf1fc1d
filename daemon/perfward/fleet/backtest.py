"""What a replay would have paged for, and what it would have warned of."""

from __future__ import annotations

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from perfward.fleet.alert_text import times
from perfward.fleet.status import DaemonStatus
from perfward.model.arrays import Floats
from perfward.model.times import DAY, HOUR, timestamp
from perfward.service.history import Incident
from perfward.service.series import STATUSES
from perfward.service.silence import silences

WEEK = 7 * DAY


class Notice(NamedTuple):
    """A page or a warning."""

    start: int
    end: int | None
    service: str
    kind: Literal["anomaly", "silence"]
    what: str
    subsided: int = 0  # for so long in all, between its start and its end

    @property
    def lasted(self) -> int | None:
        return None if self.end is None else self.end - self.start - self.subsided


class Backtest(NamedTuple):
    pages: list[Notice]  # each time that an incident became critical, in the whole history, oldest first
    warnings: list[Notice]  # the incidents that opened as warnings
    split: int  # the profiles were built from the windows before this
    weeks: float  # of all services' judged windows, from `split` on
    first: int  # the whole history's start and end
    last: int
    watched: dict[str, float]  # each service's weeks in the whole history
    burn_rate: dict[str, list[int]]  # when those rules would have paged each request service

    def per_week(self, notices: list[Notice]) -> float:
        return len(self.held_out(notices)) / self.weeks if self.weeks else 0.0

    def held_out(self, notices: list[Notice]) -> list[Notice]:
        return [notice for notice in notices if notice.start >= self.split]


def backtest(status: DaemonStatus, split: int = 0) -> Backtest:
    """From fleets that have kept everything."""
    pages, warnings, weeks, watched, ends = [], [], 0.0, {}, []
    for service in status.services():
        history = service.history
        if not len(points := history.points()):
            continue
        lengths = _lengths(points["start"], history.latest.seconds)
        weeks += lengths[(points["start"] >= split) & (points["status"] < STATUSES.index("unknown"))].sum() / WEEK
        watched[service.name] = float(lengths.sum()) / WEEK
        ends += [int(points["start"][0]), int(points["start"][-1] + lengths[-1])]
        for incident in history.incidents():
            critical = (own for own in incident.stretches() if own.severity == "critical")
            pages += [Notice(own.start, own.end, service.name, "anomaly", own.what) for own in critical]
            if incident.opening.severity == "warning":
                warnings.append(_warning(service.name, incident))
        for silence in silences(points, history.latest.seconds):
            what = f"from {silence.before:.3g} per second to nothing, with no demand: a hang, or its traffic stopped"
            pages.append(Notice(silence.start, silence.end, service.name, "silence", what))
    rules = ((name, own.burn_rate) for fleet in status.fleets.values() for name, own in fleet.services.items())
    burn_rate = {name: paged for name, own in rules if own and (paged := own.pages()) is not None}
    for notices in (pages, warnings):
        notices.sort(key=lambda notice: (notice.start, notice.service))
    first, last = min(ends, default=0), max(ends, default=0)
    return Backtest(pages, warnings, split, float(weeks), first, last, watched, burn_rate)


def _warning(service: str, incident: Incident) -> Notice:
    what, end = incident.stretches()[0].what, incident.end
    if incident.returns:
        what += f"; it came back {times(incident.returns)}"
    if incident.escalations:
        what += f"; critical from {timestamp(incident.escalations[0])}"
    subsided = 0 if end is None else end - incident.start - incident.fired_for(end)
    return Notice(incident.start, end, service, "anomaly", what, subsided)


def _lengths(starts: NDArray[np.int64], seconds: float) -> Floats:
    """How long each window stands for: until the next, unless that is an outage away. `seconds` is for a lone one."""
    if len(starts) == 1:
        return np.array([1000 * seconds])
    gaps = np.diff(starts)
    usual = float(np.median(gaps))
    return np.append(np.where(gaps > max(HOUR, 3 * usual), usual, gaps), usual)
