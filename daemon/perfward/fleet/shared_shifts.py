"""Shifts that many services made at about the same time."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from perfward.diagnosis.together import together
from perfward.model.times import HOUR
from perfward.model.verdict import Signal
from perfward.service.snapshot import ServiceSnapshot

WITHIN = 6 * HOUR
FEWEST = 3
SHARE = 10  # and one service in this many, since in a large fleet a few always shift by chance


class SharedShift(NamedTuple):
    start: int
    change_percent: float  # the median
    services: list[str]
    changes: list[str]  # of configuration, in those services at that time
    signal: Signal


def shared_shifts(services: Sequence[ServiceSnapshot]) -> list[SharedShift]:
    """Latest first. Gains and losses are never one event, nor are two signals."""
    by_name = {service.name: service for service in services}
    shifts = {(s.name, start): shift for s in services for start, shift in s.shifts()}
    found = []
    for kind in {(shift.signal, shift.change_percent > 0) for shift in shifts.values()}:
        alike = (key for key, shift in shifts.items() if (shift.signal, shift.change_percent > 0) == kind)
        for event in together(alike, WITHIN, max(FEWEST, len(services) // SHARE)):
            changes = (change for name in event.series for change in by_name[name].history.config_changes())
            near = {change.text for change in changes if event.first - HOUR <= change.time <= event.last + HOUR}
            size = median(shifts[key].change_percent for key in event.changes)
            found.append(SharedShift(event.time, size, event.series, sorted(near), kind[0]))
    return sorted(found, reverse=True)
