"""Limits for runs of windows, from the service's own past runs.

Noise is heavy-tailed and autocorrelated, so two unlikely windows in a row are common. What is calibrated is
therefore the run itself. A span's height is the k-th largest excess of its m windows. Each block keeps the greatest
height that it saw, and a Weibull tail through those gives the height that the budget of false pages allows.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from perfward.detection.constants import BLOCK, MEMORY
from perfward.model.arrays import Floats
from perfward.profiles.distribution import Distribution

# Runs: k of the last m windows. Dense ones find a step, the sooner the larger; sparse ones a fault that comes and goes.
# The broken one finds half an hour of slowness with a lull in it, as most of the labelled lasting slowdowns are.
DENSE, SPARSE, BROKEN = ((2, 2), (3, 3), (5, 6), (9, 12), (18, 24), (36, 48)), ((3, 12), (4, 48)), (6, 24)
SPANS = (*DENSE, *SPARSE, BROKEN)
KEEN = 5  # times the budget of another span, for that one: what only it finds is small, and a warning is cheap
TESTS = 2 / 3  # for each signal. Spans and signals overlap, so six signals page as often as four independent tests.
LIGHTEST = 0.5  # the Weibull power of the longest runs' tail: a Gaussian's
HIGH = 80, 95  # the percentiles of block heights that set the tail's scale; those above may be missed faults
UNSURE = 4.0  # blocks; limits and smallest effects that rest on n of them are 1 + UNSURE / n times as large
CAUTION = 4.0  # a smallest effect starts this many times as large, while the signal's daily cycle is unknown
CAUTIOUS_FOR = 11  # settled blocks, about a day, over which that shrinks away
HOLD = 0.75  # of the size that would page again, above which an incident goes on
NOT_JUDGED = -9.0  # an excess that passes no limit
WEEK_SECONDS = 7 * 86_400
QUANTILES = 127  # that stand for single windows' excesses
MARGIN = 1.2  # on them, since the past understates the next window's noise
ROUNDING = 2.0**-10  # of their half precision. An excess that is the same as ever must not seem larger than them all.

# A run must lose as much as three windows of the smallest effect, and more if its windows are far apart.
_FLOORS = [max(3 / k, math.sqrt(m / k) if (k, m) in SPARSE else 1) for k, m in SPANS]
_SPARSE = [SPANS.index(span) for span in SPARSE]
# A long span's height moves slowly, so it is taken at every second or fourth window.
_SPAN_ROWS = {m: MEMORY + np.arange(BLOCK)[:: -(m // 12 or 1), None] - np.arange(m) for _, m in SPANS}


class Effect(NamedTuple):
    """A signal's smallest, as excesses."""

    chosen: float
    default: float
    cautious: bool


class Calibration(msgspec.Struct, array_like=True, gc=False):
    """All by signal. `centres` and `scales` are then by span."""

    blocks: list[int] = []  # in which it was judged
    centres: list[list[float]] = []  # the height that half of them pass
    scales: list[list[float]] = []  # the further height that makes passing e times rarer
    quantiles: list[bytes] = []  # packed floats


def heights(excesses: NDArray[np.float32]) -> NDArray[np.float32]:
    """By signal and span, the greatest height in the last block of `MEMORY + BLOCK` windows' excesses."""
    by_signal = np.ascontiguousarray(excesses.T)
    runs = {m: by_signal.take(rows, 1) for m, rows in _SPAN_ROWS.items()}
    for run in runs.values():
        run.sort()
    found: NDArray[np.float32] = np.array([np.maximum.reduce(runs[m][:, :, -k], 1) for k, m in SPANS]).T
    return found


def fit(block_heights: Floats, samples: Floats) -> Calibration:
    """From each block's heights, and a sample of single windows' excesses."""
    result = Calibration([], [], [], [])
    ordered, singles = np.sort(block_heights, 0), np.sort(samples, 0)
    columns, counts = ordered.transpose(1, 2, 0).tolist(), (ordered > NOT_JUDGED).sum(0).tolist()
    for signal, judged in enumerate(counts):
        centres, scales = [], []
        for column, n in zip(columns[signal], judged, strict=True):
            centre, scale = _tail(column[len(column) - n :])
            centres.append(centre)
            scales.append(scale)
        single = singles[:, signal][singles[:, signal] > NOT_JUDGED]
        ranks = (np.arange(1, QUANTILES + 1) * len(single) // (QUANTILES + 1)) if len(single) > QUANTILES else ...
        result.blocks.append(int(judged[0]))
        result.centres.append(centres)
        result.scales.append(scales)
        result.quantiles.append(single[ranks].astype(np.float32).tobytes())
    return result


def _tail(ordered: list[float]) -> tuple[float, float]:
    """The median, and the way from there to the high ones. The top twentieth may be faults that were missed."""
    if not (n := len(ordered)):
        return 0.0, 0.0
    high = ordered[n * HIGH[0] // 100 : n * HIGH[1] // 100 + 1]
    return ordered[n // 2], sum(high) / len(high) - ordered[n // 2]


def _reach(k: int, m: int, share: float) -> float:
    """How many times that way it is to the height that this share of blocks pass, under a Weibull tail.

    The tail is exponential for a run of two. A longer run needs more windows to be extreme at once, so its is lighter.
    """
    power = 1 if (k, m) in SPARSE else LIGHTEST + (1 - LIGHTEST) * 2 / k
    middle, high, far = (
        math.pow(-math.log(passing), power) for passing in (0.5, 1 - sum(HIGH) / 200, min(share, 0.125))
    )
    return (far - middle) / (high - middle)


class Limits:
    """A calibration, turned into limits for one sensitivity and length of window."""

    __slots__ = ("effects", "lasting", "lowest", "noise", "runs", "single", "sparse", "suspect")

    def __init__(
        self, calibration: Calibration, effects: Sequence[Effect], pages_per_week: float, seconds: float, alpha: float
    ) -> None:
        share = pages_per_week / (TESTS * len(effects)) * BLOCK * seconds / WEEK_SECONDS
        reaches = [_reach(k, m, share * (KEEN if (k, m) == BROKEN else 1)) for k, m in SPANS]
        self.effects = [effect.chosen for effect in effects]
        self.runs: list[list[float]] = []  # by signal and span
        self.noise: list[Distribution] = []  # of single windows' excesses, negated
        self.single: list[float] = []  # the excess above which one window is anomalous
        self.lasting: list[float] = []  # two windows in a row above this keep an incident open
        self.sparse: list[float] = []  # and so does one above this
        for signal, (effect, default, cautious) in enumerate(effects):
            blocks = calibration.blocks[signal] if calibration.blocks else 0
            unsure = 1 + UNSURE / max(blocks, 2)
            caution = CAUTION - (CAUTION - 1) * blocks / CAUTIOUS_FOR if cautious else 1
            least = effect + max(effect, default) * (max(unsure, caution) - 1)
            past = np.frombuffer(calibration.quantiles[signal], np.float32) if blocks else np.zeros(0)
            self.noise.append(_noise(past.astype(np.float64), default))
            rare = -self.noise[-1].quantile(alpha / len(effects))
            self.single.append(max(rare, least))
            # A few blocks may all be calm by chance. Single windows are many more, so they vouch for the limits.
            floors = [max(least * factor, rare * min(unsure - 1, 1)) for factor in _FLOORS]
            if blocks:
                fitted = zip(calibration.centres[signal], calibration.scales[signal], reaches, floors, strict=True)
                floors = [max(centre + scale * reach * unsure, floor) for centre, scale, reach, floor in fitted]
            self.runs.append(floors)
            # An incident goes on near a size that would page again, but not on what an ordinary block reaches.
            ordinary = calibration.centres[signal] if blocks else [0.0] * len(SPANS)
            self.lasting.append(max(HOLD * min(floors), ordinary[SPANS.index((3, 3))]))
            self.sparse.append(max(HOLD * min(floors[i] for i in _SPARSE), *(ordinary[i] for i in _SPARSE)))
        self.lowest = [min(limits) for limits in self.runs]
        self.suspect = list(map(min, self.lowest, self.single))  # below this, a window needs no closer look


def limits_of(
    calibration: Calibration, effects: Sequence[Effect], pages_per_week: float, seconds: float, alpha: float
) -> Limits:
    """Services that have no block yet share theirs."""
    if any(calibration.blocks):
        return Limits(calibration, effects, pages_per_week, seconds, alpha)
    return _first_limits(tuple(effects), pages_per_week, seconds, alpha)


@lru_cache(maxsize=64)
def _first_limits(effects: tuple[Effect, ...], pages_per_week: float, seconds: float, alpha: float) -> Limits:
    return Limits(Calibration(), effects, pages_per_week, seconds, alpha)


@lru_cache(maxsize=1024)
def _prior(count: int, effect: float) -> Floats:
    return np.linspace(-0.5, 0.5, count) * min(effect, 1.0)


def _noise(past: Floats, effect: float) -> Distribution:
    """While samples are few, it is topped up with ones that reach half the default smallest effect."""
    if len(past):
        past = past[len(past) // 2] + MARGIN * (past - past[len(past) // 2])
        past += ROUNDING * abs(past)
    prior = _prior(max(QUANTILES - len(past), 2), effect)
    return Distribution(-np.concatenate((past, prior)))


def passed(recent: Sequence[float], limits: Sequence[float], fewest: int) -> tuple[int, float] | None:
    """The first span whose run ends with this window and passes its limit: its length, and that limit."""
    for (k, m), limit in zip(SPANS, limits, strict=True):
        if recent[-1] > limit:
            more = max(min(fewest, MEMORY) - k, 0)
            length = min(m + more, MEMORY)
            if sum([excess > limit for excess in recent[-length:]]) >= k + more:
                return length, limit
    return None
