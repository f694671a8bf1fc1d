"""The collector inside the daemon. It has a thread of its own, and nothing that goes wrong there ends the daemon."""

from __future__ import annotations

import asyncio
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from perfward.backends.sqlite.backend import EmbeddedBackend
from perfward.config.schema import Kafka
from perfward.errors import InputError
from perfward.fleet.status import DaemonStatus
from perfward.ingest.plan import Plan

if TYPE_CHECKING:
    from perfward.backends.kafka.sender import Sender

SETTLE_SECONDS = 1.0, 30.0  # at least and at most, for a worker to judge what its new partitions already hold


async def collect_beside(
    status: DaemonStatus, plan: Callable[[], Plan | None], inbox: EmbeddedBackend | None, kafka: Kafka | None
) -> None:
    """Until cancelled. A reload may add, change or remove the plan."""
    while plan() is None:  # noqa: ASYNC110
        await asyncio.sleep(1)
    from perfward.ingest.live import follow

    stop = threading.Event()
    sink = _ToKafka(status, kafka) if kafka else _ToInbox(status, inbox, asyncio.get_running_loop())
    threading.Thread(target=follow, args=(plan, sink, status, stop), name="perfward-collect", daemon=True).start()
    try:
        await asyncio.Event().wait()
    finally:
        stop.set()


class _ToDaemon:
    def __init__(self, status: DaemonStatus) -> None:
        self._status = status

    def wants(self, service: str) -> bool:
        """An excluded service would only be rejected, window after window."""
        try:
            self._status.catalog.find(service)
        except InputError as error:
            return error.code != "excluded"
        return True

    def latest(self) -> dict[str, int]:
        return {service.name: service.last for service in self._status.services() if service.last is not None}


class _ToInbox(_ToDaemon):
    def __init__(self, status: DaemonStatus, inbox: EmbeddedBackend | None, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__(status)
        assert inbox is not None
        self._inbox, self._loop = inbox, loop

    def share(self) -> object | None:
        return None if self._status.waiting_for else "all"

    def send(self, messages: Sequence[tuple[str, bytes]]) -> None:
        asyncio.run_coroutine_threadsafe(self._inbox.ingest([message for _, message in messages]), self._loop).result()


class _ToKafka(_ToDaemon):
    """Every worker collects, and sends only the windows of its own partitions. Their state says where to resume."""

    def __init__(self, status: DaemonStatus, config: Kafka) -> None:
        super().__init__(status)
        self._config = config
        self._sender: Sender | None = None
        self._held: object = None
        self._since, self._settled = 0.0, False

    def share(self) -> object | None:
        status = self._status
        held = {number: weakref.ref(fleet) for number, fleet in list(status.fleets.items())}
        if held != self._held:
            self._held, self._since, self._settled = held, time.monotonic(), False
        least, most = (time.monotonic() > self._since + seconds for seconds in SETTLE_SECONDS)
        self._settled = self._settled or most or (least and not any(status.lag.values()))
        if not held:  # a worker with no partitions is not behind, and has nothing to find
            for health in status.collecting.values():
                health.due = health.services = None
        return held if held and self._settled and not status.waiting_for else None

    def wants(self, service: str) -> bool:
        from perfward.backends.kafka.clients import owner

        return owner(service, self._connect().partitions) in self._status.fleets and super().wants(service)

    def send(self, messages: Sequence[tuple[str, bytes]]) -> None:
        sender, self._sender = self._connect(), None
        sender.send(messages)
        self._sender = sender

    def _connect(self) -> Sender:
        from perfward.backends.kafka.clients import Connection
        from perfward.backends.kafka.sender import Sender

        self._sender = self._sender or Sender(Connection(self._config))
        return self._sender
