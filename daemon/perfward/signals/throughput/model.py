"""From a service's references to what a condition that it has no reference for should deliver."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import lru_cache
from operator import add, attrgetter, mul, sub
from typing import NamedTuple

import numpy as np

from perfward.model.arrays import Floats
from perfward.model.space import BLANK, Amounts, Cell, Settings, moved
from perfward.profiles.bound import Bound, fold
from perfward.profiles.bundle import Bundle
from perfward.profiles.distribution import Distribution
from perfward.profiles.steps import Step, StepProfiles, steps_between
from perfward.profiles.surface import Estimate, Surface
from perfward.profiles.surface_fit import MIN_SETTINGS
from perfward.signals.throughput.constants import NEAREST, SMALLEST_SIGMA, SPREAD_AT, STEP_ROUNDING
from perfward.signals.throughput.noise import standardise
from perfward.signals.throughput.references import Reference, References

OTHER_BLANK = BLANK * 2  # at the far end of a route, where the two settings differ
_SETTINGS, _USED = attrgetter("settings"), attrgetter("used")


class Forecast(NamedTuple):
    """The level at a cell's `centre`. The truth lies within `path`, widened by `stretch`, of it."""

    reference: Reference
    centre: Amounts
    level: float
    slopes: Amounts
    path: Bound
    stretch: float
    spread: float
    resolution: float  # the smallest p-value that the path's pairs support without a fitted tail
    basis: tuple[str, ...]

    def at(self, coordinates: Amounts) -> float:
        return self.level + float(sum(map(mul, self.slopes, map(sub, coordinates, self.centre))))


class Model:
    """A bundle, made ready for judging. It holds nothing about any service, so services share one."""

    def __init__(self, bundle: Bundle) -> None:
        self.bundle, self.space, self.id = bundle, bundle.space, bundle.id
        self.steps = StepProfiles(bundle)
        self.sigma, self.repeats = standardise(bundle.repeats)
        self.counted = bundle.space.unit == "requests"
        self.slopes = tuple(self.steps.profile(Step(p.name, None)).distribution.median for p in self.space.continuous)
        axis = self.space.demand_axis
        # The slope, per step of demand, of a throughput that keeps up with it. No service does better for long.
        self.proportional = math.inf if axis is None else math.log(self.space.continuous[axis].size)
        self.errors = Distribution(bundle.surface.errors if bundle.surface else [0.0])
        self._basis = ("observational_profile",) if bundle.origin == "observational" else ()
        self._surface = Surface(self.space, bundle.points, bundle.surface) if bundle.surface else None
        self._local = Bound.of(self.errors)
        measured = {point.settings for point in bundle.points}
        self._seen = [
            {settings[i] for settings in measured if len(measured) >= MIN_SETTINGS}
            for i in range(len(self.space.discrete))
        ]
        self._bound = lru_cache(maxsize=1024)(self._fold)
        self._rates = [[self._step_spread(Step(p.name, None, way)) for way in (-1, 1)] for p in self.space.continuous]
        self._spreads_to = lru_cache(maxsize=1024)(self._find_spreads_to)
        self._route = lru_cache(maxsize=16384)(self._discrete_route)

    def forecast(self, stored: References, cell: Cell, scale: int) -> Forecast | None:
        """Chosen from conditions and profiles alone, never from the throughput that is to be judged."""
        if self._surface is not None and (axis := self.space.demand_axis) is not None:
            for beside in (moved(cell, axis, -1), moved(cell, axis, 1)):
                if (reference := stored.by_cell.get(beside)) is not None and reference.trusted:
                    estimate = self._surface.step(cell, beside, reference.at(self.space.centre(beside)), scale)
                    return self._local_forecast(reference, cell, estimate)
        if not (references := stored.trusted()):
            return None
        if self._surface is not None:
            cells = list(references)
            for i, setting in enumerate(cell[0]):
                if setting not in self._seen[i]:  # then only a reference with that same setting can speak for it
                    cells = [other for other in cells if other[0][i] == setting]
            if cells:
                cells = self._surface.nearest(cell, cells, NEAREST)
                estimate = self._surface.estimate(cell, cells, self._centred(references, cells), scale)
                return self._local_forecast(references[cells[estimate.reference]], cell, estimate)
        return self._path_forecast(references, cell)

    def scale(self, references: dict[Cell, Reference]) -> int:
        """By how many cells of demand the service is larger than the system that was measured."""
        if self._surface is None or (axis := self.space.demand_axis) is None or not references:
            return 0
        cells = sorted(references, key=lambda cell: cell[1][axis])
        count = min(len(cells), NEAREST)
        cells = [cells[i * (len(cells) - 1) // max(count - 1, 1)] for i in range(count)]
        return self._surface.scale(cells, self._centred(references, cells), axis)

    def path(self, reference: Reference, settings: Settings, coordinates: Amounts) -> list[Step]:
        old, new = reference.settings, settings
        if BLANK in (blanked := self.space.blanked(new)) or BLANK in self.space.blanked(old):
            old = self.space.blanked(old)
            ends = zip(reference.settings, settings, blanked, strict=True)
            new = tuple([OTHER_BLANK if own is BLANK and a != b else own for a, b, own in ends])
        return [*self._route(old, new)[0], *self._moves(reference, coordinates)]

    def _moves(self, reference: Reference, coordinates: Amounts) -> list[Step]:
        moves = zip(self.space.continuous, reference.coordinates, coordinates, strict=True)
        return [Step(p.name, None, new - old) for p, old, new in moves if abs(new - old) > 1e-6]

    def _centred(self, references: dict[Cell, Reference], cells: list[Cell]) -> Floats:
        return np.array([references[cell].at(self.space.centre(cell)) for cell in cells])

    def _local_forecast(self, reference: Reference, cell: Cell, estimate: Estimate) -> Forecast:
        level, slopes, width, _ = estimate
        spread, basis = _spread(self._local) * width, ("local_profile", *self._basis)
        centre, resolution = self.space.centre(cell), 2 / (len(self.errors) + 1)
        return Forecast(reference, centre, level, slopes, self._local, width, spread, resolution, basis)

    def _path_forecast(self, references: dict[Cell, Reference], cell: Cell) -> Forecast:
        settings, centre = cell[0], self.space.centre(cell)
        reference = self._closest(list(references.values()), settings, centre)
        level, resolution, legs, basis = reference.level, 0.0, [], set(self._basis)
        for step in self.path(reference, settings, centre):
            profile = self.steps.profile(step)
            level += profile.distribution.median * abs(step.size)
            resolution += 2 / (len(profile.distribution) + 1)
            rank = math.ceil(math.log(abs(step.size), STEP_ROUNDING))
            legs.append(step._replace(size=math.copysign(STEP_ROUNDING**rank, step.size)))
            if profile.source != "measured":
                basis.add("assumed_profile" if profile.source == "assumed" else "pooled_profile")
            if abs(step.size) != 1:
                basis.add("fractional_step")
        path = self._bound(tuple(legs))
        return Forecast(reference, centre, level, self.slopes, path, 1.0, _spread(path), resolution, (*sorted(basis),))

    def _closest(self, references: list[Reference], settings: Settings, centre: Amounts) -> Reference:
        """The one whose path has the least spread; of several, the one used last.

        A route is the same for any setting that has no place in the space, such as a new release, unless both
        ends have that very one. So routes are looked up with those left blank, and few are ever worked out.
        """
        blank, spread_to = self.space.blanked, self._spreads_to(self.space.blanked(settings))
        spreads = list(map(spread_to, map(blank, map(_SETTINGS, references))))
        for axis in [axis for axis, own in enumerate(blank(settings)) if own is BLANK]:
            for i in [i for i, r in enumerate(references) if r.settings[axis] == settings[axis]]:
                spreads[i] = self._route(references[i].settings, settings)[1]
        for axis, ((down, up), new) in enumerate(zip(self._rates, centre, strict=True)):
            gaps = [new - reference.coordinates[axis] for reference in references]
            spreads = list(map(add, spreads, [up * gap if gap > 0 else down * -gap for gap in gaps]))
        least = min(spreads)
        if spreads.count(least) == 1:
            return references[spreads.index(least)]
        return max((r for r, spread in zip(references, spreads, strict=True) if spread == least), key=_USED)

    def _find_spreads_to(self, new: Settings) -> Callable[[Settings], float]:
        other = tuple([OTHER_BLANK if setting is BLANK else setting for setting in new])
        return lru_cache(maxsize=256)(lambda old: self._route(old, other)[1])

    def _discrete_route(self, old: Settings, new: Settings) -> tuple[tuple[Step, ...], float]:
        moves = zip(self.space.discrete, old, new, strict=True)
        steps = tuple(step for parameter, a, b in moves for step in steps_between(parameter, a, b))
        return steps, sum(map(self._step_spread, steps))

    def _step_spread(self, step: Step) -> float:
        profile = self.steps.profile(step).distribution
        return abs(step.size) * (profile.median - profile.samples[int(len(profile) * SPREAD_AT)] + SMALLEST_SIGMA)

    def _fold(self, steps: tuple[Step, ...]) -> Bound:
        """The bound on the path's total, about the sum of its steps' medians."""
        legs = []
        for step in steps:
            profile = self.steps.profile(step).distribution
            legs.append(Bound.of(Distribution(np.array(profile.samples) - profile.median), abs(step.size)))
        return fold(legs or [Bound.of(Distribution([0.0]), SMALLEST_SIGMA)])


def _spread(path: Bound) -> float:
    return max(-path.quantile(SPREAD_AT), 1e-6)
