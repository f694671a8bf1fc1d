"""What is normal for one service: its references, its drift and its noise.

This module only holds them. `expecting` reads a baseline, and `learning` changes it.
"""

from __future__ import annotations

import math

import msgspec

from perfward.detection.policy import Policy
from perfward.model.space import Amounts, Cell
from perfward.profiles.bound import NoisyBound
from perfward.signals.throughput.model import Forecast, Model
from perfward.signals.throughput.noise import RepeatProfile
from perfward.signals.throughput.references import Reference, References

DemandCurve = list[tuple[float, float]]  # the demand and the level of each reference with the same settings


class Sample(msgspec.Struct, array_like=True, gc=False):
    """A window as the baseline sees it. `level` is the log of its throughput."""

    cell: Cell
    coordinates: Amounts
    level: float
    seconds: float
    time: int


class Expectation(msgspec.Struct, gc=False):
    """What a healthy window in some condition should deliver."""

    reference: Reference
    anchor: float  # the log throughput that the references give, before drift
    sigma: float  # of a healthy window about it
    counting: float  # the part of one window's variance that is due to counting alone
    forecast: Forecast | None = None  # null if the reference is of this very condition
    bound: NoisyBound | None = None
    widening: float = 1.0  # the factor by which the forecast's bound was widened
    slack: float = 0.0  # how much of the anchor rests on a slope along demand that no reference confirms


class BaselineState(msgspec.Struct, array_like=True, gc=False):
    """The part of a baseline that changes with every window. It is stored as an array, so fields keep their places."""

    variance: float  # of a healthy window's log ratio to what was expected
    learned: int = 0  # windows so far
    warmed: int = 0  # windows of warm-up so far; -1 once it is over
    drift: float = 0.0  # the log ratio of recent healthy windows to their references
    scale: int = 0  # by how many cells of demand the service is larger than its test bed
    errors: bytes = b""  # in standard deviations, and not yet a full batch of the repeat profile
    batches: int = 0
    forecast_errors: list[int] = []  # of the latest forecasts for new settings, in per cent of their spread
    raised_at: int = 0  # when a gain last raised a reference


class ThroughputBaseline:
    __slots__ = ("allowance", "cached_forecast", "model", "policy", "references", "repeats", "state")

    def __init__(
        self,
        model: Model,
        policy: Policy,
        state: BaselineState,
        references: list[Reference],
        batches: dict[int, bytes],
    ) -> None:
        self.model, self.policy, self.state = model, policy, state
        self.references = References(policy.max_references, references)
        self.repeats = RepeatProfile(model.repeats, policy.alpha, batches)
        self.allowance = math.log1p(-policy.min_drop)  # `min_drop` as a log ratio, so negative
        self.cached_forecast: tuple[Cell, Forecast, DemandCurve] | None = None  # whatever learns must clear it

    def counting_variance(self, level: float, sample: Sample) -> float:
        """The variance of the log of a Poisson count."""
        return math.exp(-level) / sample.seconds if self.model.counted else 0.0
