"""Find the services that a correction is for, send it to each, and print what became of it."""

from __future__ import annotations

import difflib
import sys
import uuid
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, NamedTuple

import typer
from msgspec.structs import replace

from perfward.cli.daemon_client import DaemonClient, Note, operator
from perfward.cli.options import Brokers, configuration, some
from perfward.config.schema import Config, Kafka
from perfward.errors import InputError, OperationError, quoted
from perfward.fleet.selection import read_selectors, select
from perfward.model.labels import Labels, combined
from perfward.model.window import Action, Correction
from perfward.wire import records
from perfward.wire.correction_records import write_correction
from perfward.wire.outcomes import AuditEntry, Refusal

ANSWER_SECONDS = 30.0  # on Kafka
SHOWN = 10  # names in a message
TYPO_RATIO = 0.8  # difflib's; one wrong letter in five
UNKNOWN, UNANSWERED = "unknown_service", "unanswered"

Service = Annotated[
    str | None, typer.Argument(metavar="[SERVICE]", help="A name, or a pattern in quotes, such as 'shop/*'.")
]
Label = Annotated[
    list[str] | None, typer.Option(metavar="NAME=VALUE", help="Only the services with this label. It may be repeated.")
]
By = Annotated[str | None, typer.Option(metavar="NAME", help="Who, for the audit trail. [default: your login]")]


@dataclass
class Target(DaemonClient):
    """The options of every correction."""

    service: Service = None
    label: Label = None
    by: By = None
    note: Note = ""
    kafka: Brokers = None

    @cached_property
    def settings(self) -> Config:
        return configuration(self.config, kafka=self.kafka)

    @property
    def cluster(self) -> Kafka | None:
        """Null if corrections go over HTTP."""
        return self.settings.kafka if self.url is None else None


class Reply(NamedTuple):
    applied: bool
    text: str
    code: str = ""


def send(target: Target, kind: Action, several: bool = True, **fields: Any) -> None:
    correction = Correction("", kind, by=operator() if target.by is None else target.by, note=target.note, **fields)
    names = _names(target)
    if len(names) > 1 and not several:
        raise InputError(f"that is {len(names)} services: {some(names, SHOWN)}. Add --yes if you mean them all")
    corrections = [replace(correction, service=name, id=uuid.uuid4().hex) for name in names]
    replies = _deliver(target, corrections)
    if len(replies) == 1 and (code := replies[0].code) in (UNKNOWN, UNANSWERED):
        if code == UNKNOWN and (similar := _similar_names(target, names[0])):
            new = " If it is a new service, add --new." if correction.existing else ""
            raise InputError(f"{replies[0].text}. Did you mean {' or '.join(map(quoted, similar[:3]))}?{new}")
        if correction.existing:  # maintenance may precede a first window; the same id keeps it from applying twice
            if code == UNKNOWN:
                print(f"Note: {quoted(names[0])} has sent no window yet.", file=sys.stderr)
            replies = _deliver(target, [replace(corrections[0], existing=False)], wait=code == UNKNOWN)
    if len(replies) == 1 and not replies[0].applied:
        raise InputError(replies[0].text)
    for name, reply in zip(names, replies, strict=True):
        print(f"{name}: {reply.text}.", file=sys.stdout if reply.applied else sys.stderr)
    if refused := sum(not reply.applied for reply in replies):
        raise InputError(f"{refused} of {len(replies)} services refused it")


def _names(target: Target) -> list[str]:
    pattern, labels = (target.service or "").strip(), target.label or ()
    selectors = read_selectors(labels)
    if not (pattern or selectors):
        raise InputError("name a service, give a pattern in quotes, such as 'shop/*', or select with --label")
    if not selectors and not any(mark in pattern for mark in "*?["):
        return [pattern]
    services = _services(target)
    if not (names := select(services, pattern or "*", selectors)):
        asked = " with ".join(filter(None, (pattern and quoted(pattern), " and ".join(map(quoted, labels)))))
        raise InputError(f"none of the {len(services)} services matches {asked}; nothing was changed")
    return names


def _services(target: Target) -> dict[str, Labels]:
    if target.cluster is None:
        return {own["service"]: own["labels"] for own in target.ask("/api/v1/services")}
    from perfward.backends.kafka import sender  # Kafka's clients are slow to import
    from perfward.backends.kafka.clients import Connection
    from perfward.fleet.catalog import Catalog

    routing, stored = Catalog(routing=target.settings.routing), sender.services(Connection(target.cluster))
    return {name: combined(own, routing.labels(name)) for name, own in stored.items()}


def _similar_names(target: Target, typed: str) -> list[str]:
    """The services that an unknown name may be a typo of."""
    try:
        names = _services(target)
    except (InputError, OperationError):
        return []
    return [n for n in names if n.endswith(f"/{typed}")] or difflib.get_close_matches(typed, names, 1, TYPO_RATIO)


def _deliver(target: Target, corrections: list[Correction], wait: bool = True) -> list[Reply]:
    """Parsing each message refuses what the daemon would. Over HTTP there is always an answer to wait for."""
    messages = [(records.parse(message).service, message) for message in map(write_correction, corrections)]
    return _on_kafka(target.cluster, messages, wait) if target.cluster else _over_http(target, messages)


def _over_http(target: Target, messages: list[tuple[str, bytes]]) -> list[Reply]:
    try:
        (answer,) = target.ask("/api/v1/windows", b"\n".join(message for _, message in messages))
    except InputError as error:  # all were refused
        return [Reply(False, str(error), error.code)]
    replies = {entry["service"]: Reply(True, entry["result"]) for entry in answer["corrections"]}
    replies |= {error["service"]: Reply(False, error["reason"]) for error in answer["errors"]}
    return [replies.get(name, Reply(False, "refused; /api/v1/rejected says why")) for name, _ in messages]


def _on_kafka(cluster: Kafka, messages: list[tuple[str, bytes]], wait: bool) -> list[Reply]:
    from perfward.backends.kafka import sender
    from perfward.backends.kafka.clients import Connection

    topics, replies = cluster.topics, []
    for result in sender.apply(Connection(cluster), messages, ANSWER_SECONDS if wait else 0):
        if isinstance(result, AuditEntry):
            replies.append(Reply(True, result.result))
        elif isinstance(result, Refusal):
            replies.append(Reply(False, result.reason, result.reason_code))
        else:
            unseen = f"sent to {topics.windows}, but no worker's answer was seen"
            later = f"The result will be on the service's page, or in {topics.rejected}"
            replies.append(Reply(True, f"{unseen}. {later}", UNANSWERED))
    return replies
