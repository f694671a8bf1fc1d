"""A source is checked before anything is sent to Prometheus."""

import json

import pytest

from perfward.errors import InputError
from tests.support.in_process import run
from tests.support.known_series import MANUAL, plan_for

URL = "http://127.0.0.1:1"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"preset": "requests", "names": {"in_flight": "a[5m]) or vector(1"}}, "in_flight is .* a metric's name"),
        ({"preset": "requests", "names": {"skip": "("}}, "skip is .* it must be a regular expression"),
        ({"preset": "requests", "names": {"seconds": "1ms"}}, "it must be a number"),
        ({"preset": "requests", "throughput": "up"}, "takes no queries but `metrics`"),
        ({"preset": "wildfly", "names": {"filter": 'job="a"} or up{'}}, "filter is .* it must be label matchers"),
        ({"preset": "wildfly", "names": {"service": ""}}, "it must be one label's name"),
        ({"preset": "wildfly", "names": {"filtr": "a"}}, "there is no name 'filtr' to set; the names are service"),
        ({"preset": "../x"}, "there is no preset '../x'; choose from node-disk, requests, wildfly"),
        ({"throughput": "sum by ($servce) (up)"}, r"a query uses \$servce, which is not defined; use \$window"),
        ({"throughput": "up", "demand": "queue"}, "demand is 'queue', which is not under `workload`"),
        ({"throughput": "up", "scraped": "sum(up)"}, "scraped must be one metric"),
        ({"throughput": "up", "config": {"a": {"query": "up", "label": "b) (x"}}}, "it must be a label's name"),
        ({"throughput": "up", "workload": {"a": "up"}, "config": {"a": {"query": "up"}}}, "'a' is under both"),
    ],
)
def test_a_mistake_is_named_with_its_source(source, message):
    with pytest.raises(InputError, match=f"collect.sources.0.*{message}"):
        plan_for(URL, source)


def test_every_name_of_the_requests_preset_is_in_the_manual():
    (source,) = plan_for(URL, {"preset": "requests"}).sources
    assert [name for name in source.names if f"`{name}`" not in MANUAL] == []


@pytest.mark.parametrize(
    ("route", "skipped"),
    [
        ("GET /healthz", True),
        ("/actuator/info", True),
        ("/api/ping/", True),
        ("grpc.health.v1.Health Check", True),
        ("GET /healthcare", False),
        ("/orders/ready", False),
    ],
)
def test_probes_are_skipped_and_routes_that_resemble_them_are_not(route, skipped):
    assert plan_for(URL, {"preset": "requests"}).sources[0].names.matches("skip_routes", route) == skipped


@pytest.mark.parametrize(
    "command",
    [
        f"collect {URL} --preset histogram --since 1h",
        f"init {URL} --preset histogram --force",
        "collect --config c.yaml --set service=app",
        "init --config c.yaml",
        "run --config c.yaml",
        "check-config c.yaml",
    ],
)
def test_the_histogram_preset_is_refused_with_its_upgrade_step(command, tmp_path, monkeypatch):
    collect = {"url": URL, "sources": [{"preset": "histogram", "names": {"in_flight": "a"}}]}
    (tmp_path / "c.yaml").write_text(json.dumps({"embedded": {"state": "state"}, "collect": collect}))
    monkeypatch.chdir(tmp_path)
    result = run(*command.split())
    assert result.returncode == 2
    assert "run `perfward init --force --out FOLDER`" in result.stderr
    assert "or write the `throughput` query yourself" in result.stderr
