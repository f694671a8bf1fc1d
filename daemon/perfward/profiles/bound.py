"""The p-value bound over a path of steps (Shen, Stewart, Li and Li 2009, section 2).

If steps X1..Xn sum to at most d, then for every split x1 + ... + xn = d some Xi is at most xi. So

    P(X1 + ... + Xn <= d)  <=  min over splits of  F1(x1) + ... + Fn(xn)

whatever the dependence between the steps. Seen from the other side, the bound's quantile at p is the
largest Q1(p1) + ... + Qn(pn) with p1 + ... + pn <= p. That is folded here once per path, on a
geometric grid of probabilities, and a p-value is then one binary search. Every rounding goes to the
safe side; a fold costs at most 2%, and folds are nested as a balanced tree.

>>> step = Bound.of(Distribution([i / 1000 for i in range(-99, 100)]))
>>> round(step.p_value(-0.09), 2), round(fold([step, step]).p_value(-0.18), 2)
(0.06, 0.11)
"""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from perfward.model.arrays import Floats
from perfward.profiles.distribution import Distribution

SMALLEST_P = 1e-6

_RATIO = 1.01
_GRID: Floats = _RATIO ** -np.arange(math.ceil(math.log(100 / SMALLEST_P, _RATIO)), -1.0, -1.0)
_P_VALUES: Floats = np.r_[_GRID, 1.0]
_P_LIST: list[float] = np.maximum(_P_VALUES, SMALLEST_P).tolist()
# The splits tried, as how far down the grid each side goes: the larger share is 1/1.01, 1/1.01**2, ... 1/2.
_SPLITS = [
    (major, math.ceil(-math.log(1 - _RATIO**-major, _RATIO))) for major in range(1, math.ceil(math.log(2, _RATIO)) + 1)
]
NOISE_GRID: Floats = _GRID[::-6][::-1].copy()


class Bound:
    """The quantiles of a path's bound."""

    __slots__ = ("_search", "quantiles")

    def __init__(self, quantiles: Floats) -> None:
        self.quantiles = quantiles
        self._search = quantiles.data.cast("B").cast("d")

    @classmethod
    def of(cls, distribution: Distribution, scale: float = 1.0) -> Bound:
        return cls(distribution.quantiles(_GRID) * scale)

    def p_value(self, log_ratio: float) -> float:
        return _P_LIST[bisect_right(self._search, log_ratio)]

    def quantile(self, p: float) -> float:
        """The log ratio below which the p-value is at most p."""
        return self._search[max(bisect_right(_P_LIST, p) - 1, 0) if p < 1 else -1]


def fold(bounds: Sequence[Bound]) -> Bound:
    """The bound of the steps taken one after another."""
    if len(bounds) == 1:
        return bounds[0]
    a, b = fold(bounds[: len(bounds) // 2]).quantiles, fold(bounds[len(bounds) // 2 :]).quantiles
    best = np.full(len(_GRID), -np.inf)
    for major, minor in _SPLITS:
        skip = max(major, minor)
        for first, second in ((a, b), (b, a)):
            np.maximum(best[skip:], first[skip - major : -major] + second[skip - minor : -minor], out=best[skip:])
    return Bound(best)


class NoisyBound:
    """A stretched path plus one last step, the service's own noise, which changes too often to be folded in.

    `noise` holds that step's quantiles on `NOISE_GRID`.
    """

    __slots__ = ("_noise", "_path", "_stretch")

    def __init__(self, path: Bound, stretch: float, noise: Floats) -> None:
        self._path, self._stretch, self._noise = path.quantiles, stretch, noise

    def p_value(self, log_ratio: float) -> float:
        at = self._path.searchsorted((log_ratio - self._noise) / self._stretch, side="right")
        return min(max(float(np.minimum.reduce(_P_VALUES[at] + NOISE_GRID)), SMALLEST_P), 1.0)

    def quantile(self, p: float) -> float:
        at = _remainders(p)
        return float(np.maximum.reduce(self._path[at] * self._stretch + self._noise[: len(at)]))


@lru_cache(maxsize=16)
def _remainders(p: float) -> NDArray[np.intp]:
    """For each share of p that the noise can take, where on the grid the rest lies."""
    return _GRID.searchsorted(p - NOISE_GRID[: NOISE_GRID.searchsorted(p - _GRID[0])], side="right") - 1
