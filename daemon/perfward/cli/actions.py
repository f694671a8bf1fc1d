"""`perfward actions`: the trail of reconfiguration, approvals and the kill switch. On Kafka, ask any worker."""

from __future__ import annotations

import json
import uuid
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlencode

import typer

from perfward.cli.daemon_client import Note, TokenFile, Url, ask, operator
from perfward.cli.options import ConfigFile, configuration
from perfward.model.times import timestamp
from perfward.service.advice.throughput import worded

app = typer.Typer(no_args_is_help=True)

PATH = "/api/v1/actions"
ActionId = Annotated[str, typer.Argument(metavar="ACTION", help="The id that `actions list` shows.")]


@app.command("list")
def list_(
    service: Annotated[str | None, typer.Argument(metavar="[SERVICE]")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print every field, as JSON.")] = False,
    config: ConfigFile = None,
    url: Url = None,
    token_file: TokenFile = None,
) -> None:
    """Print the audit trail, oldest first."""
    path = f"{PATH}?{urlencode({'service': service})}" if service else PATH
    events = ask(configuration(config).web, url, path, token_file=token_file)
    print(json.dumps(events) if as_json else "\n".join(map(_line, events)) or "No action has been proposed or taken.")


@app.command()
def approve(
    action: ActionId, note: Note = "", config: ConfigFile = None, url: Url = None, token_file: TokenFile = None
) -> None:
    """Approve a proposal. It starts as soon as the guards allow."""
    _send("approve", action, note, config, url, token_file)


@app.command()
def reject(
    action: ActionId, note: Note = "", config: ConfigFile = None, url: Url = None, token_file: TokenFile = None
) -> None:
    """Reject a proposal. That change is not proposed again."""
    _send("reject", action, note, config, url, token_file)


@app.command()
def stop(note: Note = "", config: ConfigFile = None, url: Url = None, token_file: TokenFile = None) -> None:
    """The kill switch: start no playbook or webhook for any service, not even a rollback."""
    _send("stop", "", note, config, url, token_file)


@app.command()
def resume(note: Note = "", config: ConfigFile = None, url: Url = None, token_file: TokenFile = None) -> None:
    """Turn the kill switch off."""
    _send("resume", "", note, config, url, token_file)


@app.command()
def clear(
    service: Annotated[str, typer.Argument(metavar="SERVICE")],
    note: Note = "",
    config: ConfigFile = None,
    url: Url = None,
    token_file: TokenFile = None,
) -> None:
    """Let a service be reconfigured again after a failure, also with changes that were undone or rejected."""
    _send("clear", service, note, config, url, token_file)


def _send(kind: str, subject: str, note: str, config: Path | None, url: str | None, token_file: Path | None) -> None:
    command = {"kind": kind, "id": uuid.uuid4().hex, "subject": subject, "by": operator(), "note": note}
    print(_line(ask(configuration(config).web, url, PATH, json.dumps(command).encode(), token_file)[0]))


def _line(event: dict[str, Any]) -> str:
    change = f"{worded(event['change'])}, through {event['target']}." if "change" in event else ""
    details = change, event.get("detail", ""), f"By {event['by']}." if "by" in event else ""
    time, step = timestamp(event["time"] // 1000 * 1000), event["step"].replace("_", " ")
    line = f"{time}  {event.get('service', '-')}  {event.get('action', '-'):10}  {step:12}  "
    return "".join(c if c.isprintable() else "?" for c in line + " ".join(filter(None, details))).rstrip()
