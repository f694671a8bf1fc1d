"""How a baseline changes. It is given healthy windows only, so a fault never becomes normal by itself."""

from __future__ import annotations

import math
from array import array
from statistics import median

from perfward.model.space import Amounts, Cell
from perfward.signals.throughput import gains
from perfward.signals.throughput.baseline import Expectation, Sample, ThroughputBaseline
from perfward.signals.throughput.constants import (
    BATCH,
    CLEAR_CUT,
    DEEPEST_ERROR,
    DRIFT_GAIN,
    DRIFT_KEPT,
    MATURE,
    MAX_RISE,
    NOISE_MARGIN,
    OUTLIER,
    SMALLEST_SIGMA,
    TRUSTED,
)
from perfward.signals.throughput.noise import ERROR, MAD_TO_SIGMA
from perfward.signals.throughput.references import Reference
from perfward.signals.throughput.scoring import Score


def warm_up(baseline: ThroughputBaseline, sample: Sample) -> None:
    """Take a window on trust, while there is no reference to judge it by."""
    state, references, needed = baseline.state, baseline.references, baseline.policy.warm_up
    reference = references.by_cell.get(sample.cell) or _create(baseline, sample, baseline.model.slopes, trusted=False)
    _absorb(baseline, reference, sample)
    reference.trusted = reference.trusted or reference.count >= TRUSTED
    state.warmed = max(state.warmed, 0) + 1
    if state.warmed == min(needed, MATURE - 1):
        # Production may be far noisier than the test bed, and must not have to page to show it.
        repeated = [r for r in references.by_cell.values() if r.count > 1]
        gaps = [abs(level - r.level) for r in repeated for level in array("d", r.samples)] or [0.0]
        sigma = NOISE_MARGIN * MAD_TO_SIGMA * median(gaps)
        state.variance = max(state.variance, sigma**2 - baseline.counting_variance(sample.level, sample))
    if state.warmed >= needed + BATCH and not references.trusted():  # the condition never holds still
        for reference in references.by_cell.values():
            reference.trusted = True
            references.changed[reference.slot] = reference
    if state.warmed >= needed and (trusted := references.trusted()):
        state.warmed, state.scale = -1, baseline.model.scale(trusted)


def learn(baseline: ThroughputBaseline, sample: Sample, expectation: Expectation, score: Score) -> None:
    """Take in a window that was judged healthy."""
    if expectation.forecast is not None:
        _learn_new_condition(baseline, sample, expectation, score)
        return
    state, reference, sigma = baseline.state, expectation.reference, expectation.sigma
    gain = sample.level - expectation.anchor
    if expectation.slack and gain < state.drift:
        gain += adjust_saturation_slope(baseline, reference, sample, min(state.drift - gain, expectation.slack))
    gain -= gains.follow(baseline, reference, sample, gain)
    error = (gain - state.drift) / sigma
    if error < OUTLIER or reference.gaining < TRUSTED:  # a run of high windows is a new level, not noise
        drift = state.drift + DRIFT_GAIN * add_residual(baseline, error, expectation.counting) * sigma
        if reference.count < MATURE:  # its level and slope are guesses, and their error must not live on as drift
            if baseline.model.space.saturation == "loss":
                drift = state.drift * DRIFT_KEPT
            elif drift > 0:
                drift *= DRIFT_KEPT
        state.drift = drift if drift < MAX_RISE else MAX_RISE
    high = gain > MAX_RISE and reference.count < MATURE and gains.beyond_demand(baseline, reference, sample)
    before = reference.at(sample.coordinates) if high else None
    _absorb(baseline, reference, sample)
    if before is not None:
        gains.note_rise(reference, sample, reference.at(sample.coordinates) - before)


def add_residual(baseline: ThroughputBaseline, error: float, counting: float) -> float:
    """Add an error, in standard deviations, to the repeat profile and the variance. Gives it back clipped.

    A dropout stays out of the variance. With the clipping, that keeps a day of dropouts from
    making a lasting loss of their depth look normal.
    """
    state, dropout = baseline.state, error < -CLEAR_CUT * OUTLIER
    if not -OUTLIER < error < OUTLIER:
        error = math.copysign(OUTLIER, error)
    state.errors += ERROR.pack(error)
    waiting = len(state.errors) // ERROR.size
    weight = 1 / (BATCH if state.batches else waiting + TRUSTED)  # the first windows outweigh the bundle quickly
    if waiting >= BATCH:
        baseline.repeats.add(state.batches, state.errors)
        state.errors, state.batches = b"", state.batches + 1
    if not dropout:
        variance = state.variance + weight * (error * error - 1) * (state.variance + (counting if counting < 1 else 1))
        state.variance = min(max(variance, SMALLEST_SIGMA * SMALLEST_SIGMA), 1.0)
    return error


def add_forecast_error(baseline: ThroughputBaseline, expectation: Expectation, error: float) -> None:
    """Record how far off the first forecast for new settings was, as a log ratio."""
    if expectation.forecast is not None:
        spread = expectation.forecast.spread + abs(baseline.repeats.low) * expectation.sigma
        share = round(100 * abs(error) / spread)
        share = share if error > 0 else min(share, DEEPEST_ERROR)
        baseline.state.forecast_errors = [*baseline.state.forecast_errors, share][-BATCH:]


def adjust_saturation_slope(
    baseline: ThroughputBaseline, reference: Reference, sample: Sample, shortfall: float
) -> float:
    """Put a shortfall down to the reference's slope along demand, and give it back.

    Where no reference lies beyond the window, that slope is a guess. Were its error taken for drift, it would be
    built into every reference that is learned next.
    """
    space = baseline.model.space
    axis = space.demand_axis
    assert axis is not None
    offset = sample.coordinates[axis] - reference.coordinates[axis]
    slope = reference.slopes[axis] - shortfall / math.copysign(max(abs(offset), space.widths[axis]), offset)
    reference.slopes = (*reference.slopes[:axis], slope, *reference.slopes[axis + 1 :])
    return shortfall


def end_incident(baseline: ThroughputBaseline, sample: Sample, expectation: Expectation) -> None:
    """A leak pulls the drift down before it fires. Take that back, as far as the leak has ended."""
    state = baseline.state
    if state.drift >= 0:
        return
    if expectation.forecast is None:
        state.drift = min(max(state.drift, sample.level - expectation.anchor), 0.0)
    else:
        state.drift = state.drift * DRIFT_KEPT if state.drift > baseline.allowance else 0.0


def settle(baseline: ThroughputBaseline, sample: Sample, expectation: Expectation) -> None:
    """Make this window's level its condition's reference."""
    slopes = (expectation.forecast or expectation.reference).slopes
    reference = _create(baseline, sample, slopes, trusted=True)
    reference.lift = expectation.reference.lift
    _absorb(baseline, reference, sample)


def restart_from(baseline: ThroughputBaseline, sample: Sample) -> None:
    """Make this window's level the only reference."""
    known = baseline.references.by_cell.get(sample.cell)
    forget(baseline, list(baseline.references.by_cell))
    slopes = known.slopes if known else (0.0,) * len(sample.coordinates)
    _absorb(baseline, _create(baseline, sample, slopes, trusted=True), sample)
    baseline.state.warmed = -1


def forget(baseline: ThroughputBaseline, cells: list[Cell]) -> None:
    """Remove these cells' references. With no trusted one left, the warm-up starts again."""
    for cell in cells:
        baseline.references.remove(cell)
    baseline.cached_forecast = None
    if not baseline.references.trusted():
        baseline.state.warmed, baseline.state.drift = 0, 0.0


def _learn_new_condition(baseline: ThroughputBaseline, sample: Sample, expectation: Expectation, score: Score) -> None:
    state, source, forecast = baseline.state, expectation.reference, expectation.forecast
    assert forecast is not None
    if (reference := baseline.references.by_cell.get(sample.cell)) is None:
        if source.settings != sample.cell[0]:
            state.drift *= DRIFT_KEPT
        # A surprisingly high level may be a backlog that is draining, so it has to last before it is trusted.
        reference = _create(baseline, sample, forecast.slopes, trusted=score.ratio < -score.margin)
        gains.inherit(baseline, reference, source, sample, score.ratio)
    _absorb(baseline, reference, sample)
    reference.trusted = reference.trusted or reference.count >= MATURE
    if abs(score.ratio) > MAX_RISE:  # the forecast was off, perhaps because the service's size was misjudged
        state.scale = baseline.model.scale(baseline.references.trusted())


def _create(baseline: ThroughputBaseline, sample: Sample, slopes: Amounts, trusted: bool) -> Reference:
    return baseline.references.create(sample.cell, sample.coordinates, slopes, sample.time, trusted)


def _absorb(baseline: ThroughputBaseline, reference: Reference, sample: Sample) -> None:
    state = baseline.state
    if reference.count < MATURE:
        reference.add(sample.coordinates, sample.level - state.drift, sample.time)
    state.learned = reference.used = state.learned + 1
    baseline.references.changed[reference.slot] = reference
    baseline.cached_forecast = None
