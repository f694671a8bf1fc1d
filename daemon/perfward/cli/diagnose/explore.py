"""`perfward explore`."""

from __future__ import annotations

from pathlib import Path
from statistics import median
from typing import Annotated, Literal

import typer

from perfward.cli.diagnose import output
from perfward.cli.diagnose.output import Compare, Json, Plot, Top, number
from perfward.cli.options import Decimal, progress
from perfward.diagnosis import explore as exploring
from perfward.diagnosis import releases
from perfward.diagnosis.explore import SIGNIFICANT, Finding, Method
from perfward.diagnosis.plots.expectations import draw_findings
from perfward.errors import InputError, located
from perfward.model.space import Run, Setting, Space
from perfward.profiles.bundle import Bundle
from perfward.profiles.bundle_file import read_bundle
from perfward.profiles.measurements_file import read_measurements


def explore(
    measurements: Annotated[
        Path, typer.Argument(metavar="MEASUREMENTS", help="A column per parameter, and throughput.")
    ],
    profiles: Annotated[Path, typer.Option(metavar="BUNDLE", help="The change profiles to judge by.")],
    method: Annotated[
        Literal["bound", "convolution", "raw"],
        typer.Option(help="convolution and raw give more false alarms than bound."),
    ] = "bound",
    compare: Compare = None,
    top: Top = 20,
    as_json: Json = False,
    plot: Plot = None,
    decimal: Decimal = None,
) -> None:
    output.check_outputs(plot, [measurements, profiles])
    bundle = read_bundle(profiles)[0]
    space, about = bundle.space, f"{measurements.name}, by {method if method != 'raw' else 'raw difference'}"
    runs = read_measurements(measurements, space, decimal)
    if compare:
        with located(measurements):
            comparison = releases.pair_up(space, runs, *compare)
        findings = releases.compare(bundle, comparison, method)
        typical = 100 * (median(new.throughput / old.throughput for old, new in comparison.pairs) - 1)
        about += (
            f"; {comparison.parameter.name} {comparison.new} against {comparison.old}: {typical:+.1f}% at the median"
        )
    else:
        findings = survey(bundle, runs, method, measurements)

    if plot:
        output.write(plot, draw_findings(findings, about))
    if as_json:
        return output.print_json([_record(space, finding) for finding in findings])
    flagged = sum(finding.p_value <= SIGNIFICANT for finding in findings)
    output.say(f"{flagged} of {len(findings)} conditions have p at most {SIGNIFICANT} ({about}).")
    if alone := sum(finding.reference is None for finding in findings):
        output.say(f"{alone} have no reference near enough, and were not judged.")
    headings = [">p-value", ">Throughput", ">Expected", ">Change", "Condition", "The reference differs in"]
    return output.print_table(headings, [_row(space, finding) for finding in findings if finding.reference], top)


def survey(bundle: Bundle, runs: list[Run], method: Method, source: Path) -> list[Finding]:
    if (count := len(exploring.by_condition(bundle.space, runs))) < 2:
        raise InputError("has fewer than two conditions with demand; measure more to compare them").at(source)
    with progress("Exploring", count) as update:
        return exploring.explore(bundle, runs, method, lambda done: update(None, done))


def _record(space: Space, finding: Finding) -> dict[str, object]:
    reference = finding.reference
    return {
        "condition": space.values(finding.target.condition),
        "p_value": finding.p_value,
        "reference": reference and space.values(reference.condition),
        "throughput": finding.target.throughput,
        "reference_throughput": reference and reference.throughput,
        "expected": finding.expected,
        "basis": finding.basis,
    }


def _row(space: Space, finding: Finding) -> list[str]:
    def listed(values: dict[str, Setting]) -> str:
        return " ".join(f"{name}={number(v) if isinstance(v, float) else v}" for name, v in values.items())

    own, other = (space.values(run.condition) for run in (finding.target, finding.reference or finding.target))
    differs = {name: value for name, value in other.items() if value != own[name]}
    sizes = [number(finding.target.throughput), number(finding.expected), output.signed(-100 * finding.shortfall)]
    return [f"{finding.p_value:.2g}", *sizes, listed(own), listed(differs)]
