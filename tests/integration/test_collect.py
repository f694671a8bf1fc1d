"""Windows for a past range, from series with known answers in a real Prometheus."""

import json
import re
from contextlib import closing

import msgspec
import pytest

from perfward.config.collect import Collect, Source
from perfward.config.file import read_config
from perfward.errors import InputError
from perfward.ingest.client import Client
from perfward.ingest.discovery import discover
from perfward.ingest.plan import load_plan
from perfward.ingest.preset_file import preset_names
from perfward.ingest.windows import batches
from tests.support.known_series import (
    NAMES,
    T0,
    WINDOW,
    WINDOWS,
    collect,
    during,
    history,
    instance,
    plan_for,
)
from tests.support.processes import ROOT, perfward
from tests.support.prometheus import Prometheus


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
    return by_service(collect(server.url))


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
        "metrics": {"latency_seconds": [0.05] * 5, "failures_per_second": [0] * 5, "in_flight": [5] * 5},
    }
    assert windows["restarted"][1].config == {"release": "unknown"}


@pytest.mark.parametrize("service", ["restarted", "replicated", 'odd "name" $window'])
def test_resets_replicas_and_odd_names_change_nothing(windows, service):
    assert [record.throughput for record in windows[service].values()] == pytest.approx([100] * WINDOWS)
    assert not marked(windows[service])


@pytest.mark.parametrize(
    ("service", "throughput", "concurrency"),
    [("slow", 100, 6.25), ("failing", 60, 5), ("dead", 0, 5), ("hung", 0, 200), ("silent", 0, 0)],
)
def test_each_fault_shows_as_too_little_work_for_its_demand(windows, service, throughput, concurrency):
    record = windows[service][11]
    assert (record.throughput, record.workload["concurrency"]) == pytest.approx((throughput, concurrency))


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
    assert marked(windows["deployed"]) == [10, 11, 12]
    assert [windows["deployed"][number].config["release"] for number in (9, 10, 12, 13)] == ["1", "1", "2", "2"]
    for query in ("api_threads", "max by ($service) (api_threads)"):
        batch = collect(server.url, {"preset": "histogram", "names": NAMES, "config": {"threads": {"query": query}}})
        found = by_service(batch)
        assert (list(found), marked(found["steady"])) == (["steady"], [20])
        assert [found["steady"][number].config["threads"] for number in (19, 20, 21)] == [32, 16, 16]
        assert "threads has no value; correct its query, or give it a `default`" in batch.problems["missing"]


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
    assert "differ in code; sum by" in batch.problems["ambiguous"]
    assert "parse error" in batch.problems["metric broken"]
    assert collect(server.url, {"throughput": "sum(up)"}).left_out == {"no_service": WINDOWS}


def test_a_range_of_over_11000_points_comes_whole(server):
    plan, first, last = (
        plan_for(server.url, {"throughput": "api_threads"}, window="1s"),
        1000 * T0,
        1000 * (T0 + 11_500),
    )
    with closing(Client(plan.settings)) as client:
        times = [time for found in client.between("api_threads", first, last, 1000) for time, _ in found.values]
        starts = [start for batch in batches(client, plan.recipes[0], first, last) for start, _ in batch.windows]
    assert times == list(range(T0, T0 + 11_501))
    assert starts == list(range(first, last, 1000))


def test_a_retired_pod_is_no_gap_where_up_lacks_the_services_label(tmp_path):
    pods = (instance("a", app="shop", seen=during(-12, last), instance=str(last)) for last in (10, WINDOWS))
    lines = (re.sub(r'^(up\{.*),app="shop"', r"\1", piece, flags=re.MULTILINE) for pod in pods for piece in pod)
    query = 'sum by ($service) (rate(api_request_duration_seconds_count{code="200"}[$window]))'
    source = {"names": {"service": "app"}, "throughput": query, "scraped": "api_request_duration_seconds_count"}
    with Prometheus(tmp_path).load(lines) as server:
        assert not server.query('up{app="shop"}', time=T0)
        found = by_service(collect(server.url, source))["shop"]
    assert [(found[n].throughput, found[n].transitional) for n in range(9, 24)] == [(200, False)] + [(100, False)] * 14


@pytest.mark.parametrize("preset", preset_names())
def test_every_query_of_a_preset_is_valid_and_its_names_are_in_the_manual(server, preset):
    recipe = plan_for(server.url, {"preset": preset}).recipes[0]
    settings = [setting.query for setting in recipe.config.values()]
    for query in (recipe.throughput, *recipe.workload.values(), *recipe.metrics.values(), *settings, *recipe.scrapes):
        server.query(query)
    manual = (ROOT / "docs/prometheus.md").read_text()
    assert f"--preset {preset}" in manual
    assert all(f"`{name}`" in manual for name in recipe.preset.names)


def test_the_manuals_example_is_valid(server, tmp_path):
    example = re.search(r"```yaml\n(collect:.*?)```", (ROOT / "docs/prometheus.md").read_text(), re.DOTALL)[1]
    (tmp_path / "c.yaml").write_text(example)
    (tmp_path / "prometheus-password").write_text("secret")
    for recipe in load_plan(read_config(tmp_path / "c.yaml", {}, {}).collect).recipes[1:]:
        for query in (recipe.throughput, *recipe.workload.values(), *(s.query for s in recipe.config.values())):
            server.query(query)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ({"histogram": "a[5m]) or vector(1"}, "histogram is .* it must be a metric's name"),
        ({"filter": 'job="a"} or up{'}, "filter is .* it must be label matchers"),
        ({"service": ""}, "it must be one label's name"),
        ({"histgram": "a"}, "there is no name 'histgram' to set; the names are service"),
    ],
)
def test_a_name_cannot_be_more_than_what_it_stands_for(names, message):
    with pytest.raises(InputError, match=message):
        plan_for("http://prometheus.invalid", {"preset": "histogram", "names": names})


def test_a_pattern_and_a_filter_reach_prometheus_as_they_were_typed(server):
    names = NAMES | {"failures": r'2\d\d|"', "filter": '{job="failing"}'}
    found = by_service(collect(server.url, {"preset": "histogram", "names": names}))
    assert (list(found), found["failing"][11].throughput) == (["failing"], 40)


def test_what_the_filter_leaves_out_gives_neither_its_release_nor_its_gauge(tmp_path):
    staging = instance("shop", rate=1, gauge=900, version="2", env="staging", instance="shop:2")
    with Prometheus(tmp_path).load([*instance("shop", env="prod"), *staging]) as both:
        source = {"preset": "histogram", "names": NAMES | {"filter": 'env="prod"'}}
        record = by_service(collect(both.url, source))["shop"][5]
    assert (record.config, record.transitional) == ({"release": "1"}, False)
    assert record.workload["concurrency"] == pytest.approx(5, rel=0.01)


def discovered(server, **names):
    with closing(Client(Collect(server.url))) as client:
        span = 1000 * T0, 1000 * (T0 + WINDOWS * WINDOW)
        source, said = discover(client, Source(preset="histogram", names=names), 1000 * WINDOW, *span)
    return source.names, "\n".join(said)


def test_discovery_finds_the_names_and_says_what_is_missing(server):
    names, said = discovered(server)
    assert names == NAMES | {
        "service": "job",
        "status": "code",
        "info": "api_build_info|second_build_info",
        "release": "version",
    }
    assert "(also there: rpc_latency_milliseconds)" in said
    assert "failures: 503, among 200, 503" in said
    names, said = discovered(server, histogram="rpc_latency_milliseconds_bucket")
    assert (names["seconds"], names["service"], names["status"]) == ("0.001", "app", "grpc_code")
    assert "failures: Internal" in said
    assert "a hang cannot be judged" in said
    with pytest.raises(InputError, match=r"has no nope_count and _sum.* include .*api_request_duration_seconds"):
        discovered(server, histogram="nope")
    with pytest.raises(InputError, match="has no label team; its labels include code, job"):
        discovered(server, service="team")


def test_discovery_passes_over_a_gauge_that_would_look_like_a_hang(server):
    assert discovered(server, filter='job="steady"')[0]["in_flight"] == NAMES["in_flight"]  # active_requests is first


SPAN = ("--since", "2026-01-05T00:00:00Z", "--until", T0 + WINDOWS * WINDOW)


def test_the_command_writes_a_range_and_keeps_the_old_file_if_it_fails(server, tmp_path):
    out, names = tmp_path / "w.jsonl", [f"--set={name}={value}" for name, value in NAMES.items()]
    result = perfward("collect", server.address, "--preset=histogram", *names, *SPAN, "--out", out)
    assert "left out as not_scraped: 5" in result.stderr
    expected = b"".join(msgspec.json.encode(record) + b"\n" for _, record in collect(server.url).windows)
    assert out.read_bytes() == expected
    result = perfward("collect", server.address, "--preset=histogram", *SPAN, "--out", out)
    assert (result.returncode, out.read_bytes()) == (2, expected)
    assert "This finds nothing: sum by (job)" in result.stderr


def test_init_takes_queries_of_your_own_and_warns_that_there_is_no_demand(server, tmp_path):
    (tmp_path / "token").write_text("unused")
    source = {"throughput": 'sum by ($service) (rate(api_request_duration_seconds_count{code="200"}[$window]))'}
    settings = {"url": server.url, "bearer_token_file": "token", "sources": [source]}
    (tmp_path / "c.yaml").write_text(json.dumps({"collect": settings}))
    command = ("init", "--config", tmp_path / "c.yaml", *SPAN, "--out", tmp_path / "out")
    result = perfward(*command)
    assert "a drop in traffic will look like a fault" in result.stdout, result.stderr
    assert re.search(r"scaled-down +anomaly", result.stdout)
    assert "a drop in traffic will look like a fault" in (tmp_path / "out/report.html").read_text()
    written = read_config(tmp_path / "out/perfward.yaml", {}, {}).collect
    assert written == read_config(tmp_path / "c.yaml", {}, {}).collect
    again = perfward(*command)
    assert again.returncode == 0, again.stderr
    assert read_config(tmp_path / "out/perfward.yaml", {}, {}).collect == written
