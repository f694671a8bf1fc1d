"""Throughput that runs above its reference.

A gain raises the reference on probation, and the raised part is the reference's `surplus`. During the probation
only a fall below the former level is a loss, and a return to that level takes the gain back. After it, the gain is
the normal level.

A reference that starts below its forecast may have been learned during a fault. Its surplus is negative, so a rise
as far as the forecast is normal at once.
"""

from __future__ import annotations

from perfward.signals.throughput.baseline import Sample, ThroughputBaseline
from perfward.signals.throughput.constants import MATURE, MAX_RISE, NEW_SETTINGS, PROBATION, TRUSTED
from perfward.signals.throughput.references import Reference


def follow(baseline: ThroughputBaseline, reference: Reference, sample: Sample, gain: float) -> float:
    """Take in a healthy window's log ratio to its own reference. Gives how far that has moved the reference."""
    state = baseline.state
    if reference.surplus > 0 and gain < -reference.surplus / 2:  # nearer to the former level
        if gain < baseline.allowance or state.drift < -reference.surplus / 2:  # and not by chance
            state.drift = max(state.drift, min(state.drift + reference.surplus, 0.0))
            reference.lift = max(reference.lift - reference.surplus, 0.0)  # not every surplus was part of it
            return _move(reference, -reference.surplus)
    elif reference.surplus and sample.time > reference.probation_ends:
        reference.surplus = 0.0
    if gain <= MAX_RISE:
        reference.gaining //= 2  # noise interrupts a small gain, and must not end its run
        return 0.0
    reference.gaining += 1
    reference.excess += (gain - reference.excess) / reference.gaining
    if reference.gaining < MATURE or reference.count < MATURE:
        return 0.0
    state.drift = min(state.drift, 0.0)  # the reference now holds that part of the gain too
    reference.last = state.raised_at = sample.time
    reference.probation_ends = sample.time + PROBATION
    rise = min(reference.excess, gain + MAX_RISE)  # one spike can inflate the mean
    if not _is_recovery(baseline, reference, sample, rise):
        reference.lift += rise
    return _move(reference, rise)


def note_rise(reference: Reference, sample: Sample, rise: float) -> None:
    """A high window has moved the median of a reference that is not yet mature."""
    if rise > 0:
        reference.surplus += rise
        reference.probation_ends = sample.time + PROBATION


def beyond_demand(baseline: ThroughputBaseline, reference: Reference, sample: Sample) -> bool:
    """Whether a window lies further above a reference than more demand could take it, whatever the true slope."""
    model, rise = baseline.model, sample.level - baseline.state.drift - reference.at(sample.coordinates)
    if (axis := model.space.demand_axis) is not None:
        offset, slope = sample.coordinates[axis] - reference.coordinates[axis], reference.slopes[axis]
        rise -= max((model.proportional - slope) * offset, -slope * offset)
    return rise > MAX_RISE


def inherit(baseline: ThroughputBaseline, new: Reference, source: Reference, sample: Sample, gain: float) -> None:
    """Start a new reference's probation. `gain` is its first window's log ratio to the forecast from `source`.

    A forecast's error alone is no gain: a surplus that is not real would hide losses of its size.
    """
    new.lift, new.probation_ends = source.lift, new.first + PROBATION
    inherited = source.surplus if new.first <= source.probation_ends else 0.0
    gained = gain > -baseline.allowance
    if gained and source.gaining >= TRUSTED and source.excess > -baseline.allowance:  # it has not raised the source yet
        new.surplus = inherited + min(gain, source.excess)
    elif gained and new.settings == source.settings and beyond_demand(baseline, source, sample):
        new.surplus = inherited + gain
    elif inherited > 0 and gain > -inherited / 2:  # the source's gain goes on
        new.surplus, new.probation_ends = inherited, source.probation_ends
    elif new.settings != source.settings:  # which explain a gain of their own, and may hide a fault
        new.surplus = min(max(inherited, 0.0) + gain, 0.0)
    elif inherited < 0:
        new.surplus, new.probation_ends = inherited, source.probation_ends


def _is_recovery(baseline: ThroughputBaseline, reference: Reference, sample: Sample, rise: float) -> bool:
    """Whether new settings only began badly, as with cold caches or a fault that was missed. That is no shift."""
    since = min(r.first for r in baseline.references.by_cell.values() if r.settings == reference.settings)
    return rise > -baseline.allowance and sample.time - since < NEW_SETTINGS


def _move(reference: Reference, rise: float) -> float:
    reference.shift(rise)
    reference.surplus += rise
    reference.gaining = 0
    return rise
