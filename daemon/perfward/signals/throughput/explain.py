"""A verdict's account of itself: the reference, the reason in words, and the profiles behind an incident."""

from __future__ import annotations

import math

import numpy as np

from perfward.detection.evidence import profile_evidence
from perfward.model.space import Space
from perfward.model.times import timestamp
from perfward.model.verdict import Evidence, ReferenceSummary, rounded
from perfward.profiles.steps import describe
from perfward.signals.throughput.baseline import Expectation, Sample, ThroughputBaseline
from perfward.signals.throughput.references import Reference
from perfward.signals.throughput.scoring import Score

MAX_EVIDENCE = 8  # profiles in one verdict, which keeps it small enough to send
_ENDINGS = {
    "small_loss": "which is unusual but too little to page for",
    "loss": "which the profiles do not explain",
    "loss_continues": "and the incident's loss has not been won back",
    "false_page": "as in an incident that was called a false page",
    "settled": "and has held there so long, on such weak evidence of a fault, that it is now taken as normal",
}


def reason(code: str, ratio: float) -> str:
    if code == "within_bound":
        return "Throughput is no lower than this condition explains."
    share = math.expm1(min(ratio, 50.0))
    return f"Throughput is {abs(share):.1%} {'below' if share < 0 else 'above'} the expected level, {_ENDINGS[code]}."


def changed(space: Space, reference: Reference, sample: Sample) -> list[str]:
    names = []
    if reference.settings != sample.cell[0]:
        settings = zip(space.discrete, reference.settings, sample.cell[0], strict=True)
        names = [p.name for p, old, new in settings if old != new]
    for axis, x in enumerate(sample.coordinates):
        if abs(x - reference.coordinates[axis]) > 1e-6:
            names.append(space.continuous[axis].name)
    return names


def summary(space: Space, reference: Reference, differing: list[str]) -> ReferenceSummary:
    config, workload = space.settings_by_role(reference.settings)
    for axis, parameter in enumerate(space.continuous):
        amount = {parameter.name: rounded(parameter.amount(reference.coordinates[axis]))}
        if parameter.role == "config":
            config = config | amount
        else:
            workload = workload | amount
    level, first, last = rounded(math.exp(reference.level)), timestamp(reference.first), timestamp(reference.last)
    return ReferenceSummary(config, workload, level, reference.count, first, last, differing)


def evidence(baseline: ThroughputBaseline, sample: Sample, expectation: Expectation, score: Score) -> list[Evidence]:
    """The profiles that the bound rests on, then those of the parameters that differ from the reference."""
    model, forecast = baseline.model, expectation.forecast
    noise = np.array(baseline.repeats.distribution.samples) * expectation.sigma
    found = [profile_evidence("The same condition, repeated", "this service", noise, score.ratio)]
    if forecast is not None and "local_profile" in forecast.basis:
        errors = np.array(model.errors.samples) * forecast.stretch * expectation.widening
        found.insert(
            0, profile_evidence("This change, judged by the runs near it", "held-out runs", errors, score.ratio)
        )
    steps = model.path(expectation.reference, sample.cell[0], sample.coordinates)
    shifts = [model.steps.profile(step).distribution.median * abs(step.size) for step in steps]
    for step, shift in zip(steps[:MAX_EVIDENCE], shifts, strict=False):
        # What is left for this step once the others have done what they usually do.
        own = sample.level - expectation.reference.level - sum(shifts) + shift
        distribution, source = model.steps.profile(step)
        ratios = np.array(distribution.samples) * abs(step.size)
        found.append(profile_evidence(describe(model.space, step), source.replace("_", " "), ratios, own))
    return found
