"""`perfward state`: all state and both audit trails, to and from one file."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Annotated

import typer

from perfward.backends.archive import Archive, write_archive
from perfward.backends.kafka import transfer
from perfward.backends.kafka.clients import Connection
from perfward.backends.sqlite import database
from perfward.backends.sqlite import transfer as folder
from perfward.cli.options import Brokers, ConfigFile, State, configuration, progress, refuse_to_overwrite
from perfward.config.schema import Config
from perfward.errors import InputError

app = typer.Typer(no_args_is_help=True)


@app.command()
def export(
    out: Annotated[Path, typer.Option(metavar="FILE", help="The file to write.")],
    state: State = None,
    kafka: Brokers = None,
    config: ConfigFile = None,
) -> None:
    """Write all state and both audit trails to one file."""
    settings = _settings(config, kafka, state)
    if settings.embedded is not None:
        place = Path(settings.embedded.state)
        own = [place / f"{n}{side}" for n in (database.STATE, database.ACTIONS) for side in ("", *database.SIDE_FILES)]
        refuse_to_overwrite([out], [config, *own])
        items = folder.export(place)
    else:
        assert settings.kafka is not None
        refuse_to_overwrite([out], [config])
        items = transfer.export(Connection(settings.kafka), settings.reconfiguration.acts())
    with progress("Exporting"):
        totals = write_archive(out, items)
    print(f"Exported to {out}. {totals}", file=sys.stderr)


@app.command("import")
def import_(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="From `state export`.")],
    state: State = None,
    kafka: Brokers = None,
    config: ConfigFile = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the state that is there.")] = False,
) -> None:
    """Make the state exactly what the file holds. All of it is imported, or none."""
    settings = _settings(config, kafka, state)
    with progress("Importing"):
        archive = Archive(file)
        if settings.embedded is not None:
            folder.replace(Path(settings.embedded.state), archive, force)
        else:
            assert settings.kafka is not None
            transfer.replace(Connection(settings.kafka), archive, force, settings.reconfiguration.acts())
    print(f"Imported {file}. {archive.totals}", file=sys.stderr)


def _settings(config: Path | None, kafka: str | None, state: Path | None) -> Config:
    settings = configuration(config, kafka=kafka, state=state)
    if (settings.kafka is None) == (settings.embedded is None):
        raise InputError("name one place for the state: --state DIR, --kafka HOST:PORT, or a --config that has one")
    return settings
