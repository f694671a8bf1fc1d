"""A service's stored references: the healthy level of each condition it has run in."""

from __future__ import annotations

from array import array
from bisect import insort
from operator import attrgetter, mul, sub

import msgspec

from perfward.model.space import Amounts, Cell, Settings
from perfward.signals.throughput.constants import MATURE


class Reference(msgspec.Struct, array_like=True, gc=False):
    """`level` is the median log throughput at `coordinates`, the mean of its windows', with drift taken out.

    It is stored as an array, so fields keep their places.
    """

    slot: int  # where it is stored; slots are reused
    number: int  # in order of creation, which breaks ties the same way after a restore
    settings: Settings
    bins: tuple[int, ...]
    coordinates: Amounts
    slopes: Amounts  # of the log throughput, per step of each continuous parameter
    level: float
    trusted: bool  # windows are judged by it; until then, by a forecast
    first: int
    last: int
    count: int = 0
    samples: bytes = b""  # its windows' levels in order, as doubles, until it is mature
    used: int = 0  # when a healthy window last met it, by the service's count of windows
    surplus: float = 0.0  # the part of `level` that is a gain on probation; see `gains`
    lift: float = 0.0  # how far gains have raised it, less recoveries, so that they still show as shifts
    excess: float = 0.0  # the mean log ratio of the present run of high windows
    gaining: int = 0  # the length of that run
    probation_ends: int = 0

    def at(self, coordinates: Amounts) -> float:
        level: float = self.level + sum(map(mul, self.slopes, map(sub, coordinates, self.coordinates)))
        return level

    def add(self, coordinates: Amounts, level: float, time: int) -> None:
        self.count = count = self.count + 1
        self.last = time
        levels = array("d", self.samples)
        if coordinates:  # the centre moves towards the new window, and takes all levels along the slopes
            offsets = tuple(map(sub, coordinates, self.coordinates))
            rise = sum(map(mul, self.slopes, offsets))
            self.coordinates = tuple([self.coordinates[i] + offset / count for i, offset in enumerate(offsets)])
            levels = array("d", [old + rise / count for old in levels])
            level += rise / count - rise
        insort(levels, level)
        self.level = (levels[count // 2] + levels[(count - 1) // 2]) / 2
        self.samples = levels.tobytes() if count < MATURE else b""

    def shift(self, rise: float) -> None:
        self.level += rise
        self.samples = array("d", [level + rise for level in array("d", self.samples)]).tobytes()


class References:
    """At most `limit` references, one per cell. The one unused for longest makes room."""

    __slots__ = ("by_cell", "changed", "limit")

    def __init__(self, limit: int, stored: list[Reference]) -> None:
        self.limit = limit
        self.by_cell: dict[Cell, Reference] = {(r.settings, r.bins): r for r in sorted(stored, key=lambda r: r.number)}
        self.changed: dict[int, Reference | None] = {}  # by slot, since the state was last saved

    def trusted(self) -> dict[Cell, Reference]:
        trusted = self.by_cell.copy()  # which hashes no key again
        for reference in [reference for reference in trusted.values() if not reference.trusted]:
            del trusted[reference.settings, reference.bins]
        return trusted

    def create(self, cell: Cell, coordinates: Amounts, slopes: Amounts, time: int, trusted: bool) -> Reference:
        self.remove(cell)
        slot = None
        while len(self.by_cell) >= self.limit:
            oldest = min(self.by_cell.values(), key=attrgetter("used"))
            self.remove((oldest.settings, oldest.bins))
            slot, self.by_cell = oldest.slot, self.by_cell.copy()  # or the gaps that are left double its size
        if slot is None:
            slot = min(set(range(len(self.by_cell) + 1)).difference([r.slot for r in self.by_cell.values()]))
        number = next(reversed(self.by_cell.values())).number + 1 if self.by_cell else 0
        reference = Reference(slot, number, *cell, coordinates, slopes, 0.0, trusted, time, time)
        self.by_cell[cell] = self.changed[slot] = reference
        return reference

    def remove(self, cell: Cell) -> None:
        if (reference := self.by_cell.pop(cell, None)) is not None:
            self.changed[reference.slot] = None
