"""Outages page before their window ends, and a service that is gone pages unless someone asked for that."""

import json

import numpy as np
import pytest

from tests.support.in_process import run
from tests.support.known_series import T0, WINDOW
from tests.support.late_samples import TIMES, follow, pod, written
from tests.support.prometheus import Prometheus
from tests.support.remote_write import RECEIVER

BEGAN = 2 * WINDOW + 10  # seconds from `T0`. Scrapes are a minute apart.
AFTER = TIMES > T0 + BEGAN
PAGES = {
    "failing": "errors",
    "counted": "errors",
    "hanging": "no requests completed",
    "vanished": "all its instances are down or gone",
    "crashed": "all its instances are down or gone",
    "k8s/evicted": "all its instances are down or gone",
}


def deployment(name, wanted, ready, present=None, rate=50, **trouble):
    labels, known = {"namespace": "k8s", "deployment": name}, {} if present is None else {"present": present}
    yield from pod(name, "a", rate, labels={"namespace": "k8s", "pod": f"{name}-5d9c7-x2x4p"}, **trouble)
    yield written("kube_deployment_spec_replicas", labels, wanted, **known)
    yield written("kube_deployment_status_replicas_available", labels, ready, **known)


def services():
    for number in range(8):
        yield from pod(f"healthy-{number}", "a", 50)
    yield from pod("failing", "a", 50, failing=np.where(AFTER, 1, 0.01))
    yield from pod("counted", "a", 50, failing=np.where(AFTER, 1, 0.01), counter=0, histogram="own_request_seconds")
    yield from pod("hanging", "a", 50 * ~AFTER)
    yield from pod("hanging", "a", 1, labels={"route": "/healthz", "container": "probe"})
    yield from pod("vanished", "a", 50, live=~AFTER)
    yield from pod("crashed", "a", 50, down=AFTER)
    yield from deployment("evicted", 1, ~AFTER, live=~AFTER, marked=False)
    # None of these may page.
    yield from pod("newcomer", "a", 0.5, live=TIMES > T0 + BEGAN - 200)
    yield from pod("quiet", "a", 0.02, live=~AFTER)
    yield from pod("bursty", "a", 100 * (TIMES % 300 < 120))
    yield from deployment("scaled-to-zero", ~AFTER, ~AFTER, live=~AFTER)
    yield from deployment("draining", ~AFTER, ~AFTER, rate=50 * ~AFTER, live=TIMES < T0 + BEGAN + 240)
    yield from deployment("deleted", 1, 1, ~AFTER, live=~AFTER)
    yield from deployment("unreachable", 1, 1, down=AFTER)
    yield from pod("relabelled", "a", 50, live=~AFTER)
    yield written("up", {"job": "other", "instance": "relabelled-a:80"}, 1, present=AFTER)
    yield from pod("old-name", "a", 50, live=~AFTER, labels={"namespace": "shop"})
    yield from pod("new-name", "a", 50 * AFTER, live=AFTER, labels={"namespace": "shop"})
    for number in range(3):
        yield from pod(f"cut-off-{number}", "a", 50, down=AFTER, labels={"cluster": "far"})


@pytest.fixture(scope="module")
def run_through(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outages")
    with Prometheus(folder, flags=[RECEIVER]) as server, pytest.MonkeyPatch.context() as patch:
        sink = follow(server.url, list(services()), patch, windows=6, tick=15)
        past = run(
            "collect", server.url, "--since", T0 - 36 * WINDOW, "--until", T0 + 5 * WINDOW, "--out", folder / "w.jsonl"
        )
    assert past.returncode == run("replay", folder / "w.jsonl", "--out", folder / "v.jsonl").returncode == 0, (
        past.stderr
    )
    return sink, [json.loads(line) for line in (folder / "v.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("service", PAGES)
def test_an_outage_is_critical_before_its_window_ends_and_stays_one_incident(run_through, service):
    sink, _ = run_through
    time, words = sink.critical_at[service]
    assert (BEGAN < time <= BEGAN + 200, PAGES[service] in words) == (True, True)
    later = [sink.verdicts[service][number] for number in (3, 4)]
    assert {(verdict.severity, verdict.incident_id) for verdict in later} == {("critical", later[0].incident_id)}


def test_nothing_else_fires(run_through):
    sink, _ = run_through
    assert sink.critical_at.keys() == {name for name in list(sink.verdicts) if sink.pages(name)} == PAGES.keys()


def test_a_backtest_has_the_same_pages(run_through):
    assert {verdict["service"] for verdict in run_through[1] if verdict.get("severity") == "critical"} == PAGES.keys()
