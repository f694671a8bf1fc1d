"""Which nearby configurations would do better under the present workload (Shen and others 2009, section 3.2).

A trap is a configuration with a neighbour whose gain is above 10% at its lower confidence limit. The level
of that limit is divided among the neighbours, so that trying many does not find one by luck.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import combinations
from statistics import NormalDist
from typing import Literal

import msgspec

from perfward.diagnosis.zones import Zone
from perfward.errors import InputError
from perfward.model.space import Amounts, Condition, Continuous, Discrete, Setting, Settings, Space
from perfward.model.times import timestamp
from perfward.model.verdict import rounded
from perfward.service.advice.rules import Change
from perfward.service.detector import Detector
from perfward.signals.throughput.baseline import Expectation, Sample, ThroughputBaseline
from perfward.signals.throughput.expecting import expect
from perfward.signals.throughput.signal import Throughput

ALPHA = 0.05
WORTHWHILE = math.log(1.1)
MAX_OPTIONS = 32


class Option(msgspec.Struct, frozen=True):
    """This structure is the public JSON format."""

    change: Change
    expected: float  # throughput after it
    gain_percent: float
    at_least_percent: float
    evidence: str


class Advice(msgspec.Struct, frozen=True):
    cause: Literal["none", "trap", "incident"]
    reason: str
    options: tuple[Option, ...] = ()  # best first
    signal: str = "throughput"  # that the options should mend


def worded(change: Change) -> str:
    return ", ".join(f"{name} = {value}" for name, value in change.items())


def advise(detector: Detector, zones: Sequence[Zone] = ()) -> Advice:
    """For the service's last judged window. It leaves the detector as it is."""
    if (signal := detector.find(Throughput)) is None:
        return Advice("none", "The service has sent no window yet.")
    baseline, sample = signal.baseline, signal.state.last
    if sample is None or (present := expect(baseline, sample)) is None:
        return Advice("none", "The service is still warming up.")
    space, drift = baseline.model.space, baseline.state.drift
    condition = _condition(space, sample.cell[0], sample.coordinates)
    if detector.alert.phase != "firing":
        # One slow window is no trap, so the gain is over the better of what was seen and what is usual.
        level = max(sample.level - drift, present.anchor if present.forecast is None else -math.inf)
        options = _rank(baseline, sample, condition, level, list(_neighbours(space, condition)), zones)
        if not options:  # where two settings hold it back, neither helps alone
            options = _rank(baseline, sample, condition, level, list(_pairs(space, condition)), zones)
        if options:
            return Advice("trap", "A nearby configuration does clearly better under this workload.", options)
        return Advice("none", "No nearby configuration is known to be over 10% better under this workload.")
    if undo := _undo(baseline, condition, loss.onset if (loss := signal.state.loss) else None):
        reason = f"The loss began when {', '.join(undo)} changed."
        changes = [undo, *({name: value} for name, value in undo.items() if len(undo) > 1)]
    elif zone := next((zone for zone in zones if zone.contains(condition)), None):
        reason, changes = f"The service is in a known slow zone: {zone.wording}.", list(_neighbours(space, condition))
    else:
        return Advice("incident", "Configuration does not explain this incident, so no change is advised.")
    options = _rank(baseline, sample, condition, sample.level - drift, changes, zones)
    return Advice("incident", reason if options else f"{reason} No change is known to win back 10%.", options)


def _undo(baseline: ThroughputBaseline, condition: Condition, onset: Sample | None) -> Change:
    """The way back from what changed as the loss began. A change made since then is not its cause."""
    if onset is None:
        return {}
    space = baseline.model.space
    last = max(baseline.references.by_cell.values(), key=lambda reference: reference.used)
    was, now = space.config(_condition(space, last.settings, last.coordinates)), space.config(condition)
    then = space.config(_condition(space, onset.cell[0], onset.coordinates))
    return {name: value for name, value in was.items() if value != then[name] == now[name]}


def _condition(space: Space, settings: Settings, coordinates: Amounts) -> Condition:
    return Condition(settings, tuple(rounded(p.amount(x)) for p, x in zip(space.continuous, coordinates, strict=True)))


def _neighbours(space: Space, condition: Condition, adjacent: bool = False) -> Iterator[Change]:
    """Every change of one configuration parameter."""
    values = space.values(condition)
    for parameter in space.parameters:
        value = values[parameter.name]
        if parameter.role != "config":
            continue
        if isinstance(parameter, Continuous):
            x = parameter.coordinate(float(value))
            for amount in (rounded(parameter.amount(x + way)) for way in (-1, 1)):
                if amount >= 0 or float(value) < 0:
                    yield {parameter.name: amount}
        else:
            others = (setting for setting in parameter.settings if setting != value)
            yield from ({parameter.name: s} for s in others if not adjacent or _adjacent(parameter, value, s))


def _adjacent(parameter: Discrete, old: Setting, new: Setting) -> bool:
    position = parameter.position(old) if parameter.ordered else None
    return position is None or abs(position - parameter.index[new]) <= 1


def _pairs(space: Space, condition: Condition) -> Iterator[Change]:
    steps = list(_neighbours(space, condition, adjacent=True))
    if len(steps) <= MAX_OPTIONS // 2:
        yield from (a | b for a, b in combinations(steps, 2) if a.keys() != b.keys())


def _rank(
    baseline: ThroughputBaseline,
    sample: Sample,
    condition: Condition,
    level: float,
    changes: list[Change],
    zones: Sequence[Zone],
) -> tuple[Option, ...]:
    space, alpha = baseline.model.space, ALPHA / max(len(changes), 1)
    found = []
    for change in changes:
        try:
            other = space.read(space.values(condition) | change)
        except InputError:  # a step beyond what the parameter can be
            continue
        if any(zone.contains(other) for zone in zones):
            continue
        there = expect(baseline, Sample(*space.locate(other), sample.level, sample.seconds, sample.time))
        if there is None:
            continue
        gain = min(there.anchor - level, 50.0)
        if (limit := gain - _doubt(there, alpha)) > WORTHWHILE:
            expected = rounded(math.exp(there.anchor + baseline.state.drift))
            percents = (round(100 * math.expm1(ratio), 1) for ratio in (gain, limit))
            found.append(Option(change, expected, next(percents), next(percents), _evidence(there)))
    return tuple(sorted(found, key=lambda option: -option.at_least_percent)[:MAX_OPTIONS])


def _doubt(there: Expectation, alpha: float) -> float:
    """How far below its expectation the neighbour's level may lie."""
    if there.forecast is None:
        return -NormalDist().inv_cdf(alpha) * there.sigma
    return math.hypot(there.forecast.path.quantile(alpha) * there.forecast.stretch * there.widening, there.sigma)


def _evidence(there: Expectation) -> str:
    reference = there.reference
    if there.forecast is None:
        return f"{reference.count} healthy windows of this service from {timestamp(reference.first)}"
    source = "past windows" if "observational_profile" in there.forecast.basis else "test-bed runs"
    return f"{source} near it" if "local_profile" in there.forecast.basis else f"the change profiles, from {source}"
