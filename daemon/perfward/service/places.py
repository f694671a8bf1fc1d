"""The conditions under which a service's diagnostic metrics are summarised: by its references, or else by load."""

from __future__ import annotations

import math
from typing import NamedTuple

from perfward.model.window import Window
from perfward.service.detector import Detector
from perfward.signals.throughput.references import Reference
from perfward.signals.throughput.signal import Throughput

LOADS = 8  # doublings of traffic that a request service keeps apart


class Place(NamedTuple):
    part: str  # the name of its summary
    identity: int  # names are reused, and this tells their uses apart


def own_place(window: Window, detector: Detector) -> Place | None:
    """Where a healthy window's metrics belong."""
    if window.condition is None or (signal := detector.find(Throughput)) is None:
        return _of_load(_load(window))
    reference = signal.state.last and signal.baseline.references.by_cell.get(signal.state.last.cell)
    return _of_reference(reference) if reference else None


def nearest_places(window: Window, detector: Detector) -> list[Place]:
    """That of the verdict's reference, and then the most similar ones."""
    if window.condition is None or (signal := detector.find(Throughput)) is None or (own := signal.judged_by) is None:
        return [_of_load(_load(window) + away) for away in sorted(range(-LOADS, LOADS + 1), key=abs)]

    def distance(other: Reference) -> tuple[bool, float, int]:
        return other.settings != own.settings, math.dist(other.coordinates, own.coordinates), -other.used

    return list(map(_of_reference, sorted(signal.baseline.references.by_cell.values(), key=distance)))


def last_used(detector: Detector) -> dict[str, int]:
    references = signal.baseline.references.by_cell.values() if (signal := detector.find(Throughput)) else ()
    return {_of_reference(reference).part: reference.used for reference in references}


def _of_reference(reference: Reference) -> Place:
    return Place(str(reference.slot), reference.first)


def _load(window: Window) -> int:
    return round(math.log2(max(window.throughput, 1 / window.seconds)))


def _of_load(load: int) -> Place:
    return Place(f"load{load % LOADS}", load)
