"""`perfward zones`."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import typer

from perfward.cli.diagnose import output
from perfward.cli.diagnose.explore import survey
from perfward.cli.diagnose.output import Compare, Json, Plot
from perfward.cli.options import Decimal, progress
from perfward.diagnosis.explore import SIGNIFICANT
from perfward.diagnosis.plots.zones import draw
from perfward.diagnosis.readers.judged_windows import read_judged
from perfward.diagnosis.readers.zones_file import zone_record
from perfward.diagnosis.releases import pair_up
from perfward.diagnosis.zones import Among, find_zones, trailing
from perfward.errors import InputError, located
from perfward.model.space import Run, Space
from perfward.model.spelling import fold_name
from perfward.profiles.bundle import Bundle
from perfward.profiles.bundle_file import read_bundle
from perfward.profiles.measurements_file import read_measurements, read_samples
from perfward.profiles.space_file import read_space


class _Sample(NamedTuple):
    run: Run
    expected: float
    unlikely: bool = True  # by its p-value, where it has one


def zones(
    samples: Annotated[
        Path, typer.Argument(metavar="SAMPLES", help="Measurements, or windows if --verdicts is given.")
    ],
    space: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="The space, in YAML. SAMPLES needs an `expected` column, --compare or --verdicts."
        ),
    ] = None,
    profiles: Annotated[
        Path | None, typer.Option(metavar="BUNDLE", help="In place of --space: take expected values from `explore`.")
    ] = None,
    compare: Compare = None,
    verdicts: Annotated[
        Path | None, typer.Option(metavar="FILE", help="SAMPLES are windows, and these are their verdicts.")
    ] = None,
    service: Annotated[str | None, typer.Option(metavar="NAME", help="Which service's verdicts, if several.")] = None,
    threshold: Annotated[
        float, typer.Option(metavar="SHARE", help="A sample this far below expected is anomalous.")
    ] = 0.1,
    purity: Annotated[float, typer.Option(metavar="SHARE", help="The least share of anomalies in a zone.")] = 0.9,
    as_json: Json = False,
    plot: Plot = None,
    decimal: Decimal = None,
) -> None:
    output.check_outputs(plot, [samples, space, profiles, verdicts])
    if not (0 < threshold < 1 and 0.5 <= purity <= 1):
        raise InputError("--threshold must lie between 0 and 1 (0.1 is 10%), and --purity from 0.5 to 1")
    if (compare and verdicts) or (service and not verdicts):
        raise InputError("--verdicts cannot go with --compare, and --service needs --verdicts; remove one")
    bundle = read_bundle(profiles)[0] if profiles else None
    if (parsed := bundle.space if bundle else read_space(space) if space else None) is None:
        raise InputError("the space is missing; pass --space FILE, or --profiles BUNDLE")
    if space and bundle and read_space(space).parameters != parsed.parameters:
        raise InputError(f"is not the space of {profiles}; leave out --space").at(space)

    if verdicts:
        read = [_Sample(*judged) for judged in read_judged(samples, verdicts, parsed, service, decimal)]
        source = f"the verdicts in {verdicts.name}"
    else:
        read, source = _measured(samples, parsed, bundle, compare, decimal)
    if not (usable := [sample for sample in read if sample.expected > 0]):
        raise InputError("no row has an expectation; fill in the `expected` column").at(samples)
    if len(usable) < len(read):
        output.note(f"Left out, since nothing is expected of them: {len(read) - len(usable)} of {len(read)} samples.")
    runs, expected = [sample.run for sample in usable], [sample.expected for sample in usable]
    anomalous = trailing(runs, expected, threshold) & np.array([sample.unlikely for sample in usable])
    with progress("Clustering"):
        found = find_zones(parsed, runs, expected, threshold, purity, anomalous)
    if compare:  # every sample has the new setting, and the zones say nothing of the others
        compared = next(p for p in parsed.discrete if fold_name(p.name) == fold_name(compare[0]))
        found = [z._replace(sides=(*z.sides, Among(compared, (compared.read(compare[2]),)))) for z in found]

    if plot:
        output.write(plot, draw(parsed, found, runs, anomalous, f"{samples.name} against {source}"))
    if as_json:
        return output.print_json([zone_record(zone) for zone in found])
    stray = sum(not any(zone.contains(runs[i].condition) for zone in found) for i in np.flatnonzero(anomalous))
    output.say(f"{anomalous.sum()} of {len(runs)} samples are anomalous against {source}.")
    if found:
        rows = [[str(i), z.wording, str(z.anomalies), str(z.samples), f"{z.loss:.0%}"] for i, z in enumerate(found, 1)]
        output.print_table([">", "Zone", ">Anomalies", ">Samples", ">Median loss"], rows)
    if stray:
        print(f"\nIn no zone: {stray}. They are scattered, or too mixed with healthy samples for --purity {purity:g}.")
    return None


def _measured(
    path: Path, space: Space, bundle: Bundle | None, compare: tuple[str, str, str] | None, decimal: str | None
) -> tuple[list[_Sample], str]:
    if path.suffix.lower() in (".jsonl", ".ndjson", ".json"):
        raise InputError("windows have no expectation; pass --verdicts with what `perfward replay` gives").at(path)
    if not compare and not bundle:
        try:
            return list(map(_Sample, *read_samples(path, space, decimal))), "their expected throughput"
        except InputError as error:
            if "no column for expected;" not in str(error):
                raise
            raise InputError(f"{error}. Add it with `perfward io-model`, or pass --profiles or --compare") from None
    runs = read_measurements(path, space, decimal)
    if bundle and not compare:
        findings = survey(bundle, runs, "bound", path)
        return [_Sample(f.target, f.expected or math.nan, f.p_value <= SIGNIFICANT) for f in findings], "one another"
    assert compare
    with located(path):
        comparison = pair_up(space, runs, *compare)
    source = f"{comparison.parameter.name} {comparison.old}"
    return [_Sample(new, old.throughput) for old, new in comparison.pairs], source
