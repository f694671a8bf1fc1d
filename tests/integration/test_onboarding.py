"""The README's guide, word for word, on a simulated cluster in a real Prometheus."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import pytest

from benchmarks.onboarding.cluster import STACKS, Cluster
from perfward.config.file import read_config
from perfward.model.times import read_time
from tests.support.cluster_cases import DAYS, FAULT, MUST_PAGE, QUIET, history
from tests.support.in_process import run
from tests.support.processes import HTTP, ROOT, Process, eventually, free_port
from tests.support.prometheus import Prometheus, promtool
from tests.support.release import RELEASE

GUIDE = re.search(r"```sh\n(perfward init.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1].splitlines()


@pytest.fixture(scope="module")
def guided(tmp_path_factory):
    cluster, here = Cluster(1, int(time.time()) // 300 * 300 + 900, DAYS), tmp_path_factory.mktemp("new")
    with Prometheus(tmp_path_factory.mktemp("prometheus")).load(history(cluster)) as server:
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        environment = os.environ | {"PROMETHEUS": server.url, "PATH": path}
        init = subprocess.run(GUIDE[0], shell=True, cwd=here, env=environment, capture_output=True, text=True)
        assert init.returncode == 0, init.stderr
        print(init.stdout)
        windows, pages = defaultdict(list), defaultdict(list)
        for window in map(json.loads, (here / "perfward/windows.jsonl").read_text().splitlines()):
            windows[window["service"]].append(window)
        for start, service, what in re.findall(r"^  (\S+Z) +(\S+) +anomaly [^:]*: (.*)", init.stdout, re.MULTILINE):
            pages[service].append(((read_time(start, "") / 1000 - cluster.times[0]) / 3600, what))
        yield SimpleNamespace(
            url=server.url, here=here, environment=environment, said=init.stdout, windows=windows, pages=pages
        )


def test_it_finds_every_service_and_nothing_else(guided):
    assert set(guided.windows) - {"case/workers"} == {*MUST_PAGE, *QUIET}


@pytest.mark.parametrize("service", MUST_PAGE)
def test_a_fault_pages_once_and_says_what_it_is(guided, service):
    ((hour, what),) = guided.pages[service]
    assert FAULT[0] - 0.1 <= hour < FAULT[0] + 0.3
    assert MUST_PAGE[service] in what
    assert f" {service} " not in guided.said.partition("\nWarnings: ")[2]


@pytest.mark.parametrize("service", [*QUIET, "case/workers"])
def test_what_is_no_fault_does_not_page(guided, service):
    learning = 72 if service == "case/job" else 0  # hours in which a daily job with no route of its own may page
    assert [page for page in guided.pages[service] if page[0] >= learning] == []


@pytest.mark.parametrize("service", [*(f"shop/{stack}" for stack in STACKS), "shop/thrice"])
def test_each_request_is_counted_once_in_seconds_with_its_release_limit_replicas_and_team(guided, service):
    day = guided.windows[service][288:576]
    count, seconds = (sum(route[field] for w in day for route in w["routes"].values()) for field in ("count", "sum"))
    assert (count / 86_400, seconds / count) == pytest.approx((20, 0.0425), rel=0.05)
    assert len({window["config"]["release"] for window in day}) == 2
    assert {(window["config"]["cpu_limit"], window["config"]["replicas"]) for window in day} == {(2, 1), (2, 2)}
    assert day[0]["labels"] == {"namespace": "shop", "team": "sales"}
    assert all("buckets" in route for route in day[0]["routes"].values()) == (service == "shop/otel-http")


def test_scaling_down_is_no_gap_and_replicas_of_prometheus_count_once(guided):
    windows = guided.windows["case/scaled-down"]
    assert (len(windows), sum("transitional" in window for window in windows[2:])) == (
        len(guided.windows["case/job"]),
        0,
    )
    assert guided.windows["eu/shop/replicated"][9]["routes"]["all requests"]["count"] == pytest.approx(6000, rel=0.05)


def test_another_environment_with_the_same_targets_lends_nothing(guided):
    assert {window["config"]["release"] for window in guided.windows["eu/prod/case/twin"]} == {"1"}


def test_it_says_what_it_left_out_and_which_option_changes_that(guided):
    for line in (
        r"a client's: http_client_requests_seconds +\(--set also=",
        r"the control plane's: apiserver_request_duration_seconds",
        r"istio_request_duration_milliseconds for shop/thrice, where a closer",
        r"Health checks and the like: /healthz +\(--set skip_routes=",
        r"The control plane: kube-system/etcd +\(--set skip_services=",
        r"left out as resets: \d+\. For 'case/workers'.*multiprocess",
        r"since release 1\.1",
    ):
        assert re.search(line, guided.said), line
    promtool("check", "rules", guided.here / "perfward/rules.yml")


def collected(guided, *options, since="2h"):
    result = run("collect", guided.url, "--preset", "requests", "--since", since, *options)
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_a_window_is_the_same_in_whichever_range_it_is_collected(guided):
    known = {(window["service"], window["start"]): window for own in guided.windows.values() for window in own}
    again = collected(guided, "--until", "9h", since="11h")
    assert len(again) > 400
    assert all(window == known[window["service"], window["start"]] for window in again)


@pytest.mark.parametrize(
    ("names", "services"),
    [
        (["histogram=http_client_requests_seconds_count"], {"case/noise"}),
        (["histogram=http_server_requests_seconds", "service=application"], {"micrometer", "thrice"}),
        (['filter=namespace="staging"', "status=outcome", "failures=SUCCESS", "in_flight="], {"staging/micrometer"}),
    ],
)
def test_names_change_what_is_collected(guided, names, services):
    windows = collected(guided, *(f"--set={name}" for name in names))
    assert {window["service"] for window in windows} == services
    route = next(iter(windows[0]["routes"].values()))
    assert (route.get("errors", 0) > route["count"] / 2) == ("failures=SUCCESS" in names)


def test_a_convention_of_your_own_is_a_short_file(guided, tmp_path):
    (tmp_path / "own.yaml").write_text(
        "title: Own\nhistograms: {http_client_requests_seconds: 0.5}\nservice: [instance]\n"
    )
    source = {"preset": "requests", "convention_files": ["own.yaml"]}
    (tmp_path / "c.yaml").write_text(json.dumps({"collect": {"url": guided.url, "sources": [source]}}))
    (window, *_) = [w for w in collected(guided, "--config", tmp_path / "c.yaml") if w["service"] == "case/noise:80"]
    assert window["routes"]["all requests"]["sum"] == pytest.approx(300 * 5 * 0.5, rel=0.15)


def test_running_it_again_keeps_the_users_edits(guided, tmp_path):
    out = shutil.copytree(guided.here / "perfward", tmp_path / "out")
    config, rules = out / "perfward.yaml", out / "rules.yml"
    config.write_text(edited := f"{config.read_text()}# Ours is noisy.\nsensitivity: [{{min_errors: 0.5}}]\n")
    rules.write_text(own_rules := rules.read_text().replace("severity: warning", "severity: info"))
    again = run("init", guided.url, "--out", out, "--since", "16h", "--until", "8h")
    assert (again.returncode, config.read_text(), rules.read_text()) == (0, edited, own_rules), again.stderr
    assert "shop/micrometer  anomaly" not in re.sub(" +anomaly", "  anomaly", again.stdout)
    assert run("init", "--out", out, "--since", "3h", "--set", "skip=istio.*", "--force").returncode == 0
    assert "# Ours is noisy." in config.read_text()
    now = read_config(config, {}, {})
    assert (now.collect.sources[0].names, now.sensitivity[0].min_errors) == ({"skip": "istio.*"}, 0.5)
    assert (out / "rules.yml.1.old").read_text() == own_rules != rules.read_text()


def test_a_released_folder_moves_over_to_request_windows(guided, tmp_path):
    out = shutil.copytree(RELEASE / "init", tmp_path / "out")
    refused = run("init", guided.url, "--out", out, "--since", "3h")
    assert (refused.returncode, "`histogram` has been removed" in refused.stderr) == (2, True)
    moved = run("init", guided.url, "--out", out, "--since", "3h", "--force")
    assert moved.returncode == 0, moved.stderr
    assert [source.preset for source in read_config(out / "perfward.yaml", {}, {}).collect.sources] == ["requests"]
    assert (out / "perfward.yaml.1.old").read_bytes() == (RELEASE / "init/perfward.yaml").read_bytes()


def test_the_daemon_that_it_leaves_catches_up_and_judges(guided, tmp_path):
    assert guided.said.splitlines()[-1].strip() == GUIDE[1]
    address = f"127.0.0.1:{free_port()}"
    environment = guided.environment | {"PERFWARD_WEB__LISTEN_ADDRESS": address, "PERFWARD_COLLECT__BACKFILL": "16h"}
    daemon = Process(["sh", "-c", f"exec {GUIDE[1]}"], tmp_path / "daemon.log", cwd=guided.here, env=environment)
    try:

        def metrics():
            assert daemon.popen.poll() is None, daemon.output()
            text = HTTP.get(f"http://{address}/metrics").text
            return 'perfward_collect_lag_seconds{source="requests"} 0.0' in text and text

        text = eventually(metrics, "the daemon to catch up")
        assert set(re.findall(r'^perfward_p_value\{.*?service="(.*?)"', text, re.MULTILINE)) >= {*MUST_PAGE, *QUIET}
        assert 'perfward_windows_total{status="rejected"} 0.0' in text
        lines = HTTP.get(f"http://{address}/api/v1/verdicts", params={"service": "shop/istio"}).text.splitlines()
        assert any(json.loads(line)["firing"] for line in lines)
        assert daemon.stop() == 0
    finally:
        daemon.kill()
