"""`perfward correct`: an operator's corrections, sent the same way as the service's windows."""

from __future__ import annotations

import time
from typing import Annotated

import typer

from perfward.cli.correcting import Target, send
from perfward.cli.options import with_option_group
from perfward.errors import InputError
from perfward.model.times import read_duration, read_past, read_time

app = typer.Typer(no_args_is_help=True)

_TIME = "A timestamp, `now`, or how long ago, such as 2h."
_PERIODS = {"day": "1d", "week": "7d"}


@app.command()
@with_option_group
def accept(target: Target) -> None:
    """Accept the present level as the new normal. The alert resolves."""
    send(target, "accept")


@app.command("false-page")
@with_option_group
def false_page(
    target: Target,
    incident: Annotated[str | None, typer.Option(metavar="ID", help="[default: the service's last]")] = None,
) -> None:
    """Mark an incident as a false page. For 30 days, a similar one pages only if it is over 50% larger or longer."""
    send(target, "false_page", incident=incident)


@app.command()
@with_option_group
def drop(
    target: Target,
    since: Annotated[str, typer.Option(metavar="TIME", help=_TIME)],
    until: Annotated[str, typer.Option(metavar="TIME", help=_TIME)] = "now",
) -> None:
    """Drop the references that were learned in a range of time."""
    send(target, "drop", since=_time(since, "--since"), until=_time(until, "--until"))


@app.command()
@with_option_group
def maintenance(
    target: Target,
    length: Annotated[str | None, typer.Option("--for", metavar="DURATION", help="Such as 30m or 2h.")] = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="[default: from the next window]")] = None,
    until: Annotated[str | None, typer.Option(metavar="TIMESTAMP", help="When it ends.")] = None,
    every: Annotated[
        str | None, typer.Option(metavar="PERIOD", help="Repeat it every `day`, `week`, or a duration such as 12h.")
    ] = None,
    end: Annotated[bool, typer.Option("--end", help="End all declared maintenance now.")] = False,
    new: Annotated[
        bool, typer.Option("--new", help="The service is new, and its name is not a typo of a known one.")
    ] = False,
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
    send(target, "maintenance", since=first, until=last, every=period, existing=not new)


@app.command()
@with_option_group
def forget(
    target: Target,
    yes: Annotated[bool, typer.Option("--yes", help="Needed to forget several services at once.")] = False,
) -> None:
    """Forget a service: its references, history and metrics. Its audit trail stays."""
    send(target, "forget", several=yes)


def _time(text: str | None, name: str) -> int | None:
    return None if text is None else read_past(text, name, 1000 * int(time.time()))
