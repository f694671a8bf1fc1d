"""The trail of reconfiguration on Kafka: one compacted partition, which every worker follows.

Events and commands have keys of their own, so compaction keeps them all; of reports it keeps each
service's last. The worker that holds input partition 0 leads. Like a partition's owner, it first fences
its predecessor, and then reads up to a marker of its own.
"""

from __future__ import annotations

import logging
import secrets
from collections.abc import Callable
from contextlib import suppress

import msgspec
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, Producer, TopicPartition

from perfward.backends.kafka.clients import Connection
from perfward.backends.kafka.errors import DENIED, denied
from perfward.backends.kafka.topics import TIMEOUT, Cluster
from perfward.errors import OperationError
from perfward.fleet.ledger import REPLACED, Command, Event, Message, read_event
from perfward.service.advice.report import ServiceReport

log = logging.getLogger(__name__)

EVENT, COMMAND, REPORT, MARKER = "event", "command", "seen", "leader"
IMPORTED = "imported"  # nothing before such a record counts
BATCH = 5000


class KafkaTrail:
    def __init__(self, connection: Connection, chosen: Callable[[], bool]) -> None:
        """`chosen` says whether this worker should lead."""
        Cluster(connection).prepare_actions()
        self._connection, self._chosen = connection, chosen
        self._topic, self._timeout = connection.config.topics.actions, connection.config.write_timeout_seconds
        self._reader = Consumer(connection.reader(auto_offset_reset="earliest"))
        self._reader.assign([TopicPartition(self._topic, 0, OFFSET_BEGINNING)])
        self._sender = Producer(
            connection.settings(message_timeout_ms=int(1000 * TIMEOUT), max_in_flight=1, log_level=0)
        )
        self._writer: Producer | None = None
        self._marker, self._caught_up = b"", False
        self._unreadable: OperationError | None = None
        self._history: list[Message] | None = []  # until the topic has been read to its end

    def receive(self, seconds: float) -> list[Message]:
        messages, ended = self._history or [], False
        for record in self._reader.consume(BATCH, seconds):
            if (error := record.error()) is not None:
                if error.code() in DENIED:
                    self._unreadable = denied(self._connection.config, f"Read on the topic {self._topic}")
                ended |= error.code() == KafkaError._PARTITION_EOF
                continue
            if record.value() is None:
                continue
            kind, value = (record.key() or b"").partition(b" ")[0].decode(errors="replace"), record.value() or b""
            try:
                if kind == MARKER:
                    if self._caught_up:  # a worker that had lost partition 0 took over before it knew
                        self._writer = None
                    self._caught_up = value == self._marker
                elif kind == IMPORTED:
                    messages.clear()
                    self._unreadable = OperationError(REPLACED) if self._history is None else None
                elif self._unreadable is not None:
                    continue
                elif kind == EVENT:
                    messages.append(read_event(value, self._topic))
                elif kind == COMMAND:
                    messages.append(msgspec.json.decode(value, type=Command))
                elif kind == REPORT:
                    messages.append(msgspec.json.decode(value, type=ServiceReport))
            except msgspec.DecodeError:
                log.warning("passed over a record", extra={"topic": self._topic, "offset": record.offset()})
            except OperationError as problem:  # with a part of the trail unknown, nothing may be decided
                self._unreadable = problem
        if self._history is not None and not ended:
            self._history = messages
            return []
        self._history = None
        return messages

    def leads(self) -> bool:
        if self._unreadable is not None:
            raise OperationError(str(self._unreadable))
        if not self._chosen():
            self._writer = None
            return False
        if self._writer is None:
            self._writer = Producer(self._connection.writer("actions", log_level=0))
            self._marker, self._caught_up = secrets.token_hex(8).encode(), False
            self._write(f"{MARKER} {self._marker.decode()}", self._marker, claim=True)
        return self._caught_up and self._history is None

    def append(self, event: Event) -> None:
        self._write(f"{EVENT} {event.number}", msgspec.json.encode(event))

    def submit(self, message: Command | ServiceReport) -> None:
        value = msgspec.json.encode(message)
        if isinstance(message, ServiceReport):  # judging does not wait for it, and the next window brings another
            with suppress(BufferError, KafkaException):
                self._sender.produce(self._topic, value, f"{REPORT} {message.service}", 0)
                self._sender.poll(0)
            return
        errors: list[KafkaError | None] = []
        try:
            self._sender.produce(self._topic, value, f"{COMMAND} {message.id}", 0, lambda e, _: errors.append(e))
        except KafkaException as exception:
            errors.append(exception.args[0])
        while not errors:
            self._sender.poll(0.05)
        if errors[0] is not None:
            raise self._failure(errors[0])

    def close(self) -> None:
        self._writer = None
        with suppress(KafkaException):
            self._reader.close()

    def _write(self, key: str, value: bytes, claim: bool = False) -> None:
        assert self._writer is not None
        try:
            if claim:
                self._writer.init_transactions(self._timeout)
            self._writer.begin_transaction()
            self._writer.produce(self._topic, value, key, 0)
            self._writer.commit_transaction(self._timeout)
        except KafkaException as exception:
            self._writer = None  # whether it was stored is learned by claiming and reading again
            raise self._failure(exception.args[0]) from None

    def _failure(self, error: KafkaError) -> OperationError:
        if error.code() in DENIED:
            return denied(self._connection.config, f"Write on the topic {self._topic}")
        return OperationError(f"{self._topic} did not confirm a record ({error.str()}); run `perfward doctor`")
