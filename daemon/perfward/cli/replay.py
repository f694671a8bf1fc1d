"""`perfward replay`."""

from __future__ import annotations

import gc
import sys
import time
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from perfward.cli.options import ConfigFile, Decimal, Profiles, configuration, progress, refuse_to_overwrite
from perfward.errors import InputError

if TYPE_CHECKING:
    from perfward.detection.verdict import Verdict
    from perfward.fleet.watch import Watch

SHOWN = 10  # refused lines that are printed one by one


def replay(
    windows: Annotated[Path, typer.Argument(metavar="WINDOWS", help="Windows and corrections, as JSON Lines or CSV.")],
    profiles: Profiles = None,
    config: ConfigFile = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="VERDICTS", help="JSON Lines, or CSV by its suffix. [default: standard output]"),
    ] = None,
    report: Annotated[Path | None, typer.Option(metavar="PAGE.html", help="Also write a self-contained page.")] = None,
    decimal: Decimal = None,
) -> None:
    """Give the daemon's verdicts for a file of windows."""
    from perfward.fleet.fleet import Fleet
    from perfward.fleet.watch import Watch
    from perfward.formats.files import atomic_write
    from perfward.formats.verdicts_file import line_format
    from perfward.runtime.setup import load_catalog

    refuse_to_overwrite([out, report], [windows, profiles, config])
    watch = Watch(load_catalog(configuration(config, profiles)))
    watch.fleets[0] = Fleet(watch.catalog, keep="everything" if report else "nothing")
    header, lines = line_format(out.suffix if out else "")
    gc.freeze()
    gc.set_threshold(100_000)  # little of what judging allocates is cyclic
    with atomic_write(out) if out else nullcontext(sys.stdout.buffer) as file:
        file.write(header)
        incidents = _judge(watch, windows, decimal, lambda verdicts: file.write(lines(verdicts)))
    if report:
        from perfward.web.pages import report_page

        with progress("Drawing the report"), atomic_write(report) as file:
            file.write(report_page(watch, windows.name).encode())
    counts = ", ".join(f"{count} {status}" for status, count in watch.windows.most_common())
    print(f"Services: {watch.count()}. Windows: {counts}. Incidents: {incidents}.", file=sys.stderr)


def _judge(watch: Watch, path: Path, decimal: str | None, write: Callable[[list[Verdict]], object]) -> int:
    from perfward.detection.verdict import Verdict
    from perfward.fleet.outcomes import Refusal
    from perfward.formats.files import open_input
    from perfward.formats.windows_file import read_messages

    handle, now, counts = watch.fleets[0].handle, time.time_ns() // 1_000_000, watch.windows
    spaces, incidents, done = [entry.model.space for entry in watch.catalog.entries], 0, 0
    refused: list[InputError] = []
    waiting: list[Verdict] = []
    with open_input(path) as file, progress("Replaying", path.stat().st_size or None) as update:
        for number, message in read_messages(path, file, spaces, decimal):
            outcome = handle(message, now)
            if type(outcome) is Verdict:
                waiting.append(outcome)
                counts[outcome.status] += 1
                incidents += bool(outcome.evidence)
            else:
                watch.tally([outcome])
                if isinstance(outcome, Refusal) and outcome.status != "duplicate" and len(refused) < SHOWN:
                    refused.append(InputError(outcome.reason).at(path, number))
            done += len(message)
            if len(waiting) == 256:
                write(waiting)
                waiting.clear()
                update(None, done)
    write(waiting)
    if not any(counts[status] for status in ("normal", "anomalous", "unknown")):
        raise refused[0] if refused else InputError("holds no windows").at(path)
    for error in refused:
        print(f"No verdict for {error}", file=sys.stderr)
    return incidents
