"""The repeat profile: how far a service's healthy windows stray from what was expected of them."""

from __future__ import annotations

from statistics import NormalDist
from struct import Struct

import numpy as np

from perfward.model.arrays import Floats
from perfward.profiles.bound import NOISE_GRID
from perfward.profiles.distribution import Distribution
from perfward.profiles.steps import MIN_PAIRS
from perfward.signals.throughput.constants import BATCH, BATCHES, DEFAULT_SIGMA, NOISE_MARGIN, SMALLEST_SIGMA

ERROR = Struct("<f")
MAD_TO_SIGMA = 1 / NormalDist().inv_cdf(0.75)
PRIOR_SIZE = BATCH * BATCHES // 2  # errors; the bundle makes up for those that the service does not have yet


def standardise(ratios: tuple[float, ...]) -> tuple[float, Floats]:
    """A bundle's repeat ratios as one run's standard deviation, and a sample in units of it."""
    ranks = (np.arange(PRIOR_SIZE) + 0.5) / PRIOR_SIZE
    normal = np.array([NormalDist().inv_cdf(rank) for rank in ranks])
    if len(ratios) < MIN_PAIRS:
        return DEFAULT_SIGMA, normal
    both = np.r_[ratios, np.negative(ratios)]
    sigma = MAD_TO_SIGMA * float(np.median(np.abs(both)))
    if sigma < SMALLEST_SIGMA:
        return SMALLEST_SIGMA, normal
    return sigma / 2**0.5, np.quantile(both, ranks) / sigma


class RepeatProfile:
    """The last `BATCHES` full batches of standardised errors, topped up from the bundle's while they are few.

    `low` is their quantile at `alpha`, and `spread` is half the range of their middle 68%.
    """

    __slots__ = ("_alpha", "_prior", "_quantiles", "batches", "changed", "distribution", "low", "spread")

    def __init__(self, prior: Floats, alpha: float, batches: dict[int, bytes]) -> None:
        self._prior, self._alpha = prior, alpha
        self.batches = batches
        self.changed: set[int] = set()
        self._quantiles: Floats | None = None
        self._refresh()

    def add(self, number: int, errors: bytes) -> None:
        self.batches[number % BATCHES] = errors
        self.changed.add(number % BATCHES)
        self._refresh()

    @property
    def quantiles(self) -> Floats:
        if self._quantiles is None:
            self._quantiles = self.distribution.quantiles(NOISE_GRID)
        return self._quantiles

    def _refresh(self) -> None:
        own = np.frombuffer(b"".join(self.batches.values()), dtype=ERROR.format)
        if (missing := PRIOR_SIZE - len(own)) > 0:
            own = np.r_[own, self._prior[np.linspace(0, PRIOR_SIZE - 1, missing).astype(int)]]
        self.distribution = Distribution(own.astype(np.float64) * NOISE_MARGIN)
        samples = self.distribution.samples
        self.low = self.distribution.quantile(self._alpha)
        self.spread = (samples[len(samples) * 84 // 100] - samples[len(samples) * 16 // 100]) / 2 / NOISE_MARGIN
        self._quantiles = None
