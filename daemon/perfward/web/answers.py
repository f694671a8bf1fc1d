"""HTTP answers in JSON."""

from __future__ import annotations

from collections.abc import Sequence

import msgspec
from aiohttp import web

_encoder = msgspec.json.Encoder()


def json(status: int, content: object) -> web.Response:
    return web.Response(body=_encoder.encode(content) + b"\n", status=status, content_type="application/json")


def error(status: int, message: str) -> web.Response:
    return json(status, {"error": message})


def json_lines(records: Sequence[object]) -> web.Response:
    return web.Response(body=_encoder.encode_lines(records), content_type="application/x-ndjson")
