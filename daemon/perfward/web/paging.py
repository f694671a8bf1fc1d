"""Lists as JSON Lines, a page at a time. Call these in a thread."""

from __future__ import annotations

import heapq
import re
from collections.abc import Iterable
from operator import itemgetter
from typing import NamedTuple

import msgspec
from aiohttp import web

from perfward.errors import InputError
from perfward.fleet.status import DaemonStatus
from perfward.web import answers, reading

MAX_LINES = 10_000
MAX_BYTES = 2**23


class Page(NamedTuple):
    request: web.Request
    service: str | None
    after: str  # the place of the last line that the client has
    limit: int

    @classmethod
    def of(cls, request: web.Request, place: str = "[0-9a-f]+") -> Page:
        query = reading.query(request, "service", "after", "limit")
        after, limit = query.get("after", "0"), query.get("limit", str(MAX_LINES))
        if not re.fullmatch("[0-9]{1,17}", limit):
            raise InputError("limit must be a whole number")
        if not re.fullmatch(place, after):
            raise InputError("after must be the Perfward-After header of the page before")
        return cls(request, query.get("service"), after, min(int(limit), MAX_LINES))

    def answer(self, lines: Iterable[tuple[str, bytes]]) -> web.Response:
        """From those after `after`, in order, each with its place. They are read only as far as needed."""
        taken, size, after, more = list[bytes](), 0, self.after, False
        for place, line in lines:
            if more := len(taken) >= self.limit or bool(taken and size + len(line) > MAX_BYTES):
                break
            taken.append(line + b"\n")
            size, after = size + len(line), place
        response = web.Response(body=b"".join(taken), content_type="application/x-ndjson")
        response.headers["Perfward-After"] = after
        if more:
            response.headers["Link"] = (
                f'<?{self.request.rel_url.update_query(after=after).raw_query_string}>; rel="next"'
            )
        return response

    def listing(self, status: DaemonStatus, records: Iterable[tuple[str, object]], known: bool = False) -> web.Response:
        """In the order of their keys. A header says so if some may be missing."""
        placed = [(key.encode().hex(), record) for key, record in records]
        if self.service is not None and not (placed or known) and status.summary(self.service) is None:
            return answers.unknown_service(status, self.service)
        first = heapq.nsmallest(self.limit + 1, (own for own in placed if own[0] > self.after), key=itemgetter(0))
        response = self.answer((place, msgspec.json.encode(record)) for place, record in first)
        if (unseen := status.unseen()) is not None:
            response.headers["Perfward-Unseen"] = unseen
        return response
