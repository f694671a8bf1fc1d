"""`perfward actions`: the trail of reconfiguration, approvals and the kill switch. On Kafka, ask any worker."""

from __future__ import annotations

import json
import uuid
from typing import Annotated, Any
from urllib.parse import urlencode

import typer

from perfward.cli.daemon_client import DaemonClient, Note, operator
from perfward.cli.options import with_option_group
from perfward.model.times import timestamp
from perfward.service.advice.throughput import worded

app = typer.Typer(no_args_is_help=True)

PATH = "/api/v1/actions"
ActionId = Annotated[str, typer.Argument(metavar="ACTION", help="The id that `actions list` shows.")]


@app.command("list")
@with_option_group
def list_(
    daemon: DaemonClient,
    service: Annotated[str | None, typer.Argument(metavar="[SERVICE]")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print every field, as JSON.")] = False,
) -> None:
    """Print the audit trail, oldest first."""
    events = daemon.ask(f"{PATH}?{urlencode({'service': service})}" if service else PATH)
    print(json.dumps(events) if as_json else "\n".join(map(_line, events)) or "No action has been proposed or taken.")


@app.command()
@with_option_group
def approve(daemon: DaemonClient, action: ActionId, note: Note = "") -> None:
    """Approve a proposal. It starts as soon as the guards allow."""
    _send(daemon, "approve", action, note)


@app.command()
@with_option_group
def reject(daemon: DaemonClient, action: ActionId, note: Note = "") -> None:
    """Reject a proposal. That change is not proposed again."""
    _send(daemon, "reject", action, note)


@app.command()
@with_option_group
def stop(daemon: DaemonClient, note: Note = "") -> None:
    """The kill switch: start no playbook or webhook for any service, not even a rollback."""
    _send(daemon, "stop", "", note)


@app.command()
@with_option_group
def resume(daemon: DaemonClient, note: Note = "") -> None:
    """Turn the kill switch off."""
    _send(daemon, "resume", "", note)


@app.command()
@with_option_group
def clear(daemon: DaemonClient, service: Annotated[str, typer.Argument(metavar="SERVICE")], note: Note = "") -> None:
    """Let a service be reconfigured again after a failure. Changes that were undone or rejected may be tried again."""
    _send(daemon, "clear", service, note)


def _send(daemon: DaemonClient, kind: str, subject: str, note: str) -> None:
    command = {"kind": kind, "id": uuid.uuid4().hex, "subject": subject, "by": operator(), "note": note}
    print(_line(daemon.ask(PATH, json.dumps(command).encode())[0]))


def _line(event: dict[str, Any]) -> str:
    change = f"{worded(event['change'])}, through {event['target']}." if "change" in event else ""
    details = change, event.get("detail", ""), f"By {event['by']}." if "by" in event else ""
    time, step = timestamp(event["time"] // 1000 * 1000), event["step"].replace("_", " ")
    line = f"{time}  {event.get('service', '-')}  {event.get('action', '-'):10}  {step:12}  "
    return "".join(c if c.isprintable() else "?" for c in line + " ".join(filter(None, details))).rstrip()
