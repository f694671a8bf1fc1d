"""A bundle, for the terminal."""

from __future__ import annotations

import json
import math
from typing import NamedTuple

import numpy as np
from rich.console import Console
from rich.table import Table
from rich.text import Text

from perfward.errors import quoted
from perfward.profiles.bundle import Bundle
from perfward.profiles.distribution import deviation, histogram
from perfward.profiles.steps import MIN_PAIRS, StepProfiles, describe, listed_steps

BINS = 25
_BARS = " \u2581\u2582\u2583\u2584\u2585\u2586\u2587\u2588"
_PLAIN_BARS = " .:-=+*#@"
_FALLBACKS = {
    "parameter_pool": "its parameter's other steps",
    "space_pool": "the steps of all parameters",
    "assumed": "an assumed, wide profile",
}


class Line(NamedTuple):
    step: str
    pairs: int
    source: str
    percentiles: list[float]  # 5, 50 and 95, as deviations
    histogram: list[int]


def lines(bundle: Bundle) -> list[Line]:
    profiles = StepProfiles(bundle)
    steps = [step for parameter in bundle.space.parameters for step in listed_steps(parameter)]
    found = [(describe(bundle.space, s), profiles.pairs(s), profiles.profile(s).source) for s in steps]
    found.append(
        ("the same condition, repeated", bundle.repeats, "measured" if len(bundle.repeats) >= MIN_PAIRS else "assumed")
    )
    return [
        Line(
            name,
            len(ratios),
            source,
            np.quantile(deviation(ratios), [0.05, 0.5, 0.95]).round(4).tolist() if ratios else [],
            histogram(ratios, bins=BINS),
        )
        for name, ratios, source in found
    ]


def summary(bundle: Bundle) -> str:
    steps = lines(bundle)[:-1]
    thin = sum(line.source != "measured" for line in steps)
    origin = "production windows (observational)" if bundle.origin == "observational" else "test-bed runs"
    text = f"Bundle {bundle.id}: {bundle.space.name}, from {bundle.runs} {origin}."
    text += f"\n{len(steps) - thin} of {len(steps)} steps have {MIN_PAIRS} pairs or more"
    text += "; the others use a fallback." if thin else "."
    if bundle.left_out:
        text += f"\nLeft out: {bundle.left_out} that were empty, transitional, duplicates or part of an incident."
    # In a history, new releases are unlisted as a matter of course.
    for axis, parameter in enumerate(bundle.space.discrete if bundle.origin == "test_bed" else ()):
        if unlisted := sorted(
            {quoted(p.settings[axis]) for p in bundle.points if p.settings[axis] not in parameter.index}
        ):
            text += f"\nMeasured, but not listed for {parameter.name}: {', '.join(unlisted[:8])}. List or correct them."
    if bundle.space.demand is None:
        text += "\nNo parameter is the `demand`: unless the system is saturated, less traffic will look like a fault."
    return text


def print_json(bundle: Bundle) -> None:
    facts = {"bundle_id": bundle.id, "space": bundle.space.name, "origin": bundle.origin, "runs": bundle.runs}
    print(json.dumps(facts | {"left_out": bundle.left_out, "profiles": [line._asdict() for line in lines(bundle)]}))


def print_tables(bundle: Bundle) -> None:
    console = Console(highlight=False, markup=False, emoji=False)
    if not console.is_terminal:
        console.width = 160
    bars = _BARS if console.encoding.startswith("utf") else _PLAIN_BARS
    console.print(summary(bundle) + "\n\nHow throughput moves across each step, as (new - old) / max(new, old):\n")
    table = Table(box=None, pad_edge=False)
    table.add_column("Step", overflow="fold")
    for heading in ("Pairs", "5%", "Median", "95%"):
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("-100%" + "0".center(BINS - 8) + "+100%", no_wrap=True, min_width=BINS + 2)
    found = lines(bundle)
    for line in (line for line in found if line.pairs):
        drawn = "".join(bars[math.ceil((len(bars) - 1) * count / max(line.histogram))] for count in line.histogram)
        shares = [f"{round(share, 2) + 0:+.0%}" for share in line.percentiles]
        table.add_row(Text(line.step), str(line.pairs), *shares, Text.assemble("|", (drawn, "cyan"), "|"))
    console.print(table)
    if thin := [line for line in found if line.source != "measured"]:
        console.print(f"\nNot covered (fewer than {MIN_PAIRS} pairs):")
        for line in thin:
            console.print(f"  {line.step} has {line.pairs}, and uses {_FALLBACKS[line.source]}")
    else:
        console.print("\nEvery listed step is covered. A setting that is not listed uses its parameter's pooled steps.")
    if bundle.surface is None:
        console.print("There are too few conditions for local profiles, so each change is judged by its steps alone.")
