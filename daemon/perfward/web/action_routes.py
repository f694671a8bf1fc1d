"""The routes for advice, the trail of reconfiguration, and the operator's commands."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable

import msgspec
from aiohttp import web

from perfward.errors import OperationError
from perfward.fleet.ledger import Command
from perfward.fleet.status import DaemonStatus
from perfward.service.advice.throughput import Advice
from perfward.web import reading
from perfward.web.answers import error, json
from perfward.web.paging import Page
from perfward.wire.correction_records import MAX_NOTE

ANSWER_SECONDS = 15
MAX_COMMAND = 2**16
OFF = Advice("none", "Advice is off for this service; give it a mode in reconfiguration.services.")


class ActionRoutes:
    def __init__(self, status: DaemonStatus, guard: Callable[[web.Request], web.Response | None]) -> None:
        self._status, self._guard = status, guard

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/v1/advice", self.advice),
            web.get("/api/v1/actions", self.trail),
            web.post("/api/v1/actions", self.command),
        ]

    async def advice(self, request: web.Request) -> web.Response:
        return await asyncio.to_thread(self._advice, Page.of(request))

    def _advice(self, page: Page) -> web.Response:
        name = page.service
        services = self._status.whole_fleet() if name is None else filter(None, [self._status.summary(name)])
        advised = ((s.name, msgspec.structs.asdict(s.advice or OFF)) for s in services if s.advice or name)
        return page.listing(self._status, ((service, {"service": service, **advice}) for service, advice in advised))

    async def trail(self, request: web.Request) -> web.Response:
        page, coordination = Page.of(request), self._status.coordination
        name, events = page.service, list(coordination.ledger.events) if coordination else []
        configured = name is not None and (rule := self._status.catalog.rules.find(name)) and rule.match == name
        own = ((f"{event.number:012}", event) for event in events if name in (None, event.service))
        return await asyncio.to_thread(page.listing, self._status, own, bool(configured))

    async def command(self, request: web.Request) -> web.Response:
        if (refusal := self._guard(request)) is not None:
            return refusal
        reading.query(request)
        if (coordination := self._status.coordination) is None:
            return error(409, "this daemon reconfigures nothing; no service has controls")
        if (submit := coordination.submit) is None:
            return error(503, f"the trail is not open ({coordination.problem or 'starting'}); send it again")
        try:
            command = msgspec.json.decode(await reading.body(request, MAX_COMMAND), type=Command)
        except (msgspec.DecodeError, UnicodeDecodeError) as problem:
            return error(400, f"the body is not a command ({problem})")
        texts = command.id, command.subject, command.by, command.note
        if not command.id or any(len(text) > MAX_NOTE or not text.isprintable() for text in texts):
            return error(
                400, f"id is needed, and it, subject, by and note hold at most {MAX_NOTE} printable characters"
            )
        try:
            await asyncio.to_thread(submit, command)
        except OperationError as problem:
            return error(503, str(problem))
        deadline = time.monotonic() + ANSWER_SECONDS
        while (answer := coordination.ledger.answers.get(command.id)) is None:
            if time.monotonic() > deadline:
                cause = coordination.problem or "no coordinator has answered"
                return error(503, f"the command is not recorded yet, and may still be ({cause}); send it again")
            await asyncio.sleep(0.05)
        return error(409, answer.detail) if answer.step == "ignored" else json(200, answer)
