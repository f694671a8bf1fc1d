"""A change of configuration as a step from the last configuration that passed.

Until the new one has passed too, it is judged against that one's references, with room for what such a step
normally costs. So a bad release never earns references of its own.
"""

from __future__ import annotations

from functools import lru_cache
from statistics import median
from typing import NamedTuple

import msgspec
import numpy as np

from perfward.detection.requests.constants import KNOWN_CONFIGS, MEMORY
from perfward.model.space import Setting
from perfward.profiles.bound import NOISE_GRID, Bound, NoisyBound, fold
from perfward.profiles.distribution import Distribution
from perfward.profiles.latency_steps import Move, RequestBundle

Config = dict[str, Setting]
USUAL = 0.25  # the share of normal steps that may cost more than a step's allowance


class Passed(msgspec.Struct, array_like=True, gc=False):
    config: Config
    offset: float  # what it adds to log latency
    since: int


class StepPath(NamedTuple):
    """The steps from a passed configuration to the present one. Figures are log ratios of latency."""

    moves: tuple[Move, ...]
    cost: float  # the sum of the steps' medians
    allowance: float  # how much more they may normally cost
    bound: Bound  # on how much less than `cost` they cost, since bounds are of lower tails
    basis: tuple[str, ...]

    def with_noise(self, noise: Distribution) -> NoisyBound:
        return NoisyBound(self.bound, 1.0, noise.quantiles(NOISE_GRID))


class Configs(msgspec.Struct, array_like=True, gc=False):
    present: Config = {}
    previous: Config = {}
    changed: int = 0  # when `present` began
    windows: int = 0  # since then
    passed: list[Passed] = []  # the reference is the last
    trial: list[float] = []  # how much slower than expected the present one's healthy windows have been
    returns: int = 0  # changes in a row that soon went back to the configuration before

    def follow(self, config: Config, time: int) -> None:
        """Take in a configuration that differs from the last window's."""
        self.returns = self.returns + 1 if config == self.previous and self.windows <= MEMORY else 0
        self.previous, self.present, self.changed, self.windows, self.trial = self.present, config, time, 0, []
        if known := next((passed for passed in self.passed if passed.config == config), None):
            self.passed = [*(passed for passed in self.passed if passed is not known), known]

    def admit(self, offset: float) -> None:
        """The present configuration has passed."""
        others = [passed for passed in self.passed if passed.config != self.present]
        self.passed, self.trial = [*others[1 - KNOWN_CONFIGS :], Passed(self.present, offset, self.changed)], []

    def conclude(self, path: StepPath, effect: float) -> bool:
        """End a trial, and say whether it passed. If not, another begins."""
        seen, self.trial = median(self.trial), []
        if passes := seen < effect + path.allowance:
            # Hours of noise can outweigh a step, so no more is put down to it than a normal step costs.
            self.admit(self.passed[-1].offset + path.cost + min(max(seen, -path.allowance), path.allowance))
        return passes


def moves(old: Config, new: Config) -> tuple[Move, ...]:
    return tuple(Move(name, old.get(name), new.get(name)) for name in new | old if old.get(name) != new.get(name))


def path(bundle: RequestBundle, old: Config, new: Config) -> StepPath | None:
    """Null if nothing differs."""
    if not (steps := moves(old, new)):
        return None
    profiles = [bundle.profile(move) for move in steps]
    basis = sorted({"observational_profile" if learned else "assumed_profile" for _, learned in profiles})
    return StepPath(steps, *_fold(tuple(ratios.tobytes() for ratios, _ in profiles)), tuple(basis))


@lru_cache(maxsize=256)
def _fold(packed: tuple[bytes, ...]) -> tuple[float, float, Bound]:
    """Most steps share a few profiles, so each path is folded once."""
    profiles = [np.frombuffer(ratios) for ratios in packed]
    centres = [float(np.median(ratios)) for ratios in profiles]
    bound = fold([Bound.of(Distribution(centre - ratios)) for centre, ratios in zip(centres, profiles, strict=True)])
    allowance = float(np.hypot.reduce([np.quantile(r, 1 - USUAL) - c for c, r in zip(centres, profiles, strict=True)]))
    return sum(centres), allowance, bound
