"""The routes that read the fleet: its pages, the list of its services, and the gate."""

from __future__ import annotations

import asyncio

from aiohttp import web

from perfward.errors import InputError, OperationError
from perfward.fleet.selection import read_selectors
from perfward.fleet.status import DaemonStatus
from perfward.service.summary import Summary
from perfward.web import answers, pages, script
from perfward.web.gate_routes import GateRoutes
from perfward.web.paging import Page


class PageRoutes:
    def __init__(self, status: DaemonStatus) -> None:
        self._status, self._bundling = status, asyncio.Lock()

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/", self.fleet),
            web.get("/service", self.service),
            web.get("/runbook", self.runbook),
            web.get("/vega.js", self.vega),
            web.get("/api/v1/services", self.services),
            *GateRoutes(self._status).routes(),
        ]

    async def fleet(self, request: web.Request) -> web.Response:
        query = request.query
        try:
            labels = read_selectors(filter(None, query.getall("label", [])))
        except InputError as error:
            return answers.error(400, str(error))
        search = pages.Search(query.get("q", ""), labels, query.get("state", ""))
        return _html(await asyncio.to_thread(pages.fleet_page, self._status, self._status.now(), search))

    async def service(self, request: web.Request) -> web.Response:
        name = request.query.get("name", "")
        try:
            page, known = await asyncio.to_thread(pages.service_page, self._status, name, self._status.now())
        except OperationError as error:
            return answers.error(503, str(error))
        return _html(page, 200 if known else 503 if self._status.unseen() else 404)

    async def runbook(self, _: web.Request) -> web.Response:
        return _html(await asyncio.to_thread(pages.runbook_page, self._status))

    async def vega(self, _: web.Request) -> web.Response:
        try:
            async with self._bundling:
                text = await asyncio.to_thread(script.vega)
        except OperationError as error:
            return answers.error(500, str(error))
        response = web.Response(text=text, content_type="text/javascript", headers={"Cache-Control": "max-age=604800"})
        response.enable_compression()
        return response

    async def services(self, request: web.Request) -> web.Response:
        """All of them or none, since a correction by pattern must not miss any."""
        page = Page.of(request)
        if (unseen := self._status.waiting_for or self._status.unseen()) is not None:
            return answers.error(503, f"not every service can be seen at present: {unseen}")

        def listed() -> web.Response:
            found = (own for own in self._status.whole_fleet() if page.service in (None, own.name))
            return page.listing(self._status, ((own.name, self._record(own)) for own in found))

        return await asyncio.to_thread(listed)

    def _record(self, service: Summary) -> dict[str, object]:
        state = {"firing": service.firing, "severity": service.severity}
        subsided = not service.firing and bool(self._status.alerts(service))
        return {"service": service.name, "labels": service.labels(), **state, "subsided": subsided}


def _html(page: str, status: int = 200) -> web.Response:
    return web.Response(text=page, content_type="text/html", status=status, headers={"Cache-Control": "no-cache"})
