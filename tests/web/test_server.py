import asyncio

import pytest
from aiohttp.test_utils import TestClient, TestServer

from perfward.fleet.catalog import Catalog
from perfward.fleet.status import DaemonStatus
from perfward.web.access import Access, is_loopback
from perfward.web.server import Routes


@pytest.mark.parametrize("host", ["", "0.0.0.0", "::", "192.0.2.1", "example.org"])
def test_off_loopback_and_with_no_token_nothing_can_write_but_all_can_be_read(host):
    """The routes are told the configured host; the test's own socket stays on loopback."""

    async def statuses():
        routes = Routes(DaemonStatus(Catalog(())), None, lambda: Access(is_loopback(host)))
        async with TestClient(TestServer(routes.application(), host="127.0.0.1")) as client:
            refused = await client.post("/api/v1/windows", data=b"{}")
            assert "web.token_file" in await refused.text()
            assert "web.token_file" in await (await client.post("/-/reload")).text()
            return refused.status, (await client.get("/metrics")).status

    assert asyncio.run(statuses()) == (403, 200)


def test_reloading_over_http_is_off_unless_it_is_asked_for():
    async def answer():
        routes = Routes(DaemonStatus(Catalog(())), None, Access)
        async with TestClient(TestServer(routes.application(), host="127.0.0.1")) as client:
            refused = await client.post("/-/reload")
            return refused.status, "web.enable_reload" in await refused.text()

    assert asyncio.run(answer()) == (403, True)


@pytest.mark.parametrize("host", ["127.0.0.1", "127.1.2.3", "::1", "localhost"])
def test_loopback_addresses(host):
    assert is_loopback(host)
