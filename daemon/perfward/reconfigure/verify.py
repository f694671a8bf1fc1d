"""Whether a change helped: the windows after it, against what the old configuration would have given them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import median
from typing import Literal, NamedTuple

from perfward.errors import InputError
from perfward.fleet.ledger import Action, Event
from perfward.model.space import Condition
from perfward.reconfigure.guards import CLOCK_SLACK
from perfward.service.advice.report import Reading, ServiceReport
from perfward.service.advice.rules import Change
from perfward.signals.throughput.model import Model
from perfward.signals.throughput.references import References

BEFORE = 3  # windows
LEAST_GAIN = math.log(1.05)
HARM = math.log(0.7)  # one window this far down ends the trial at once
OTHER_HARM = math.log(0.5)  # of a request signal that the change was not meant to mend


class Verification(NamedTuple):
    step: Literal["kept", "not_helped", "unverified"]
    detail: str


def recovering(readings: Sequence[Reading], sigma: float, signal: str = "throughput") -> bool:
    """Whether the last of them is clearly better than the worst, or for a request signal most of them are."""
    if signal != "throughput":  # a queue's latency swings widely, so it has to have won back half
        ratios = [reading.ratios.get(signal, 0.0) for reading in readings]
        return signal not in readings[-1].troubled or max(ratios[-1], median(ratios)) >= min(ratios) / 2
    ratios = [_ratio(reading) for reading in readings]
    return ratios[-1] - min(ratios) > max(LEAST_GAIN, 3 * sigma)


def superseded(action: Action, report: ServiceReport | None) -> bool:
    """Whether the latest window, judged or not, has a value that is neither the old one nor the new."""
    plan, latest = action.plan, report.readings[-1] if report else None
    if latest is None or latest.transitional or latest.start < action.times["prepared"]:
        return False
    return any(latest.values.get(name, old) not in (old, plan.change[name]) for name, old in plan.previous.items())


def verify(
    action: Action, report: ServiceReport | None, model: Model | None, needed: int, waited: int
) -> Verification | None:
    """Null while there are windows to wait for. `waited` is for how long they could have come."""
    plan, applied = action.plan, action.times["applied"]
    readings = [r for r in report.readings if not r.transitional and r.expected is not None] if report else []
    after = [r for r in readings if r.start >= applied and plan.change.items() <= r.values.items()]
    if report and after:
        # Windows go on arriving while the check runs, and a recovery may show first in those.
        meanwhile = [r for r in readings if plan.windows[-1].start < r.start and r.end <= action.times["prepared"]]
        before = [*plan.windows, *meanwhile]
        if plan.cause == "incident" and recovering(before, report.sigma, plan.signal):
            return Verification("unverified", "the recovery began before the change")
        if plan.signal != "throughput":
            finding = _by_requests(plan, before, after, needed)
        else:
            assert model is not None
            finding = _by_throughput(plan, before, after, needed, model, report)
        if finding is not None:
            return finding
    if waited <= (needed + 4) * 1000 * plan.windows[-1].seconds + CLOCK_SLACK:
        return None
    if len(after) >= needed:
        return Verification("unverified", f"{plan.signal} was not seen to recover in {len(after)} windows")
    return Verification("unverified", f"only {len(after)} of {needed} windows with the new setting came in time")


def _by_throughput(
    plan: Event, before: list[Reading], after: list[Reading], needed: int, model: Model, report: ServiceReport
) -> Verification | None:
    best, space = max(before, key=_ratio), model.space
    try:
        was = space.config(space.read(best.values))
        if any(space.config(space.read(reading.values | plan.previous)) != was for reading in after):
            return Verification("unverified", "another setting has changed too")
        gains, doubts = zip(*(_gain(model, best, r, plan.previous, report.scale) for r in after), strict=True)
    except InputError:
        return Verification("unverified", "the service's space has changed")
    if gains[-1] + doubts[-1] < min(HARM, -4 * report.sigma):
        return Verification("not_helped", f"throughput changed by {math.expm1(gains[-1]):+.0%} at once")
    if len(after) < needed:
        return None
    gain, least = median(gains), max(LEAST_GAIN, 2 * report.sigma + median(doubts))
    figures = f"by {math.expm1(gain):+.0%} over {len(after)} windows, where {math.expm1(least):+.0%} is needed"
    return Verification("kept" if gain > least else "not_helped", f"throughput changed {figures}")


def _by_requests(plan: Event, before: list[Reading], after: list[Reading], needed: int) -> Verification | None:
    """The signal that fired must win back half, and not at the cost of another: requests that fail are fast.

    A queue takes time to drain, so a trial that is still gaining goes on until it runs out of time.
    """
    aside = plan.previous | {"replicas": 0}  # an autoscaler follows the trouble and the recovery alike
    if any(reading.values | aside != before[-1].values | aside for reading in after):
        return Verification("unverified", "another setting has changed too")
    if len(after) < needed:
        return None
    last = after[-needed:]
    lost, left = _typical(before, plan.signal), _typical(last, plan.signal)
    for signal in sorted({signal for reading in last for signal in reading.ratios} - {plan.signal}):
        if _typical(last, signal) - _typical(before, signal) < _tolerated(signal, left - lost):
            return Verification("not_helped", f"{signal} became worse")
    if any(plan.signal not in reading.ratios for reading in last):
        return None
    share = max(1 - left / lost, 0.0) if lost else 0.0
    if share <= 0.5 and last[-1].ratios[plan.signal] > last[0].ratios[plan.signal] + LEAST_GAIN:
        return None
    figures = f"won back {share:.0%} of its loss over {needed} windows, where over 50% is needed"
    return Verification("kept" if share > 0.5 else "not_helped", f"{plan.signal} {figures}")


def _tolerated(signal: str, won: float) -> float:
    """Requests that fail or never end flatter the other signals. Slow ones count only if they outweigh what was won."""
    return OTHER_HARM if signal in ("errors", "traffic") else min(OTHER_HARM, -won)


def _typical(readings: list[Reading], signal: str) -> float:
    return median(reading.ratios.get(signal, 0.0) for reading in readings)


def _level(reading: Reading) -> float:
    return math.log(reading.throughput or min(0.5 / reading.seconds, (reading.expected or 1.0) / 100))


def _ratio(reading: Reading) -> float:
    return _level(reading) - math.log(reading.expected or 1.0)


def _gain(model: Model, before: Reading, after: Reading, old: Change, scale: int) -> tuple[float, float]:
    """The log gain, and how much of it the change of workload may account for beyond what is taken out."""
    was, would_be = model.space.read(before.values), model.space.read(after.values | old)
    shift, doubt = (0.0, 0.0) if was == would_be else _workload_effect(model, was, _level(before), would_be, scale)
    return min(_level(after) - _level(before) - shift, 50.0), doubt


def _workload_effect(model: Model, was: Condition, level: float, now: Condition, scale: int) -> tuple[float, float]:
    (old_cell, old), (new_cell, new) = model.space.locate(was), model.space.locate(now)
    references = References(1, [])
    references.create(old_cell, old, model.slopes, 0, trusted=True).add(old, level, 0)
    here, there = model.forecast(references, old_cell, scale), model.forecast(references, new_cell, scale)
    assert here is not None
    assert there is not None
    shift = there.at(new) - here.at(old)
    return shift, abs(shift) / 2 if old_cell == new_cell else there.spread / 2
