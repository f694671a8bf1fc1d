"""`perfward profiles build` and `perfward profiles show`."""

from __future__ import annotations

import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from perfward.cli import profile_view, step_view
from perfward.cli.options import Decimal, progress, refuse_to_overwrite
from perfward.errors import InputError
from perfward.model.space import Space
from perfward.model.window import Window
from perfward.profiles.bundle import Bundle
from perfward.profiles.bundle_file import read_any_bundle, write_bundle
from perfward.profiles.latency_steps import RequestBundle
from perfward.profiles.measurements_file import read_measurements
from perfward.profiles.space_file import read_space
from perfward.tables.files import open_input
from perfward.training.steps import train_steps
from perfward.training.throughput import train
from perfward.wire import records
from perfward.wire.windows_file import read_messages

app = typer.Typer(no_args_is_help=True)


@app.command()
def build(
    inputs: Annotated[
        list[Path], typer.Argument(metavar="INPUT...", help="Measurements (.csv) or past windows (.jsonl).")
    ],
    out: Annotated[Path, typer.Option(metavar="BUNDLE", help="The bundle to write.")],
    space: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="The space, in YAML. For request windows it is optional, and limits the settings used."
        ),
    ] = None,
    decimal: Decimal = None,
) -> None:
    """Build a profile bundle from measurements or past windows."""
    refuse_to_overwrite([out], [space, *inputs])
    parsed, runs, windows = read_space(space) if space else None, [], []
    with progress("Reading") as update:
        for path in inputs:
            if path.suffix.lower() in (".jsonl", ".ndjson", ".json"):
                windows += _read_history(path, parsed)
            elif parsed is None:
                raise InputError("measurements need a space; give it with --space").at(path)
            else:
                runs += read_measurements(path, parsed, decimal)
        with_throughput = [window for window in windows if window.condition is not None]
        bundle: Bundle | RequestBundle
        if parsed is not None and (runs or with_throughput):
            bundle = train(parsed, runs, with_throughput, lambda text: update(text, 0))
            summary = profile_view.summary(bundle)
            if left_out := len(windows) - len(with_throughput):
                summary += f"\nLeft out: {left_out} request windows. Build their profiles with no --space."
        else:
            update("Learning what changes cost", 0)
            if not any(window.config for window in windows):
                raise InputError(
                    "no request window has a `config`, so there are no changes to learn from; run with no bundle"
                )
            bundle = train_steps(sorted(windows, key=lambda window: window.start), parsed.names if parsed else ())
            summary = step_view.summary(bundle)
    write_bundle(out, bundle, int(time.time()))
    print(f"Wrote {out}. {summary}")


@app.command()
def show(
    bundle: Annotated[Path, typer.Argument(metavar="BUNDLE")],
    as_json: Annotated[bool, typer.Option("--json", help="Print for programs.")] = False,
) -> None:
    """Show each profile's histogram, size and origin, and what is not covered."""
    if isinstance(found := read_any_bundle(bundle)[0], RequestBundle):
        (step_view.print_json if as_json else step_view.print_tables)(found)
    else:
        (profile_view.print_json if as_json else profile_view.print_tables)(found)


def _read_history(path: Path, space: Space | None) -> list[Window]:
    """A history is allowed its bad lines, as the daemon's input is. They are reported."""
    windows, errors = [], []
    with open_input(path) as file:
        for line, message in read_messages(path, file, [space] if space else []):
            try:
                if isinstance(record := records.parse(message), records.WindowRecord):
                    requests = record.routes is not None and (space is None or record.throughput is None)
                    if not (requests or space):
                        raise InputError("has no `routes`; windows of throughput need a space, given with --space")
                    windows.append(records.read_window(record, None if requests else space, requests))
            except InputError as error:
                errors.append(error.at(path, line))
    if not windows:
        raise errors[0] if errors else InputError("holds no windows").at(path)
    if errors:
        print(f"Skipped {len(errors)} unusable line(s). The first: {errors[0]}", file=sys.stderr)
    return windows
