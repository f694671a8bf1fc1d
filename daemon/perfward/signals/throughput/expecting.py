"""What a window should deliver, from its condition and the baseline. Its own throughput plays no part."""

from __future__ import annotations

import math

from perfward.model.space import Cell, moved
from perfward.profiles.bound import NoisyBound
from perfward.signals.throughput.baseline import DemandCurve, Expectation, Sample, ThroughputBaseline
from perfward.signals.throughput.constants import TRUSTED, USUAL_ERROR
from perfward.signals.throughput.references import Reference


def expect(baseline: ThroughputBaseline, sample: Sample) -> Expectation | None:
    """Null while there is no reference to go by."""
    state = baseline.state
    if state.warmed >= 0:
        return None
    reference = baseline.references.by_cell.get(sample.cell)
    if reference is None or not reference.trusted:
        return _from_forecast(baseline, sample)
    anchor, slack = _own_level(baseline, reference, sample)
    counting = baseline.counting_variance(anchor, sample)
    sigma = math.sqrt((state.variance + counting) * (1 + 1 / reference.count))
    return Expectation(reference, anchor, sigma, counting, None, None, 1.0, slack)


def interval_inflation(forecast_errors: list[int]) -> float:
    """The factor that widens forecasts for a service on which they have done worse than on the test bed.

    >>> interval_inflation([10, 30, 20]), interval_inflation([150, 100, 100, 100])
    (1.0, 2.0)
    """
    errors = sorted([*forecast_errors, *[USUAL_ERROR] * TRUSTED])  # so that one bad forecast is not enough
    return max(1.0, errors[(len(errors) - 1) * 3 // 4] / USUAL_ERROR)


def saturation_floor(curve: DemandCurve, demand: float, proportional: float) -> float:
    """The least that some settings should deliver at a demand, going only by their references at other demands.

    Throughput that fails to grow with demand is saturation, and throughput that falls in proportion to demand is
    a quiet hour. Neither is a loss, whatever the test bed did. `proportional` is the slope of the latter.

    >>> [saturation_floor([(1.0, 5.0), (3.0, 6.0)], demand, 1.0) for demand in (0.0, 2.0, 9.0)]
    [4.0, 5.5, 6.0]
    """
    below = max([point for point in curve if point[0] <= demand], default=None)
    above = min([point for point in curve if point[0] > demand], default=None)
    if above is None:
        return math.inf if below is None else below[1]
    if below is None:
        return above[1] - (above[0] - demand) * proportional
    return below[1] + (above[1] - below[1]) * (demand - below[0]) / (above[0] - below[0])


def _own_level(baseline: ThroughputBaseline, reference: Reference, sample: Sample) -> tuple[float, float]:
    """The reference's level at the sample's place within its cell, and `Expectation.slack`.

    Along each continuous parameter, the reference of the next cell gives a better slope than the bundle does.
    """
    level, slack, model = reference.level, 0.0, baseline.model
    for axis, x in enumerate(sample.coordinates):
        offset, slope = x - reference.coordinates[axis], reference.slopes[axis]
        if towards := _slope_to_neighbour(baseline, reference, sample.cell, axis, 1 if offset > 0 else -1):
            slope += (towards[0] - slope) * towards[1]
        elif axis == model.space.demand_axis and offset < 0:
            # Below the lowest reference, throughput falls at least as steeply as it does above it.
            if above := _slope_to_neighbour(baseline, reference, sample.cell, axis, 1):
                slope = max(slope, above[0])
            slack = max((slope - model.proportional) * offset, 0.0)
        elif axis == model.space.demand_axis and model.space.saturation != "loss":
            slack = max(slope * offset, 0.0)
        level += slope * offset
    return level, slack


def _slope_to_neighbour(
    baseline: ThroughputBaseline, reference: Reference, cell: Cell, axis: int, way: int
) -> tuple[float, float] | None:
    """The slope to the next cell's reference, and a weight for it up to 1. Null if that cannot give one."""
    model, other = baseline.model, baseline.references.by_cell.get(moved(cell, axis, way))
    if other is None or not other.trusted:
        return None
    gap, rise = other.coordinates[axis] - reference.coordinates[axis], other.level - reference.level
    if abs(gap) <= model.space.widths[axis] / 2:
        return None
    if other.surplus > 0 or reference.surplus > 0:  # a gain may have reached only one of them
        rise -= max(other.surplus, 0.0) - max(reference.surplus, 0.0)
    slope = rise / gap
    if axis == model.space.demand_axis:
        slope = 0.0 if slope < 0 else slope if slope < model.proportional else model.proportional
    return slope, other.count / reference.count if other.count < reference.count else 1.0


def _from_forecast(baseline: ThroughputBaseline, sample: Sample) -> Expectation | None:
    model, state, cached = baseline.model, baseline.state, baseline.cached_forecast
    if cached is None or cached[0] != sample.cell:
        if (found := model.forecast(baseline.references, sample.cell, state.scale)) is None:
            return None
        cached = baseline.cached_forecast = sample.cell, found, _demand_curve(baseline, sample.cell)
    _, forecast, curve = cached
    anchor = min(max(forecast.at(sample.coordinates), -100.0), 100.0)  # its exponential must be finite
    counting = baseline.counting_variance(anchor, sample)
    sigma = math.sqrt(state.variance + counting)
    widening = interval_inflation(state.forecast_errors) if forecast.reference.settings != sample.cell[0] else 1.0
    if (axis := model.space.demand_axis) is not None and model.space.saturation != "loss":
        floor = saturation_floor(curve, sample.coordinates[axis], model.proportional)
        widening = max(widening, (anchor - floor) / forecast.spread)
    bound = NoisyBound(forecast.path, forecast.stretch * widening, baseline.repeats.quantiles * sigma)
    return Expectation(forecast.reference, anchor, sigma, counting, forecast, bound, widening)


def _demand_curve(baseline: ThroughputBaseline, cell: Cell) -> DemandCurve:
    """The references that differ from this cell in demand alone."""
    if (axis := baseline.model.space.demand_axis) is None:
        return []
    settings, bins = cell
    alike = [r for r in baseline.references.by_cell.values() if r.settings == settings and r.trusted]
    if len(bins) > 1:
        alike = [r for r in alike if moved(cell, axis, r.bins[axis] - bins[axis])[1] == r.bins]
    return [(r.coordinates[axis], r.level) for r in alike]
