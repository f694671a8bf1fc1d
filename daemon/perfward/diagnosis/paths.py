"""How likely a throughput ratio is over a path of steps: by the bound, or by convolution (Shen et al. 2009, 2.2)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, lru_cache

import numpy as np
import scipy  # which loads its slow parts when they are first used

from perfward.model.arrays import Floats
from perfward.profiles.bound import SMALLEST_P, Bound, fold
from perfward.profiles.bundle import Bundle
from perfward.profiles.distribution import Distribution
from perfward.profiles.steps import MIN_PAIRS, Profile, Step, StepProfiles

Path = tuple[Step, ...]

REPEAT = Step("", None)  # the same condition, measured again
ASSUMED_REPEAT = 0.05  # the standard deviation of its log ratio, where the bundle has too few
MULTIPLIERS: Floats = np.geomspace(1e-5, 100, 22)
_EDGES: Floats = np.r_[0, np.geomspace(SMALLEST_P / 10, 0.02, 120)[:-1], np.linspace(0.02, 1, 491)]
_BINS = 4096


class Paths:
    """`profile` may replace the bundle's profiles."""

    def __init__(self, bundle: Bundle, profile: Callable[[Step], Profile] | None = None) -> None:
        self._profile = profile or StepProfiles(bundle).profile
        if len(repeats := np.array(bundle.repeats)) >= MIN_PAIRS:
            self._repeat = Profile(Distribution(np.r_[repeats, -repeats]), "measured")
        else:
            normal = ASSUMED_REPEAT * scipy.special.ndtri(np.arange(1, 100) / 100)
            self._repeat = Profile(Distribution(normal), "assumed")
        self._bound = lru_cache(maxsize=4096)(self._fold)
        self._atoms = cache(self._quantiles)
        self.summary = cache(self._summary)

    def profile(self, step: Step) -> Profile:
        return self._repeat if step == REPEAT else self._profile(step)

    def centre(self, path: Path) -> float:
        return sum(self.profile(step).distribution.median * abs(step.size) for step in path)

    def basis(self, path: Path) -> list[str]:
        """The estimates that a p-value over this path rests on, named as in a verdict."""
        sources = {self.profile(step).source for step in path} - {"measured"}
        basis = {"assumed_profile" if source == "assumed" else "pooled_profile" for source in sources}
        return sorted(basis | {"fractional_step" for step in path if abs(step.size) < 1})

    def resolution(self, path: Path) -> float:
        """The smallest bound that the pairs support without a fitted tail."""
        return sum(1 / (len(self.profile(step).distribution) + 1) for step in path)

    def bound(self, path: Path, log_ratio: float) -> float:
        if len(path) == 1:
            return max(self.profile(path[0]).distribution.cdf(log_ratio / abs(path[0].size)), SMALLEST_P)
        return self._bound(path).p_value(log_ratio)

    def convolution(self, path: Path, log_ratio: float) -> float:
        """As if the steps were independent."""
        if len(path) == 1:
            return self.bound(path, log_ratio)
        atoms, weights = [self._atoms(step) for step in path], np.diff(_EDGES)
        width = sum(a[-1] - a[0] for a in atoms) / (_BINS - 2 * len(path))
        masses = np.array([np.bincount(np.rint((a - a[0]) / width).astype(np.intp), weights, _BINS) for a in atoms])
        below = np.fft.irfft(np.fft.rfft(masses).prod(axis=0)).cumsum()
        at = (log_ratio - sum(a[0] for a in atoms)) / width
        return min(max(float(np.interp(at, np.arange(_BINS) + 0.5, below, left=0)), SMALLEST_P), 1.0)

    def _summary(self, path: Path) -> Floats:
        """Numbers that add up along a path: its median, its variance, and min over x of F(x) - m x for each multiplier.

        With the last, max over m of (their sum + m d) is a floor under the bound at d: the Lagrangian of equation 7.
        """
        total = np.zeros(2 + len(MULTIPLIERS))
        for step in path:
            atoms = self._atoms(step)
            total[1] += np.var(self.profile(step).distribution.samples) * step.size**2
            total[2:] += (_EDGES[:-1] - np.outer(MULTIPLIERS, np.r_[atoms[1:], atoms[-1]])).min(axis=1)
        total[0] = self.centre(path)
        return total

    def _quantiles(self, step: Step) -> Floats:
        return self.profile(step).distribution.quantiles((_EDGES[1:] + _EDGES[:-1]) / 2) * abs(step.size)

    def _fold(self, path: Path) -> Bound:
        if len(path) == 1:
            return Bound.of(self.profile(path[0]).distribution, abs(path[0].size))
        return fold([self._bound(path[: len(path) // 2]), self._bound(path[len(path) // 2 :])])


def joined(parts: Sequence[Path]) -> Path:
    """One path. Part of a step says less than the noise does, so the repeat profile joins it, once."""
    steps = tuple(step for part in parts for step in part)
    return (*steps, REPEAT) if not steps or any(abs(step.size) < 1 for step in steps) else steps
