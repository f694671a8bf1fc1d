"""One window against its expectation: the p-value, and the level below which it is anomalous."""

from __future__ import annotations

import math

import msgspec
import scipy

from perfward.profiles.bound import SMALLEST_P
from perfward.signals.throughput.baseline import Expectation, Sample, ThroughputBaseline
from perfward.signals.throughput.constants import MANY, MARGIN_KEPT, OUTLIER, WORKLOAD_MULTIPLE


class Score(msgspec.Struct, gc=False):
    ratio: float  # the log of observed over `expected`
    p_value: float
    anomalous: bool
    expected: float  # the references' level, with drift
    lower: float  # the throughput below which the window is anomalous
    margin: float  # the same as a ratio, before the allowance for small counts
    extrapolated: bool  # the p-value comes from a fitted tail
    sag: float  # the part of `expected` that is downward drift, as a log ratio: zero or less


def score(
    baseline: ThroughputBaseline, sample: Sample, throughput: float, expectation: Expectation, alpha: float
) -> Score:
    repeats, sigma, allowance, drift = baseline.repeats, expectation.sigma, baseline.allowance, baseline.state.drift
    if drift < allowance:  # drift is followed only down to `min_drop`, so slow losses add up until they page
        drift = allowance
    ratio, expected = sample.level - expectation.anchor - drift, math.exp(expectation.anchor + drift)
    if expectation.bound is None or expectation.forecast is None:
        p_value, critical = repeats.distribution.cdf(ratio / sigma), repeats.distribution.quantile(alpha) * sigma
        extrapolated = ratio / sigma < repeats.distribution.samples[0]
    else:
        p_value, critical = expectation.bound.p_value(ratio), expectation.bound.quantile(alpha)
        extrapolated = p_value < expectation.forecast.resolution + 2 / (len(repeats.distribution) + 1)
        old, new = expectation.reference.settings, sample.cell[0]
        if old != new and not baseline.model.space.reconfigured(old, new):
            critical *= WORKLOAD_MULTIPLE
    margin = min(critical, -OUTLIER * sigma * repeats.spread, allowance - drift)
    reference = expectation.reference
    if reference.surplus > 0 and (expectation.forecast is None or sample.time <= reference.probation_ends):
        # A gain is on probation, so the former level is healthy too.
        margin = min(margin, MARGIN_KEPT * margin - reference.surplus - drift)
    lower = expected * math.exp(margin)
    if baseline.model.counted and (count := expected * sample.seconds) < MANY:
        lower = min(lower, fewest_requests(count) / sample.seconds)
        if ratio < 0:
            p_value = max(p_value, float(scipy.special.pdtr(float(round(throughput * sample.seconds)), count)))
    if baseline.model.counted and lower * sample.seconds <= 0.5:  # not even an empty window would be evidence
        lower = 0.0
    p_value = p_value if p_value > SMALLEST_P else SMALLEST_P
    return Score(ratio, p_value, throughput < lower, expected, lower, margin, extrapolated, drift if drift < 0 else 0.0)


def fewest_requests(expected: float) -> float:
    """The count below which chance is no explanation, or 0 if even an empty window could be chance.

    The square root of a Poisson count has a standard deviation of one half.

    >>> fewest_requests(4), fewest_requests(100)
    (0.0, 63.0)
    """
    return max(max(math.sqrt(expected) - OUTLIER / 2, 0.0) ** 2 - 1, 0.0)
