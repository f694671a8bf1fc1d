"""Shifts that many services made at about the same time."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from perfward.diagnosis.together import together
from perfward.model.times import HOUR
from perfward.service.summary import Summary

WITHIN = 6 * HOUR
FEWEST = 3
SHARE = 10  # and one service in this many, since in a large fleet a few always shift by chance


class SharedShift(NamedTuple):
    start: int
    change_percent: float  # the median
    services: list[str]
    changes: list[str]  # of configuration, in those services at that time
    signal: str


def shared_shifts(services: Sequence[Summary]) -> list[SharedShift]:
    """Latest first. Gains and losses are never one event, nor are two signals."""
    shifts = {(service.name, own.start): own for service in services for own in service.shifts()}
    found = []
    for kind in {(own.shift.signal, own.shift.change_percent > 0) for own in shifts.values()}:
        alike = (key for key, own in shifts.items() if (own.shift.signal, own.shift.change_percent > 0) == kind)
        for event in together(alike, WITHIN, max(FEWEST, len(services) // SHARE)):
            near = {text for key in event.changes for text in shifts[key].changes}
            size = median(shifts[key].shift.change_percent for key in event.changes)
            found.append(SharedShift(event.time, size, event.series, sorted(near), kind[0]))
    return sorted(found, reverse=True)
