"""`perfward correct`: an operator's corrections, sent the same way as the service's windows."""

from __future__ import annotations

import getpass
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from perfward.cli.options import Brokers, ConfigFile, configuration
from perfward.errors import InputError, OperationError

if TYPE_CHECKING:
    from perfward.detection.window import Action
    from perfward.formats.config import Web

app = typer.Typer(no_args_is_help=True, help="Correct what a running daemon believes about a service.")

Service = Annotated[str, typer.Argument(metavar="SERVICE")]
Url = Annotated[str | None, typer.Option("--url", help="A daemon with no broker. [default: http://127.0.0.1:9464]")]
TokenFile = Annotated[Path | None, typer.Option(metavar="FILE", help="Holds the daemon's token.")]
Note = Annotated[str, typer.Option(help="Why, for the audit trail.")]
_TIME = "A timestamp, or `now`."


@dataclass(frozen=True)
class Target:
    config: Path | None
    kafka: str | None
    url: str | None
    token_file: Path | None


@app.command()
def accept(
    service: Service,
    note: Note = "",
    config: ConfigFile = None,
    kafka: Brokers = None,
    url: Url = None,
    token_file: TokenFile = None,
) -> None:
    """Accept the present level as the new normal. The alert resolves."""
    _send(Target(config, kafka, url, token_file), service, "accept", note)


@app.command()
def drop(
    service: Service,
    since: Annotated[str, typer.Option(metavar="TIME", help=_TIME)],
    until: Annotated[str, typer.Option(metavar="TIME", help=_TIME)] = "now",
    note: Note = "",
    config: ConfigFile = None,
    kafka: Brokers = None,
    url: Url = None,
    token_file: TokenFile = None,
) -> None:
    """Drop the references that were learned in a range of time."""
    _send(
        Target(config, kafka, url, token_file), service, "drop", note, _time(since, "--since"), _time(until, "--until")
    )


@app.command()
def maintenance(
    service: Service,
    length: Annotated[str | None, typer.Option("--for", metavar="DURATION", help="Such as 30m or 2h.")] = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="[default: from the next window]")] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help=_TIME)] = None,
    end: Annotated[bool, typer.Option("--end", help="End all declared maintenance now.")] = False,
    note: Note = "",
    config: ConfigFile = None,
    kafka: Brokers = None,
    url: Url = None,
    token_file: TokenFile = None,
) -> None:
    """Declare maintenance: its windows are neither judged nor learned from."""
    from perfward.formats.times import read_duration

    if (length is not None) + (until is not None) + end != 1:
        raise InputError("say how long: give exactly one of --for, --until and --end")
    first, last = _time(since, "--since"), _time(until, "--until")
    if length is not None:
        last = (first or _time("now", "") or 0) + read_duration(length, "--for")
    _send(Target(config, kafka, url, token_file), service, "maintenance", note, first, last)


@app.command()
def forget(
    service: Service,
    note: Note = "",
    config: ConfigFile = None,
    kafka: Brokers = None,
    url: Url = None,
    token_file: TokenFile = None,
) -> None:
    """Forget a service: its references, history and metrics. Its audit trail stays."""
    _send(Target(config, kafka, url, token_file), service, "forget", note)


def _time(text: str | None, name: str) -> int | None:
    from perfward.formats.times import read_time

    return None if text is None else 1000 * int(time.time()) if text == "now" else read_time(text, name)


def _send(
    target: Target, service: str, kind: Action, note: str, since: int | None = None, until: int | None = None
) -> None:
    from perfward.detection.window import Correction
    from perfward.formats import records

    user = ""
    with suppress(KeyError, OSError):
        user = getpass.getuser()
    message = records.write_correction(Correction(service, kind, since, until, uuid.uuid4().hex, user, note))
    service = records.read_correction(records.parse(message)).service  # refuse here what the daemon would refuse
    config = configuration(target.config, kafka=target.kafka)
    if config.kafka is None or target.url is not None:
        print(f"{service}: {_post(target, config.web, message)}.")
        return
    from perfward.connectors.kafka.clients import Connection
    from perfward.connectors.kafka.sender import send

    send(Connection(config.kafka), service, message)
    topics = config.kafka.topics
    print(f"{service}: sent to {topics.windows}. The result will be on the service's page, or in {topics.rejected}.")


def _post(target: Target, web: Web, message: bytes) -> str:
    import ssl

    import httpx

    from perfward.formats.config import host_and_port
    from perfward.formats.config_file import read_secret

    host, port = host_and_port(web.listen_address)
    host = "localhost" if host in ("", "0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    url = target.url or f"http{'s' if web.cert_file else ''}://{host}:{port}"
    url = url if "://" in url else f"http://{url}"
    token_file = target.token_file or web.token_file
    headers = {b"Authorization": b"Bearer " + read_secret(str(token_file)).strip().encode()} if token_file else {}
    trust = ssl.create_default_context()
    if web.cert_file:
        trust.load_verify_locations(web.cert_file)
        trust.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    shown = url.rpartition("@")[2]
    try:
        response = httpx.post(
            f"{url.rstrip('/')}/api/v1/windows", content=message, headers=headers, verify=trust, timeout=60
        )
        answer = response.json()
        if response.is_success:
            return str(answer["corrections"][0]["result"])
        if response.status_code == 422:
            raise InputError(answer["errors"][0]["reason"])
        raise OperationError(answer["error"])
    except httpx.LocalProtocolError:
        raise InputError("must hold the token alone, on one line").at(token_file) from None
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise OperationError(f"no daemon answers at {shown} ({error}); pass --url, --kafka or --config") from None
    except (ValueError, LookupError, TypeError):
        raise OperationError(f"what answers at {shown} is not perfward; check --url") from None
