"""Accept connections, but no more than the process has files for, and end those that have stalled.

aiohttp has no cap on connections and no deadline for a body, and asyncio logs a traceback whenever it cannot accept.
"""

from __future__ import annotations

import asyncio
import logging
import resource
import socket
import ssl
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from aiohttp import web

log = logging.getLogger(__name__)

MAX_CONNECTIONS = 1024  # and at most a quarter of the limit on open files
TICK_SECONDS = 0.25
STALL_TICKS = 48  # with no whole request head, or with no further byte of a body
BODY_TICKS = 1200  # for a whole body, however steadily it comes
BYTES_PER_TICK = 2**14  # the slowest that an answer may be read
LOG_TICKS = 240


@dataclass(slots=True)
class _Connection:
    progressed: int  # all times are ticks, which stand still while the process does
    began: int = 0  # the present request
    request: web.Request | None = None
    transport: asyncio.Transport | None = None
    received: int = 0  # bytes of its body
    sending: int = 0  # the time that its answer may take to leave

    def is_being_answered(self) -> bool:
        return self.request is not None and self.request.content.is_eof()


class Listener:
    def __init__(self) -> None:
        files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self._limit = MAX_CONNECTIONS if files == resource.RLIM_INFINITY else max(min(files // 4, MAX_CONNECTIONS), 1)
        self._open: dict[socket.socket, _Connection] = {}
        self._by_file: dict[int, _Connection] = {}
        self._sockets: list[socket.socket] = []
        self._tasks: set[asyncio.Task[None]] = set()
        self._now = self._ended = 0

    @web.middleware
    async def middleware(
        self, request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
    ) -> web.StreamResponse:
        own = request.transport and request.transport.get_extra_info("socket")
        if not own or (connection := self._by_file.get(own.fileno())) is None:
            return await handler(request)
        connection.request, connection.transport, connection.began = request, request.transport, self._now
        connection.progressed, connection.sending = self._now, 0
        try:
            response = await handler(request)
            connection.sending = (response.content_length or 0) // BYTES_PER_TICK
            return response
        except ConnectionError:  # the body never came; aiohttp would log a traceback
            return web.Response(status=408)
        finally:
            connection.request, connection.progressed = None, self._now

    async def start(self, server: web.Server, host: str, port: int, tls: ssl.SSLContext | None) -> int:
        """The port. An empty `host` is every interface."""
        loop = asyncio.get_running_loop()
        bound = await loop.create_server(asyncio.Protocol, host or None, port, start_serving=False)
        self._sockets = [own.dup() for own in bound.sockets]
        bound.close()
        for listening in self._sockets:
            listening.setblocking(False)
            listening.listen(MAX_CONNECTIONS)
            self._spawn(self._accept(listening, server, tls))
        self._spawn(self._end_stalled())
        return int(self._sockets[0].getsockname()[1])

    async def close(self) -> None:
        """Requests that have arrived whole are left to be answered."""
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        for listening in self._sockets:
            listening.close()
        for own, connection in list(self._open.items()):
            if connection.request is not None and not connection.is_being_answered():
                self._end(own)

    def _spawn(self, work: Awaitable[None]) -> None:
        self._tasks.add(task := asyncio.ensure_future(work))
        task.add_done_callback(self._tasks.discard)

    async def _accept(self, listening: socket.socket, server: web.Server, tls: ssl.SSLContext | None) -> None:
        loop = asyncio.get_running_loop()

        async def serve(own: socket.socket) -> None:
            with suppress(OSError):  # a failed TLS handshake
                await loop.connect_accepted_socket(server, own, ssl=tls)

        while True:
            try:
                own, _ = await loop.sock_accept(listening)
            except OSError:  # the process has no file left, or the client has gone
                await asyncio.sleep(TICK_SECONDS)
                continue
            while not self._make_room():  # noqa: ASYNC110
                await asyncio.sleep(TICK_SECONDS / 5)
            self._open[own] = self._by_file[own.fileno()] = _Connection(self._now)
            self._spawn(serve(own))
            await asyncio.sleep(0)

    def _make_room(self) -> bool:
        """At the expense of the connection that has kept the daemon waiting longest."""
        if len(self._open) >= self._limit:
            self._open = {own: connection for own, connection in self._open.items() if own.fileno() >= 0}
        if len(self._open) < self._limit:
            return True
        waiting = [own for own, c in self._open.items() if not c.is_being_answered() and self._now - c.progressed > 1]
        if waiting:
            self._end(min(waiting, key=lambda own: self._open[own].progressed))
        return bool(waiting)

    async def _end_stalled(self) -> None:
        while True:
            await asyncio.sleep(TICK_SECONDS)
            self._now += 1
            for own, connection in list(self._open.items()):
                if own.fileno() < 0:
                    del self._open[own]
                elif self._has_stalled(connection):
                    self._end(own)
            self._by_file = {own.fileno(): connection for own, connection in self._open.items()}
            if self._ended and self._now % LOG_TICKS == 0:
                log.warning("ended connections that sent no whole request", extra={"count": self._ended})
                self._ended = 0

    def _has_stalled(self, connection: _Connection) -> bool:
        request = connection.request
        if request is not None and (request.content.is_eof() or request.content.total_bytes != connection.received):
            connection.received, connection.progressed = request.content.total_bytes, self._now
        slow = request is not None and not request.content.is_eof() and self._now - connection.began > BODY_TICKS
        return slow or self._now - connection.progressed > STALL_TICKS + connection.sending

    def _end(self, own: socket.socket) -> None:
        """Whoever has the socket by now sees it end, and closes it."""
        connection = self._open.pop(own)
        self._ended += connection.transport is None or connection.request is not None  # not one that was merely idle
        with suppress(OSError):
            own.shutdown(socket.SHUT_RDWR)
        if connection.transport is not None:
            connection.transport.abort()
