"""`perfward advise`."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Annotated

import msgspec
import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from perfward.cli.options import ConfigFile, Decimal, Profiles, configuration, progress
from perfward.diagnosis.readers.zones_file import read_zones
from perfward.errors import InputError
from perfward.fleet.fleet import Fleet
from perfward.service.advice import throughput as advice
from perfward.service.advice.adviser import advice_for
from perfward.startup import load_catalog
from perfward.tables.files import open_input
from perfward.wire.outcomes import Refusal
from perfward.wire.windows_file import read_messages

SHOWN = 5


def advise(
    windows: Annotated[Path, typer.Argument(metavar="WINDOWS", help="Windows, as for `replay`.")],
    profiles: Profiles = None,
    config: ConfigFile = None,
    zones: Annotated[Path | None, typer.Option(metavar="FILE", help="Zones to avoid, from `zones --json`.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    decimal: Decimal = None,
) -> None:
    fleet, now = Fleet(load_catalog(configuration(config, profiles)), keep="nothing"), time.time_ns() // 1_000_000
    problem = None
    with open_input(windows) as file, progress("Replaying"):
        for line, message in read_messages(windows, file, [e.model.space for e in fleet.catalog.entries], decimal):
            if isinstance(outcome := fleet.handle(message, now), Refusal):
                problem = problem or InputError(outcome.reason).at(windows, line)
    if not fleet.services:
        raise problem or InputError("holds no windows").at(windows)
    found = {
        name: advice_for(s.detector, read_zones(zones, s.settings.model.space) if zones and s.settings.model else ())
        for name, s in sorted(fleet.services.items())
    }
    if problem:
        Console(stderr=True, markup=False, highlight=False).print(f"Some lines were not used. The first is {problem}")
    if as_json:
        print(msgspec.json.encode([{"service": n, **msgspec.structs.asdict(a)} for n, a in found.items()]).decode())
        return
    console = Console(markup=False, highlight=False, emoji=False)
    for name, given in found.items():
        console.print(Text(f"{name}: ", "bold") + Text(given.reason, "not bold"), soft_wrap=True)
        table = Table("Change", "Throughput", "Gain", "At least", "Evidence", box=None)
        for option in given.options[:SHOWN]:
            figures = f"{option.expected:.4g}", f"{option.gain_percent:+.0f}%", f"{option.at_least_percent:+.0f}%"
            table.add_row(Text(advice.worded(option.change)), *figures, option.evidence)
        if given.options:
            console.print(table)
