"""What a service's owner tells the coordinator of reconfiguration."""

from __future__ import annotations

import msgspec

from perfward.model.labels import Labels
from perfward.model.space import Setting
from perfward.service.advice.throughput import Advice

READINGS = 24  # of a service, that the coordinator looks at


class Reading(msgspec.Struct, frozen=True, omit_defaults=True):
    """A judged window."""

    start: int
    seconds: float
    throughput: float
    expected: float | None
    values: dict[str, Setting]
    transitional: bool
    ratios: dict[str, float] = {}  # of a request window: the log of how much better than expected, at most 0
    troubled: tuple[str, ...] = ()  # the request signals whose part in an incident shows in it

    @property
    def end(self) -> int:
        return self.start + round(1000 * self.seconds)


class ServiceReport(msgspec.Struct, frozen=True):
    service: str
    readings: tuple[Reading, ...]  # the latest, oldest first
    advice: Advice
    incident_id: str | None
    sigma: float  # the noise of its log throughput
    scale: int
    labels: Labels = {}  # of its windows
