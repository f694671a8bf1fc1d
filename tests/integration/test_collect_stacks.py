"""`init` on the names and labels of widely used stacks, simulated in a real Prometheus."""

import json
import re
from types import SimpleNamespace

import pytest
import yaml

from perfward.config.file import read_config
from tests.support.in_process import run
from tests.support.known_series import EXAMPLES, T0, WINDOW, WINDOWS, collect
from tests.support.prometheus import Prometheus
from tests.support.stacks import MEAN, RATE, SHARES, TTFT, history

SPAN = "--since", T0, "--until", T0 + (WINDOWS - 1) * WINDOW
PAIRS = ["kong-{}", "shop-{}-80@kubernetes", "linkerd/{}", "unknown-{}", "routeless-{}"]
PAIRS += ["rpc_response_status_code/{}", "rpc_status_code/{}"]
ONCE = [
    "shop/own",
    "unready",
    "tenant-1@file",
    *(f"k8s/{name}" for name in ("twice", "named", "endpoints", "left", "right", "tenant-left", "tenant-right")),
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Prometheus(tmp_path_factory.mktemp("prometheus")).load(history()) as running:
        yield running


def init(out, *arguments):
    result = run("init", *arguments, *SPAN, "--out", out)
    assert result.returncode == 0, result.stderr
    print(result.stdout)
    windows = map(json.loads, (out / "windows.jsonl").read_text().splitlines())
    return SimpleNamespace(said=result.stdout, out=out, last={window["service"]: window for window in windows})


@pytest.fixture(scope="module")
def guided(server, tmp_path_factory):
    return init(tmp_path_factory.mktemp("out"), server.url)


def figures(routes):
    """Requests a second, the share that failed, and the mean latency."""
    count, errors, seconds = (sum(own.get(key, 0) for own in routes.values()) for key in ("count", "errors", "sum"))
    return pytest.approx((count / WINDOW, errors / count, seconds / count), rel=0.01)


def test_it_finds_every_service_and_nothing_else(guided):
    pairs = {name.format(app) for name in PAIRS for app in SHARES}
    assert guided.last.keys() == {
        *pairs,
        *ONCE,
        "tenant-2@file",
        "blind",
        "refusing",
        "canary",
        "k8s/meshed",
        "paths",
        "model",
    }


@pytest.mark.parametrize("name", PAIRS)
def test_each_service_has_its_own_failures(guided, name):
    for app, share in SHARES.items():
        window = guided.last[name.format(app)]
        assert (figures(window["routes"]), window.get("errors_unknown")) == ((RATE, share, MEAN), None)


@pytest.mark.parametrize("name", ONCE)
def test_requests_that_are_reported_twice_count_once(guided, name):
    assert figures(guided.last[name]["routes"]) == (RATE, 0, MEAN)


def test_a_counter_also_gives_refusals_and_the_failures_of_a_quiet_canary(guided):
    assert guided.last["refusing"]["routes"] == {"all requests": {"count": 3000, "sum": 120, "refused": 3000}}
    assert {name: figures(own) for name, own in guided.last["canary"]["releases"].items()} == {
        "1": (RATE, 0, MEAN),
        "2": (0.1, 0.5, MEAN),
    }


def test_a_named_counter_serves_each_service_that_lacks_a_status(server, tmp_path):
    (own := tmp_path / "own.yaml").write_text(
        "title: Own\nhistograms: {http_request_duration_seconds: 1}\nfailed: shop_replies_total\n"
    )
    batch = collect(server.url, {"preset": "requests", "convention_files": [str(own)]}, 5, 6)
    errors = {r.service: r.routes["/items"].errors for _, r in batch.windows if "/items" in r.routes}
    assert errors == {"unknown-cart": 0, "unknown-pay": 1800}


def test_a_service_whose_failures_cannot_be_seen_says_so(guided):
    assert {name for name, window in guided.last.items() if window.get("errors_unknown")} == {"blind", "model"}
    assert "no status in blind, so errors are not judged there" in guided.said


def test_an_images_tag_names_the_canary_where_istios_revision_is_latest(guided):
    window = guided.last["k8s/meshed"]
    assert window["config"] == {"release": "1.0"}
    assert {name: figures(own) for name, own in window["releases"].items()} == {
        "1.0": (20, 0, MEAN),
        "2.0": (2, 0, MEAN),
    }


def test_words_with_digits_are_routes_and_a_segment_with_many_values_is_an_id(guided):
    assert guided.last["paths"]["routes"].keys() == {"/base64encode", "/i18n-keys", "/a11y-report", "/items/{id}"}


def test_a_window_is_the_same_in_whichever_range_it_is_collected(server):
    whole = collect(server.url, {"preset": "requests"})
    for first in (19, 20, 30):
        piece = collect(server.url, {"preset": "requests"}, first, first + 1)
        assert piece.windows == [window for window in whole.windows if window.start == piece.since]


def test_every_job_that_is_not_watched_is_listed_with_the_way_to_watch_it(guided):
    lines = re.findall(r"^  (.*?): (.*)", guided.said.partition("not watched:\n")[2].partition("\nRead ")[0], re.M)
    ways = {job: way for jobs, way in lines for job in jobs.split(", ")}
    assert ways.keys() == {"worker", "node", "resizer", "broken", "bare", "cilium", "collector", "kube-state-metrics"}
    for job, words in (("worker", "jobs_done_total"), ("node", "node-disk"), ("broken", "cannot be scraped")):
        assert words in ways[job]
    assert ways["resizer"].endswith("--set also=resize_duration_seconds")


def test_the_ways_that_it_prints_work_also_in_its_own_folder(server, tmp_path):
    source = yaml.safe_load(re.search(r"collect\.sources: (\{.*\})", init(tmp_path, server.url).said)[1])
    source["names"]["histogram"] = TTFT
    config = yaml.safe_load((tmp_path / "perfward.yaml").read_text())
    config["collect"]["sources"] += [source, yaml.safe_load(EXAMPLES[0])["collect"]["sources"][1]]
    (tmp_path / "perfward.yaml").write_text(yaml.safe_dump(config))
    again = init(tmp_path, "--set", "also=resize_duration_seconds")
    assert figures(again.last["timed:model"]["routes"]) == (RATE, 0, 0.2)
    assert {"model", "resizer", "queue:mail"} <= again.last.keys()
    assert not re.search(r"^  .*(worker|resizer).*: |no verdict", again.said, re.M)
    bindings = read_config(tmp_path / "perfward.yaml", {}, {}).profiles
    assert [binding.services for binding in bindings] == [("queue:*",), ("*",)]


def test_it_takes_the_manuals_two_sources(server, tmp_path):
    (tmp_path / "prometheus-password").write_text("unused")
    (config := tmp_path / "c.yaml").write_text(EXAMPLES[0])
    out = init(tmp_path / "out", server.url, "--config", config).out
    assert (
        run("replay", "--config", out / "perfward.yaml", out / "windows.jsonl", "--out", out / "v.jsonl").returncode
        == 0
    )
    last = {own["service"]: own for own in map(json.loads, (out / "v.jsonl").read_text().splitlines())}
    assert (last["queue:mail"]["signals"].keys(), last["paths"]["status"]) == ({"throughput"}, "normal")
    config.write_text(EXAMPLES[0].replace("jobs_done_total", "none_total"))
    assert "gives no window of custom" in init(tmp_path / "other", server.url, "--config", config).said
