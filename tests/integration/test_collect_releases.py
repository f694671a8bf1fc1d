"""Canaries in a real Prometheus, told apart in each way that a release can be known. The services are simulated."""

import json
import time
from itertools import chain, pairwise

import pytest

from benchmarks.onboarding.cluster import HTTP, STACKS, Cluster, labels_of
from tests.support.in_process import run
from tests.support.prometheus import Prometheus

KINDS = ("labelled", "info", "image", "in-place", "suffixed")
FLAGGER = dict.fromkeys(("new", "mesh", "refusing", "hung", "promoted"), "2.0") | {"same": "1.9", "unnamed": ""}


def history(cluster):
    during = cluster.during(3, 4)
    for kind in KINDS:
        for pod, version, live, rate, mean in (
            ("stable", "1.9", cluster.always, 18, 0.04),
            ("new", "2.0", during, 2, 0.1),
        ):
            name = f"{kind}-7c9dbc{'bc'[pod == 'new']}-x2kqb"
            job = f"{kind}-{'canary' if pod == 'new' else 'primary'}" if kind == "suffixed" else kind
            target = labels_of(f"namespace=shop job={job} instance={name}:80 pod={name}")
            own = {"version": version} if kind in ("labelled", "suffixed") else {}
            if kind == "in-place" and pod == "new":  # one host, which runs the old release before and after
                yield cluster.gauge("shop_build_info", target | {"version": "1.9"}, 1, ~during)
                yield cluster.gauge("shop_build_info", target | {"version": version}, 1, during)
                yield from cluster.histogram(HTTP, target | {"route": "/a"}, rate, 0.04 + 0.06 * during)
                continue
            yield from cluster.histogram(HTTP, target | own | {"route": "/a"}, rate, mean, live)
            if kind in ("info", "in-place"):
                yield cluster.gauge("shop_build_info", target | {"version": version}, 1, live)
            elif kind == "image":
                container = {"namespace": "shop", "pod": name, "container": "app", "image": f"shop/app:{version}"}
                yield cluster.gauge("kube_pod_container_info", container, 1, live)


def flagger(cluster):
    """Each has NAME-primary on 1.9, and for an hour NAME beside it. `promoted` goes on to 2.0."""
    during, after = cluster.during(3, 4), cluster.during(3.8, 9)
    for name, version in FLAGGER.items():
        primaries = [("1.9", ~after), ("2.0", after)] if name == "promoted" else [("1.9", cluster.always)]
        sides = [*((f"{name}-primary", tag, live) for tag, live in primaries), (name, version, during)]
        for i, (workload, tag, live) in enumerate(sides):
            pod, canary = f"{workload}-7c9dbc{'bcd'[i]}-x2kqb", workload == name
            if tag and name != "unnamed":
                container = {"namespace": "shop", "pod": pod, "container": "app", "image": f"shop/app:{tag}"}
                yield cluster.gauge("kube_pod_container_info", container, 1, live)
            labels = labels_of(f"namespace=shop job={workload} instance={pod}:80 pod={pod} route=/a code=200")
            metric, unit, rate = HTTP, 1, 2 if canary else 18
            if name == "mesh":
                labels = labels_of(STACKS["istio"].labels.format(pod=pod, name=workload, ns="shop", path="/a"))
                metric, unit = STACKS["istio"].histogram, 1000
            if canary and name in ("refusing", "hung"):
                labels |= {"code": "404"} if name == "refusing" else {"route": "/healthz"}
            slow = canary and name != "promoted"
            yield from cluster.histogram(metric, labels, rate, unit * (0.1 if slow else 0.04), live)


def halves(cluster):
    """Two versions with half of the traffic each, and from the fifth hour a fault in both."""
    for version in ("a", "b"):
        target = labels_of(f"namespace=shop job=halves instance={version}:80 version={version} route=/a")
        yield from cluster.histogram(HTTP, target, 10, 0.04 * (1 + 9 * cluster.during(5, 9)))


@pytest.fixture(scope="module")
def collected(tmp_path_factory):
    folder, cluster = tmp_path_factory.mktemp("releases"), Cluster(1, int(time.time()) // 300 * 300, 0.25)
    with Prometheus(folder).load(chain(history(cluster), flagger(cluster), halves(cluster))) as server:
        result = run("collect", server.url, "--since", "5h")
    assert result.returncode == 0, result.stderr
    (folder / "w.jsonl").write_text(result.stdout)
    verdicts = run("replay", folder / "w.jsonl").stdout
    return [[json.loads(line) for line in text.splitlines()] for text in (result.stdout, verdicts)]


@pytest.mark.parametrize("kind", KINDS)
def test_each_release_has_its_own_routes_while_both_are_live_and_a_slow_canary_pages(collected, kind):
    windows, verdicts = ([own for own in records if own["service"] == f"shop/{kind}"] for records in collected)
    split = [window for window in windows if "releases" in window]
    assert len(split) == 12
    assert {window["config"]["release"] for window in windows} == {"1.9"}
    for window in split[1:]:
        old, new = (window["releases"][release]["/a"] for release in ("1.9", "2.0"))
        assert old["count"] + new["count"] == pytest.approx(window["routes"]["/a"]["count"], abs=2)
        assert (old["sum"] / old["count"], new["sum"] / new["count"]) == pytest.approx((0.04, 0.1), rel=0.15)
    causes = {verdict["cause"]["summary"][:24] for verdict in verdicts if verdict["firing"]}
    assert (causes, verdicts[-1]["firing"]) == ({"release 2.0 has latency "}, False)


def of(collected, name):
    return ([own for own in records if own["service"] == f"shop/{name}"] for records in collected)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("new", "2.0 has latency"),
        ("mesh", "2.0 has latency"),
        ("refusing", "2.0 has refusals"),
        ("same", "1.9 (canary) has latency"),
        ("unnamed", "(unnamed) (canary) has latency"),
    ],
)
def test_flaggers_two_workloads_are_one_service_whose_canary_is_judged(collected, name, cause):
    windows, verdicts = of(collected, name)
    assert not any(window["service"].endswith("-primary") for window in collected[0])
    assert {window.get("config", {}).get("release") for window in windows} == {None if name == "unnamed" else "1.9"}
    assert {verdict["cause"]["summary"][8 : 8 + len(cause)] for verdict in verdicts if verdict["firing"]} == {cause}
    assert not verdicts[-1]["firing"]


def test_a_canary_that_answers_only_probes_is_listed_with_no_routes(collected):
    windows, _ = of(collected, "hung")
    assert [window["releases"]["2.0"] for window in windows if "releases" in window] == [{}] * 12


def test_a_promotion_makes_no_second_canary(collected):
    windows, verdicts = of(collected, "promoted")
    assert {name for window in windows for name in window.get("releases", ())} == {"1.9", "2.0"}
    assert (windows[-1]["config"]["release"], any(verdict["firing"] for verdict in verdicts)) == ("2.0", False)


def test_an_even_split_does_not_flip_the_release_and_a_fault_in_both_is_no_releases(collected):
    windows, verdicts = of(collected, "halves")
    assert sum(one["config"] != other["config"] for one, other in pairwise(windows)) == 0
    assert (verdicts[-1]["cause"]["signal"], verdicts[-1]["cause"]["since"]) == ("latency", {})
