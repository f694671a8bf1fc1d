"""A change of configuration as a step from the last configuration that passed.

Until the new one has passed too, it is judged against that one's references, with room for what such a step
normally costs. So a bad release never earns references of its own.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import msgspec
import numpy as np

from perfward.detection.constants import MEMORY
from perfward.model.space import Setting
from perfward.profiles.bound import NOISE_GRID, Bound, NoisyBound, fold
from perfward.profiles.distribution import Distribution
from perfward.profiles.latency_steps import Move, RequestBundle

Config = dict[str, Setting]
USUAL = 0.25  # the share of normal steps that may cost more than a step's allowance


class Passed(msgspec.Struct, array_like=True, gc=False):
    config: Config
    offset: float  # what it adds to the log level
    since: int


class StepPath(NamedTuple):
    """The steps from a passed configuration to the present one. Figures are log ratios."""

    moves: tuple[Move, ...]
    cost: float  # the sum of the steps' medians
    allowance: float  # how much more they may normally cost
    bound: Bound  # on how much less than `cost` they cost, since bounds are of lower tails
    basis: tuple[str, ...]
    bundle: RequestBundle

    def with_noise(self, noise: Distribution) -> NoisyBound:
        return NoisyBound(self.bound, 1.0, noise.quantiles(NOISE_GRID))


class ConfigHistory(msgspec.Struct, array_like=True, gc=False):
    present: Config = {}
    previous: Config = {}
    changed: int = 0  # when `present` began
    windows: int = 0  # since then
    returns: int = 0  # changes in a row that soon went back to the configuration before

    def follow(self, config: Config, time: int) -> None:
        if config != self.present or not self.windows:
            self.returns = self.returns + 1 if config == self.previous and self.windows <= MEMORY else 0
            self.previous, self.present, self.changed, self.windows = self.present, config, time, 0
        self.windows += 1


def moves(old: Config, new: Config) -> tuple[Move, ...]:
    return tuple(Move(name, old.get(name), new.get(name)) for name in new | old if old.get(name) != new.get(name))


def path(bundle: RequestBundle, old: Config, new: Config) -> StepPath | None:
    """Null if nothing differs."""
    if not (steps := moves(old, new)):
        return None
    profiles = [bundle.profile(move) for move in steps]
    basis = sorted({"observational_profile" if learned else "assumed_profile" for _, learned in profiles})
    return StepPath(steps, *_fold(tuple(ratios.tobytes() for ratios, _ in profiles)), tuple(basis), bundle)


@lru_cache(maxsize=256)
def _fold(packed: tuple[bytes, ...]) -> tuple[float, float, Bound]:
    """Most steps share a few profiles, so each path is folded once."""
    profiles = [np.frombuffer(ratios) for ratios in packed]
    centres = [float(np.median(ratios)) for ratios in profiles]
    bound = fold([Bound.of(Distribution(centre - ratios)) for centre, ratios in zip(centres, profiles, strict=True)])
    allowance = float(np.hypot.reduce([np.quantile(r, 1 - USUAL) - c for c, r in zip(centres, profiles, strict=True)]))
    return sum(centres), allowance, bound
