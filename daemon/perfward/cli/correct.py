"""`perfward correct`: an operator's corrections, sent the same way as the service's windows."""

from __future__ import annotations

import time
from typing import Annotated, Any

import typer

from perfward.cli.correcting import Target, send
from perfward.cli.daemon_client import Note, TokenFile, Url, operator
from perfward.cli.options import Brokers, ConfigFile
from perfward.errors import InputError
from perfward.model.times import read_duration, read_past, read_time
from perfward.model.window import Action, Correction

app = typer.Typer(no_args_is_help=True)

Service = Annotated[
    str | None, typer.Argument(metavar="[SERVICE]", help="A name, or a pattern in quotes, such as 'shop/*'.")
]
Label = Annotated[
    list[str] | None, typer.Option(metavar="NAME=VALUE", help="Only the services with this label. It may be repeated.")
]
By = Annotated[str | None, typer.Option(metavar="NAME", help="Who, for the audit trail. [default: your login]")]
_TIME = "A timestamp, `now`, or how long ago, such as 2h."
_PERIODS = {"day": "1d", "week": "7d"}


@app.command()
def accept(
    service: Service = None,
    label: Label = None,
    by: By = None,
    note: Note = "",
    config: ConfigFile = None,
    kafka: Brokers = None,
    url: Url = None,
    token_file: TokenFile = None,
) -> None:
    """Accept the present level as the new normal. The alert resolves."""
    send(Target(service, label, config, kafka, url, token_file), _correction("accept", by, note))


@app.command("false-page")
def false_page(
    service: Service = None,
    incident: Annotated[str | None, typer.Option(metavar="ID", help="[default: the service's last]")] = None,
    label: Label = None,
    by: By = None,
    note: Note = "",
    config: ConfigFile = None,
    kafka: Brokers = None,
    url: Url = None,
    token_file: TokenFile = None,
) -> None:
    """Record that an incident was none. For 30 days, its like pages only if it is larger or lasts longer."""
    send(Target(service, label, config, kafka, url, token_file), _correction("false_page", by, note, incident=incident))


@app.command()
def drop(
    since: Annotated[str, typer.Option(metavar="TIME", help=_TIME)],
    service: Service = None,
    until: Annotated[str, typer.Option(metavar="TIME", help=_TIME)] = "now",
    label: Label = None,
    by: By = None,
    note: Note = "",
    config: ConfigFile = None,
    kafka: Brokers = None,
    url: Url = None,
    token_file: TokenFile = None,
) -> None:
    """Drop the references that were learned in a range of time."""
    correction = _correction("drop", by, note, since=_time(since, "--since"), until=_time(until, "--until"))
    send(Target(service, label, config, kafka, url, token_file), correction)


@app.command()
def maintenance(
    service: Service = None,
    length: Annotated[str | None, typer.Option("--for", metavar="DURATION", help="Such as 30m or 2h.")] = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="[default: from the next window]")] = None,
    until: Annotated[str | None, typer.Option(metavar="TIMESTAMP", help="When it ends.")] = None,
    every: Annotated[
        str | None, typer.Option(metavar="PERIOD", help="Repeat it every `day`, `week`, or a duration such as 12h.")
    ] = None,
    end: Annotated[bool, typer.Option("--end", help="End all declared maintenance now.")] = False,
    new: Annotated[bool, typer.Option("--new", help="The name is no slip, though it is like another's.")] = False,
    label: Label = None,
    by: By = None,
    note: Note = "",
    config: ConfigFile = None,
    kafka: Brokers = None,
    url: Url = None,
    token_file: TokenFile = None,
) -> None:
    """Declare maintenance: its windows are neither judged nor learned from."""
    if (length is not None) + (until is not None) + end != 1:
        raise InputError("say how long: give exactly one of --for, --until and --end")
    if every is not None and end:
        raise InputError("--end ends maintenance that recurs too, so leave out --every")
    period = None if every is None else read_duration(_PERIODS.get(every, every), "--every")
    first = _time(since or ("now" if every else None), "--since")
    last = None if until is None else read_time(until, "--until")
    if length is not None:
        last = (first or _time("now", "") or 0) + read_duration(length, "--for")
    correction = _correction("maintenance", by, note, since=first, until=last, every=period, existing=not new)
    send(Target(service, label, config, kafka, url, token_file), correction)


@app.command()
def forget(
    service: Service = None,
    label: Label = None,
    yes: Annotated[bool, typer.Option("--yes", help="Needed to forget several services at once.")] = False,
    by: By = None,
    note: Note = "",
    config: ConfigFile = None,
    kafka: Brokers = None,
    url: Url = None,
    token_file: TokenFile = None,
) -> None:
    """Forget a service: its references, history and metrics. Its audit trail stays."""
    send(Target(service, label, config, kafka, url, token_file), _correction("forget", by, note), several=yes)


def _correction(kind: Action, by: str | None, note: str, **more: Any) -> Correction:
    return Correction("", kind, by=operator() if by is None else by, note=note, **more)


def _time(text: str | None, name: str) -> int | None:
    return None if text is None else read_past(text, name, 1000 * int(time.time()))
