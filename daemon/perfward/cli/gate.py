"""`perfward gate`."""

from __future__ import annotations

import json
import sys
import time
from typing import Annotated
from urllib.parse import urlencode

import msgspec
import typer

from perfward.cli.daemon_client import DaemonClient
from perfward.cli.options import with_option_group
from perfward.errors import OperationError
from perfward.model.release import Difference
from perfward.model.times import read_duration
from perfward.releases.reasons import compared

EXIT_CODES = {"pass": 0, "fail": 3, "pending": 4}
POLL_SECONDS = 5.0


@with_option_group
def gate(
    daemon: DaemonClient,
    service: Annotated[str, typer.Argument(metavar="SERVICE")],
    release: Annotated[
        str | None,
        typer.Option(help="The release's name in the service's windows. [default: with --wait, the next release]"),
    ] = None,
    wait: Annotated[
        str, typer.Option(metavar="DURATION", help="How long to wait for a result, such as 1h.", show_default=False)
    ] = "0s",
    as_json: Annotated[bool, typer.Option("--json", help="Print for programs.")] = False,
) -> None:
    deadline, told = time.monotonic() + read_duration(wait, "--wait") / 1000, ""
    query = {"service": service}
    if release and release.strip():
        query["release"] = release
    elif deadline > time.monotonic():
        query["since"] = "now"
    while True:
        left = deadline - time.monotonic()
        try:
            (answer,) = daemon.ask(f"/api/v1/gate?{urlencode(query)}")
            if answer.get("since"):
                query["since"] = answer["since"]
            if answer["result"] != "pending" or left <= 0:
                break
            news = answer["reason"]
        except OperationError as error:  # a daemon that restarts must not end a rollout
            if left <= 0:
                raise
            news = str(error)
        if news != told:
            print(f"Waiting: {(told := news)}", file=sys.stderr)
        time.sleep(min(POLL_SECONDS, left))
    if as_json:
        print(json.dumps(answer))
    else:
        print(f"{answer['result']}: {answer['reason']}")
        for own in msgspec.convert(answer["evidence"], list[Difference]):
            print(f"  {own.result:8}{compared(own)}")
    raise typer.Exit(EXIT_CODES[answer["result"]])
