"""Windows for a past range, from series with known answers in a real Prometheus."""

import json
import re

import msgspec
import pytest

from perfward.config.file import read_config
from perfward.ingest.plan import load_plan
from tests.support.in_process import run
from tests.support.known_series import (
    EXAMPLES,
    GAUGE,
    HISTOGRAM,
    MANUAL,
    T0,
    WINDOW,
    WINDOWS,
    codes,
    collect,
    documented_source,
    history,
    plan_for,
    reason,
)
from tests.support.processes import ROOT
from tests.support.prometheus import Prometheus

SOURCE = documented_source(HISTOGRAM)
IN_FLIGHT = f"sum by ($service) (avg_over_time({GAUGE}[$window]))"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Prometheus(tmp_path_factory.mktemp("prometheus")).load(history()) as running:
        yield running


def by_service(batch):
    found = {}
    for start, record in batch.windows:
        found.setdefault(record.service, {})[(start // 1000 - T0) // WINDOW] = record
    return found


@pytest.fixture(scope="module")
def windows(server):
    return by_service(collect(server.url, SOURCE | {"metrics": {"in_flight": f"sum by ($service) ({GAUGE})"}}))


def marked(records):
    return [number for number, record in records.items() if record.transitional]


def test_a_steady_service_gives_its_rate_its_concurrency_its_release_and_its_metrics(windows):
    assert list(windows["steady"]) == list(range(WINDOWS))
    assert json.loads(msgspec.json.encode(windows["steady"][1])) == {
        "service": "steady",
        "start": "2026-01-05T00:05:00Z",
        "seconds": 300,
        "throughput": 100,
        "config": {"release": "1.10"},
        "workload": {"concurrency": 5},
        "metrics": {"in_flight": [5] * 5},
    }
    assert windows["restarted"][1].config == {"release": "unknown"}


@pytest.mark.parametrize("service", ["restarted", 'odd "name" $window'])
def test_resets_and_odd_names_change_nothing(windows, service):
    assert [record.throughput for record in windows[service].values()] == pytest.approx([100] * WINDOWS)
    assert not marked(windows[service])


@pytest.mark.parametrize(
    ("service", "throughput", "concurrency"),
    [("slow", 100, 6.25), ("failing", 60, 5), ("dead", 0, 0.1), ("silent", 0, 0)],
)
def test_each_fault_shows_as_too_little_work_for_its_demand(windows, service, throughput, concurrency):
    record = windows[service][11]
    assert (record.throughput, record.workload["concurrency"]) == pytest.approx((throughput, concurrency))


def test_a_gauge_as_the_demand_shows_a_hang(server):
    record = by_service(collect(server.url, SOURCE | {"workload": {"concurrency": IN_FLIGHT}}, 11, 12))["hung"][11]
    assert (record.throughput, record.workload) == (0, {"concurrency": 201})


def test_requests_get_the_same_rules_for_missing_scrapes(server, windows):
    found = by_service(collect(server.url, {"preset": "requests"}))
    scraped = [number for number, record in found["unscraped"].items() if not record.down]
    assert (scraped, marked(found["unscraped"])) == (list(windows["unscraped"]), [10])
    assert found["unscraped"].keys() - set(scraped) == {11, 12, 13}
    assert marked(found["deployed"]) == [10, 13]
    assert found["replicated"][5].routes["all requests"].count == 100 * WINDOW


def test_what_was_not_scraped_is_left_out_or_marked_and_never_zero(windows):
    assert set(range(WINDOWS)) - set(windows["unscraped"]) == {11, 12, 13, 14}
    assert marked(windows["unscraped"]) == [10]
    assert all(r.throughput == 100 for r in windows["unscraped"].values() if not r.transitional)
    assert set(range(WINDOWS)) - set(windows["half-seen"]) == {10, 11, 12, 13}
    assert [windows["scaled-down"][number].throughput for number in (9, 10, 11)] == [200, 100, 100]
    assert not marked(windows["scaled-down"])


def test_rare_scrapes_are_whole_and_an_instance_that_vanishes_is_missed_for_a_while(server):
    source = {"throughput": "sum by ($service) (rate(rare_total[$window]))", "scraped": "rare_total"}
    found = by_service(collect(server.url, source))["rare"]
    assert [(found[n].throughput, found[n].transitional) for n in (*range(10), 30)] == [(100, False)] * 10 + [
        (50, False)
    ]
    assert all(n not in found or found[n].transitional for n in range(12, 20))


def test_a_rolling_deploy_and_a_changed_value_are_marked(server, windows):
    assert marked(windows["deployed"]) == [10, 11, 12, 13]
    assert [windows["deployed"][number].config["release"] for number in (9, 10, 12, 13)] == ["1", "1", "1", "2"]
    for query in ("api_threads", "max by ($service) (api_threads)"):
        batch = collect(server.url, SOURCE | {"config": {"threads": {"query": query}}})
        found = by_service(batch)
        assert (list(found), marked(found["steady"])) == (["steady"], [20, 21])
        assert [found["steady"][number].config["threads"] for number in (19, 20, 21)] == [32, 16, 16]
        assert "threads has no value; correct its query, or give it a `default`" in reason(batch, "missing")


def test_a_window_is_the_same_in_whichever_range_it_is_collected(server):
    pieces = [window for first in range(9, 17) for window in collect(server.url, None, first, first + 1).windows]
    assert pieces == [w for w in collect(server.url).windows if 9 <= (w.start // 1000 - T0) // WINDOW < 17]


def test_series_that_disagree_cost_only_their_own_service(server):
    source = {"throughput": 'rate(api_request_duration_seconds_count{job=~"steady|failing|replicated"}[$window]) > 0'}
    batch = collect(server.url, source | {"metrics": {"broken": "sum("}})
    assert {service: len(found) for service, found in by_service(batch).items()} == {
        "steady": WINDOWS,
        "replicated": WINDOWS,
        "failing": WINDOWS - 4,
    }
    assert "differ in code; sum by" in reason(batch, "ambiguous")
    assert "parse error" in batch.problems["the metric broken"]
    assert codes(collect(server.url, {"throughput": "sum(up)"})) == {"no_service": WINDOWS}


def test_a_retired_pod_is_no_gap_where_up_lacks_the_services_label(server):
    source = {"names": {"service": "app"}, "throughput": SOURCE["throughput"], "scraped": SOURCE["scraped"]}
    assert not server.query('up{app="shop"}', time=T0)
    found = by_service(collect(server.url, source))["shop"]
    assert [(found[n].throughput, found[n].transitional) for n in range(9, 24)] == [(200, False)] + [(100, False)] * 14


def test_instances_that_unless_returns_give_no_setting(server, windows):
    release = SOURCE["config"]["release"] | {"unless": 'up{env="staging"}'}
    record = by_service(collect(server.url, SOURCE | {"config": {"release": release}}, 5, 6))["staged"][5]
    assert (record.config, record.transitional) == ({"release": "1"}, False)
    assert windows["staged"][5].transitional


def test_each_disk_is_a_service_with_its_hosts_kernel(server):
    found = by_service(collect(server.url, {"preset": "node-disk"}, 5, 6))
    assert {name: own[5].throughput for name, own in found.items()} == {"host/sda": 200, "host/sdb": 50}
    disk = found["host/sda"][5]
    assert disk.workload == {"concurrency": 2, "request_bytes": 4096, "read_share": 1}
    assert (disk.config, disk.metrics["read_seconds"], disk.transitional) == ({"kernel": "6.1"}, [0.01] * 5, False)
    only = {"preset": "node-disk", "names": {"filter": '{device=~"loop\\\\d"}'}, "prefix": "disk:"}
    assert list(by_service(collect(server.url, only, 5, 6))) == ["disk:host/loop0"]


def assert_valid(server, source):
    settings = [setting.query for setting in source.config.values()]
    for query in (source.throughput, *source.workload.values(), *source.metrics.values(), *settings, *source.scrapes):
        server.query(query)


@pytest.mark.parametrize("preset", sorted({p.stem for p in (ROOT / "connectors/presets").iterdir()} - {"requests"}))
def test_every_query_of_a_preset_is_valid_and_its_names_are_in_the_manual(server, preset):
    (source,) = plan_for(server.url, {"preset": preset}).sources
    assert_valid(server, source)
    assert f"--preset {preset}" in MANUAL
    assert all(f"`{name}`" in MANUAL for name in source.names)


def test_the_manuals_example_is_valid(server, tmp_path):
    (tmp_path / "c.yaml").write_text(EXAMPLES[0])
    (tmp_path / "prometheus-password").write_text("secret")
    assert_valid(server, load_plan(read_config(tmp_path / "c.yaml", {}, {}).collect).sources[1])


def test_a_pattern_and_a_filter_reach_prometheus_as_they_were_typed(server):
    names = {"failures": r'2\d\d|"', "filter": '{job="failing"}', "skip": '"'}
    found = by_service(collect(server.url, {"preset": "requests", "names": names}, 11, 12))
    assert (list(found), found["failing"][11].routes["all requests"].errors) == (["failing"], 60 * WINDOW)


SPAN = ("--since", "2026-01-05T00:00:00Z", "--until", T0 + WINDOWS * WINDOW)


def test_the_command_writes_a_range_and_keeps_the_old_file_if_it_fails(server, tmp_path):
    out, config = tmp_path / "w.jsonl", tmp_path / "c.yaml"
    config.write_text(json.dumps({"collect": {"url": server.address, "sources": [SOURCE]}}))
    result = run("collect", "--config", config, *SPAN, "--out", out)
    assert "left out as not_scraped: 8" in result.stderr
    expected = b"".join(msgspec.json.encode(record) + b"\n" for _, record in collect(server.url).windows)
    assert out.read_bytes() == expected
    for option, message in (
        ("--preset=wildfly", "This finds nothing: clamp_min(sum by (job)"),
        ("--set=histogram=nope", "Check the names `histogram`"),
    ):
        result = run("collect", server.address, option, *SPAN, "--out", out)
        assert (result.returncode, out.read_bytes()) == (2, expected)
        assert message in result.stderr


def test_init_stops_if_the_demand_never_moves(server, tmp_path):
    source = SOURCE | {"workload": {"concurrency": f"0 * {SOURCE['throughput']}"}}
    (tmp_path / "c.yaml").write_text(json.dumps({"collect": {"url": server.url, "sources": [source]}}))
    result = run("init", "--config", tmp_path / "c.yaml", *SPAN, "--out", tmp_path / "out")
    assert result.returncode == 2
    assert "work is completed while concurrency is zero, so nothing can be judged. Correct its query." in result.stderr


def test_init_takes_queries_of_your_own_and_warns_that_there_is_no_demand(server, tmp_path):
    (tmp_path / "token").write_text("unused")
    source = {"throughput": 'sum by ($service) (rate(api_request_duration_seconds_count{code="200"}[$window]))'}
    settings = {"url": server.url, "bearer_token_file": "token", "sources": [source]}
    (tmp_path / "c.yaml").write_text(json.dumps({"collect": settings}))
    command = ("init", "--config", tmp_path / "c.yaml", *SPAN, "--out", tmp_path / "out")
    result = run(*command)
    assert "a drop in traffic will look like a fault" in result.stdout, result.stderr
    assert re.search(r"scaled-down +anomaly", result.stdout)
    assert "a drop in traffic will look like a fault" in (tmp_path / "out/report.html").read_text()
    written = read_config(tmp_path / "out/perfward.yaml", {}, {}).collect
    assert written == read_config(tmp_path / "c.yaml", {}, {}).collect
    again = run(*command)
    assert again.returncode == 0, again.stderr
    assert read_config(tmp_path / "out/perfward.yaml", {}, {}).collect == written
