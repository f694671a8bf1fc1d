"""Find the services that a correction is for, send it to each, and print what became of it."""

from __future__ import annotations

import difflib
import sys
import uuid
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from perfward.cli.daemon_client import ask
from perfward.cli.options import configuration
from perfward.config.schema import Config
from perfward.errors import InputError, OperationError, quoted
from perfward.fleet.selection import read_selectors, select
from perfward.model.labels import Labels, combined
from perfward.model.window import Correction
from perfward.wire import records
from perfward.wire.correction_records import write_correction
from perfward.wire.outcomes import AuditEntry, Refusal

ANSWER_SECONDS = 30.0  # on Kafka
SHOWN = 10  # names in a message
LIKE = 0.8  # difflib's ratio; a slip of one letter in five
UNKNOWN, UNANSWERED = "unknown_service", "unanswered"


class Target(NamedTuple):
    service: str | None
    labels: list[str] | None
    config: Path | None
    kafka: str | None
    url: str | None
    token_file: Path | None


class Reply(NamedTuple):
    applied: bool
    text: str
    code: str = ""


def send(target: Target, correction: Correction, several: bool = True) -> None:
    config = configuration(target.config, kafka=target.kafka)
    names = _names(target, config)
    if len(names) > 1 and not several:
        raise InputError(f"that is {len(names)} services: {_some(names)}. Add --yes if you mean them all")
    corrections = [replace(correction, service=name, id=uuid.uuid4().hex) for name in names]
    deliver = _on_kafka if _uses_kafka(target, config) else _over_http
    replies = deliver(target, config, list(map(_message, corrections)))
    if len(replies) == 1 and (code := replies[0].code) in (UNKNOWN, UNANSWERED):
        like = _like(target, config, names[0]) if code == UNKNOWN else []
        if like:
            new = " If it is a new service, add --new." if correction.existing else ""
            raise InputError(f"{replies[0].text}. Did you mean {' or '.join(map(quoted, like[:3]))}?{new}")
        if correction.existing:  # maintenance may precede a first window; the same id keeps it from applying twice
            message = _message(replace(corrections[0], existing=False))
            if code == UNKNOWN:
                print(f"Note: {quoted(names[0])} has sent no window yet.", file=sys.stderr)
                replies = deliver(target, config, [message])
            else:
                _leave_on_kafka(config, *message)
    if len(replies) == 1 and not replies[0].applied:
        raise InputError(replies[0].text)
    for name, reply in zip(names, replies, strict=True):
        print(f"{name}: {reply.text}.", file=sys.stdout if reply.applied else sys.stderr)
    if refused := sum(not reply.applied for reply in replies):
        raise InputError(f"{refused} of {len(replies)} services refused it")


def _message(correction: Correction) -> tuple[str, bytes]:
    """With its service. It refuses what the daemon would."""
    message = write_correction(correction)
    return records.parse(message).service, message


def _uses_kafka(target: Target, config: Config) -> bool:
    return config.kafka is not None and target.url is None


def _names(target: Target, config: Config) -> list[str]:
    pattern, selectors = (target.service or "").strip(), read_selectors(target.labels or ())
    if not (pattern or selectors):
        raise InputError("name a service, give a pattern in quotes, such as 'shop/*', or select with --label")
    if not selectors and not any(mark in pattern for mark in "*?["):
        return [pattern]
    services = _services(target, config)
    if not (names := select(services, pattern or "*", selectors)):
        asked = " with ".join(
            filter(None, (pattern and quoted(pattern), " and ".join(map(quoted, target.labels or ()))))
        )
        raise InputError(f"none of the {len(services)} services matches {asked}; nothing was changed")
    return names


def _services(target: Target, config: Config) -> dict[str, Labels]:
    if config.kafka is None or not _uses_kafka(target, config):
        listed = ask(config.web, target.url, "/api/v1/services", None, target.token_file)
        return {own["service"]: own["labels"] for own in listed}
    from perfward.backends.kafka import sender
    from perfward.backends.kafka.clients import Connection
    from perfward.fleet.catalog import Catalog

    routing = Catalog(routing=tuple(config.routing))
    return {
        name: combined(own, routing.labels(name)) for name, own in sender.services(Connection(config.kafka)).items()
    }


def _like(target: Target, config: Config, typed: str) -> list[str]:
    """The services that an unknown name may be a slip for."""
    try:
        names = _services(target, config)
    except (InputError, OperationError):
        return []
    return [name for name in names if name.endswith(f"/{typed}")] or difflib.get_close_matches(typed, names, 1, LIKE)


def _over_http(target: Target, config: Config, messages: list[tuple[str, bytes]]) -> list[Reply]:
    body = b"\n".join(message for _, message in messages)
    try:
        (answer,) = ask(config.web, target.url, "/api/v1/windows", body, target.token_file)
    except InputError as error:  # all were refused
        return [Reply(False, str(error), error.code)]
    replies = {entry["service"]: Reply(True, entry["result"]) for entry in answer["corrections"]}
    replies |= {error["service"]: Reply(False, error["reason"]) for error in answer["errors"]}
    return [replies.get(name, Reply(False, "refused; /api/v1/rejected says why")) for name, _ in messages]


def _on_kafka(_: Target, config: Config, messages: list[tuple[str, bytes]]) -> list[Reply]:
    from perfward.backends.kafka import sender
    from perfward.backends.kafka.clients import Connection

    assert config.kafka is not None
    topics, replies = config.kafka.topics, []
    for result in sender.apply(Connection(config.kafka), messages, ANSWER_SECONDS):
        if isinstance(result, AuditEntry):
            replies.append(Reply(True, result.result))
        elif isinstance(result, Refusal):
            replies.append(Reply(False, result.reason, result.reason_code))
        else:
            later = f"The result will be on the service's page, or in {topics.rejected}"
            replies.append(
                Reply(True, f"sent to {topics.windows}, but no worker's answer was seen. {later}", UNANSWERED)
            )
    return replies


def _leave_on_kafka(config: Config, service: str, message: bytes) -> None:
    from perfward.backends.kafka import sender
    from perfward.backends.kafka.clients import Connection

    assert config.kafka is not None
    sender.send(Connection(config.kafka), service, message)


def _some(names: list[str]) -> str:
    return ", ".join(names[:SHOWN]) + (f" and {len(names) - SHOWN} more" if len(names) > SHOWN else "")
