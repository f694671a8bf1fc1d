"""`perfward io-model`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from perfward.cli.diagnose import output
from perfward.cli.diagnose.output import Json, Plot, Top, number
from perfward.cli.options import Decimal
from perfward.diagnosis.io_model import predict
from perfward.diagnosis.plots.expectations import draw_model
from perfward.diagnosis.readers.device_file import device_path, read_device
from perfward.diagnosis.readers.io_workloads import in_model_units, read_workloads, with_expected
from perfward.diagnosis.zones import THRESHOLD
from perfward.tables.columns import Columns


def io_model(
    measurements: Annotated[
        Path, typer.Argument(metavar="MEASUREMENTS", help="CSV with concurrency and stream_kb, and throughput in MB/s.")
    ],
    device: Annotated[str, typer.Option(metavar="FILE", help="A device in YAML, or ibm-10k or ssd.")] = "ibm-10k",
    constants: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="An input that has no column. May be repeated."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="SAMPLES.csv", help="Write the measurements with `expected`, for `zones`.")
    ] = None,
    top: Top = 20,
    as_json: Json = False,
    plot: Plot = None,
    decimal: Decimal = None,
) -> None:
    output.check_outputs(plot, [measurements, path := device_path(device)], out)
    disk, table = read_device(path), Columns(measurements, decimal=decimal)
    workloads, used = read_workloads(table, constants or [])
    predictions = [predict(disk, workload) for workload in workloads]
    expected = np.array([prediction.expected for prediction in predictions])
    heading = table.find("throughput")
    measured = in_model_units(table, heading, "throughput") if heading else np.full(len(expected), np.nan)
    if unused := [name for name in table.cells if name not in (*used, heading, table.find("expected"))]:
        output.note(f"Not inputs of the model: {', '.join(unused)}.")

    if out:
        output.write(out, with_expected(table, expected.tolist(), decimal))
    if plot:
        output.write(plot, draw_model(expected, measured, f"{measurements.name} on {disk.name}"))
    if as_json:
        return output.print_json(
            [{"throughput": seen, **p._asdict()} for seen, p in zip(measured.tolist(), predictions, strict=True)]
        )
    changes = measured / expected - 1
    summary = f"{output.counted(len(expected), 'row')} on {disk.name}, in MB/s."
    if heading:
        summary += f" {(changes <= -THRESHOLD).sum()} trail the model by {THRESHOLD:.0%} or more; the worst come first."
    output.say(summary)
    if out:
        return output.note(f"Wrote {out}.")
    rows = []
    for row in np.argsort(changes, kind="stable").tolist():
        p, seen = predictions[row], not np.isnan(measured[row])
        against = [number(measured[row]), output.signed(100 * changes[row])] if seen else ["", ""]
        layers = [number(p.request_kb), f"{p.useful:.0%}", number(p.seek_ms or None)]
        rows.append([*(table.cells[name][row] for name in used), *layers, number(p.expected), *against])
    headings = [*used, ">Request KB", ">Useful", ">Seek ms", ">Expected", ">Measured", ">Change"]
    return output.print_table(headings, rows, top)
