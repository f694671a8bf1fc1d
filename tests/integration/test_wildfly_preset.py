"""The WildFly preset, on what a real Prometheus scrapes from a real WildFly."""

import json
import time

import pytest

from perfward.ingest.prometheus.presets import read_preset
from tests.support.in_process import run
from tests.support.processes import eventually
from tests.support.prometheus import Prometheus, scraping
from tests.support.wildfly import GOOD, WildFly


def test_windows_match_the_load_and_carry_routes_and_every_diagnostic_metric(tmp_path):
    with WildFly(tmp_path) as wildfly:
        config = scraping({"shop": wildfly.management_url, "eap": wildfly.management_url})
        renamed = {"source_labels": ["__name__"], "regex": "wildfly_(.*)", "replacement": "jboss_$1"}
        config["scrape_configs"][1]["metric_relabel_configs"] = [renamed | {"target_label": "__name__"}]
        with Prometheus(tmp_path / "p", config) as server:
            eventually(lambda: len(server.query("up == 1")) == 2, "a scrape")
            began = time.time()
            rate = wildfly.load(11, 8)
            span = ("--since", began + 3, "--until", began + 11, "--window", "4s")
            results = [
                run("collect", server.url, "--preset", preset, *span, env={"PERFWARD_COLLECT__DELAY": "0s"})
                for preset in ("wildfly", "requests")
            ]
    assert [result.returncode for result in results] == [0, 0], results
    windows, discovered = ([json.loads(line) for line in result.stdout.splitlines()[:2]] for result in results)
    assert [window["service"] for window in windows] == ["eap", "shop"]
    for window, found in zip(windows, discovered, strict=True):
        assert window["config"] == found["config"] == {"worker_threads": GOOD["worker_threads"]}
        assert window["throughput"] == pytest.approx(rate, rel=0.35)  # and not twice it, with the servlets' counts
        assert 5 < window["workload"]["concurrency"] < 10
        assert set(window["metrics"]) == set(read_preset("wildfly").metrics)
        assert 1 <= max(window["metrics"]["datasource_in_use"]) <= 8
        ((name, route),) = window["routes"].items()
        assert (name, found["routes"]) == ("shop.war shop.OrdersServlet", window["routes"])
        assert route["count"] == pytest.approx(4 * window["throughput"], rel=0.05)
        assert route["sum"] == pytest.approx(4 * window["workload"]["concurrency"], rel=0.1)
