"""The runs that lie far below the curve which most runs with the same settings follow.

A slowdown raises a measured concurrency, often to where no healthy window has been. No median within a cell can
outvote it there, but a curve through all cells can. The curve starts as the plane with the least median of
squares (Rousseeuw, 1984), which up to half of the runs may be off, and is then bent to those that are on it.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from perfward.model.arrays import Floats
from perfward.model.space import Run, Settings, Space

FEWEST = 12  # runs with one set of settings
TRIALS = 96
REFITS = 4
NEAR, FAR = 3.0, 4.0  # standard deviations: within the first a run shapes the curve; below the second it is out
LEAST_LOSS = -math.log(0.92)


def far_below(space: Space, runs: Sequence[Run]) -> list[bool]:
    groups: dict[Settings, list[int]] = defaultdict(list)
    for i, (condition, throughput) in enumerate(runs):
        if throughput > 0 and not space.idle(condition):
            groups[condition.settings].append(i)
    found = np.zeros(len(runs), bool)
    for members in groups.values():
        if len(members) >= FEWEST:
            places = np.array([(1.0, *space.coordinates(runs[i].condition.amounts)) for i in members])
            found[members] = _far_below(places, np.log([runs[i].throughput for i in members]), space.demand_axis)
    return [bool(flag) for flag in found]


def without_outliers(ratios: list[float]) -> list[float]:
    """Without those that an incident gave by filling a whole cell, or the whole life of a release."""
    if len(ratios) < FEWEST:
        return ratios
    errors = np.array(ratios) - np.median(ratios)
    limit = max(FAR * _deviation(errors), LEAST_LOSS)
    return [ratio for ratio, error in zip(ratios, errors, strict=True) if abs(error) <= limit]


def _far_below(places: Floats, levels: Floats, axis: int | None) -> NDArray[np.bool_]:
    count, width = places.shape
    picks = np.random.default_rng(0).integers(count, size=(TRIALS, width))
    planes = (np.linalg.pinv(places[picks]) @ levels[picks][..., None])[..., 0]
    errors = levels - planes @ places.T
    residuals = errors[np.argmin(np.median(np.abs(errors), axis=1))]
    for _ in range(REFITS):
        near = np.abs(residuals) <= NEAR * _deviation(residuals)
        terms = places
        if axis is not None:  # the bend is not followed beyond the runs that show it
            demand = places[:, axis + 1] - places[near, axis + 1].mean()
            edge = np.clip(demand, *np.quantile(demand[near], [0.05, 0.95]))
            terms = np.c_[places, edge * (2 * demand - edge)]
        residuals = levels - terms @ np.linalg.lstsq(terms[near], levels[near])[0]
    return np.asarray(residuals < -max(FAR * _deviation(residuals), LEAST_LOSS))


def _deviation(residuals: Floats) -> float:
    return 1.4826 * float(np.median(np.abs(residuals)))
