"""The input topic as a place for a collector to send to. Its newest records say where the collector left off."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import suppress

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from perfward.backends.kafka.clients import Connection
from perfward.backends.kafka.sender import Sender
from perfward.backends.kafka.topics import TIMEOUT
from perfward.errors import InputError, OperationError
from perfward.model.times import read_time
from perfward.wire import records

TAIL = 50_000  # records of each partition


class TopicSink:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._topic = connection, connection.config.topics.windows
        self._sender: Sender | None = None
        self._next: dict[int, int] = {}  # the offsets up to which `_latest` is known
        self._latest: dict[str, int] = {}

    def share(self) -> object | None:
        return "all"

    def wants(self, service: str) -> bool:
        return True

    def send(self, messages: Sequence[tuple[str, bytes]]) -> None:
        sender, self._sender = self._sender or Sender(self._connection), None
        sender.send(messages)
        self._sender = sender

    def latest(self) -> dict[str, int]:
        """It is read before every send, so a second collector sends only what the first has not."""
        self._sender = self._sender or Sender(self._connection)
        reader = Consumer(self._connection.reader(auto_offset_reset="earliest", log_level=0))
        try:
            self._read(reader, self._sender.partitions)
        except KafkaException as error:
            raise OperationError(
                f"{self._topic} cannot be read ({error.args[0].str()}); run `perfward doctor`"
            ) from None
        finally:
            reader.close()
        return self._latest

    def _read(self, reader: Consumer, partitions: int) -> None:
        ends, places = {}, []
        for number in range(partitions):
            low, high = reader.get_watermark_offsets(TopicPartition(self._topic, number), TIMEOUT)
            if (first := max(low, high - TAIL, self._next.get(number, 0))) < high:
                ends[number] = high
                places.append(TopicPartition(self._topic, number, first))
        reader.assign(places)
        now, deadline = time.time_ns() // 1_000_000, time.monotonic() + 6 * TIMEOUT
        while ends:
            if time.monotonic() > deadline:
                raise KafkaException(KafkaError(KafkaError._TIMED_OUT))
            for message in reader.consume(10_000, 0.05):
                number, offset, error = message.partition() or 0, message.offset() or 0, message.error()
                if error is None:
                    self._note(message.value() or b"", now)
                elif error.code() != KafkaError._PARTITION_EOF:
                    raise KafkaException(error)
                self._next[number] = offset + (error is None)
                if error is not None or offset + 1 >= ends.get(number, 0):
                    ends.pop(number, None)

    def _note(self, message: bytes, now: int) -> None:
        with suppress(InputError):
            record = records.parse(message)
            if isinstance(record, records.WindowRecord) and (start := read_time(record.start, "start")) <= now:
                self._latest[record.service] = max(start, self._latest.get(record.service, 0))
