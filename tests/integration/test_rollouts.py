"""A real daemon's gate, asked by a pipeline and by both controllers over many rollouts of a simulated service."""

import json
import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from perfward.demo.web_service import USUAL, State, WebService
from tests.support.backends import Kafka, Sqlite
from tests.support.controllers import ADDRESS, Argo, Flagger
from tests.support.processes import HTTP, ROOT, clock_at, eventually, perfward
from tests.support.request_windows import beside
from tests.support.simulated import WINDOW, as_line

NAME, BAD = "shop/checkout", State(failing=0.1)


class Cluster:
    """Time runs as fast as windows are sent."""

    def __init__(self, backend):
        backend.start()
        self.backend, self.web, self.sent, self.stable = backend, WebService(NAME), 0, "1.0"
        self.first, self.url = int(time.time()) * 1000 - 900 * WINDOW, backend.daemon.url
        self.run(300)

    def run(self, count, canary=None, state=USUAL):
        lines = []
        for i in range(self.sent, self.sent + count):
            window = self.web.window(i * WINDOW, {"release": self.stable}, USUAL if canary else state)
            if canary:
                window = beside(window, canary, WebService(NAME, i, 4).window(i * WINDOW, {}, state))
            lines.append(as_line(window | {"start": self.first + i * WINDOW}))
        self.sent += count
        self.backend.send(lines)
        last = {NAME: (self.first + (self.sent - 1) * WINDOW) / 1000}
        self.backend.wait_for_metric("perfward_last_window_timestamp_seconds", last)

    def roll_out(self, controller, canary, state=USUAL, outage_at=None):
        """What became of it, and after how many windows. With no `canary`, the windows do not tell it apart."""
        for windows in range(20):
            if windows == outage_at:
                self.backend.daemon.kill()
                assert [controller.tick(self.url) for _ in range(10)] == [None] * 10
                self.backend.start()
                self.url = self.backend.daemon.url
            for _ in range(5):
                if outcome := controller.tick(self.url):
                    return outcome, windows
            self.run(1, canary, state)
        return "waiting", 20

    def gate(self, *more):
        return perfward("gate", NAME, "--url", self.url, *more)


@pytest.mark.parametrize("controller", [Flagger, Argo])
def test_each_rollout_is_decided_on_its_own_evidence(start, tmp_path, bundle, controller):
    cluster = Cluster(Sqlite(start, tmp_path, bundle))

    def ends(revision, canary, state=USUAL, **more):
        outcome, windows = cluster.roll_out(controller(revision), canary, state, **more)
        assert windows >= 2
        return outcome

    assert ends("a", "2.0") == "promoted"
    assert ends("b", "2.1", BAD) == "rolled back"  # while the last window still has the canary that passed
    assert ends("c", "2.1") == "promoted"  # the same name, mended, and with no window in between
    assert ends("d", "2.1", BAD) == "rolled back"
    cluster.run(1)
    assert ends("c", "2.1") == "promoted"
    cluster.stable = "2.1"
    cluster.run(1)
    assert ends("first", "1.0", BAD) == "rolled back"  # a revert that no longer works
    cluster.run(12)
    assert ends("first again", "1.0") == "promoted"
    cluster.stable = "1.0"
    cluster.run(12)
    assert ends("settings", None) == "promoted"
    assert ends("bad settings", None, BAD) == "rolled back"
    cluster.run(14)
    assert ends("bad settings", None, BAD) == "rolled back"  # a retry
    cluster.run(12)
    assert ends("e", "3.0", outage_at=2) == "promoted"


def test_on_kafka_a_worker_that_does_not_own_the_service_decides_too(start, tmp_path, bundle, broker):
    cluster = Cluster(Kafka(start, tmp_path, bundle, broker, partitions=2))
    owner, other = cluster.backend.daemon, start("--config", cluster.backend.config).ready()
    eventually(lambda: [len(own.metric("perfward_lag_messages")) for own in (owner, other)] == [1, 1], "a share each")
    eventually(lambda: owner.metric("perfward_services") != other.metric("perfward_services"), "an owner")
    owner, other = (owner, other) if owner.metric("perfward_services")[None] else (other, owner)
    cluster.backend.daemon, cluster.url = owner, other.url
    cluster.run(8, "2.0")
    eventually(lambda: other.get("/api/v1/gate", service=NAME, release="2.0").json()["result"] == "pass", "the pass")
    assert cluster.roll_out(Flagger("a"), "2.0", BAD)[0] == "rolled back"


def test_a_pipeline_is_not_answered_by_an_earlier_rollout(start, tmp_path, bundle):
    cluster = Cluster(Sqlite(start, tmp_path, bundle))

    def waiting(canary, state, *options):
        with ThreadPoolExecutor(1) as pool:
            quick = "from perfward.cli import gate; gate.POLL_SECONDS = 0.1; import perfward.__main__"
            log = tmp_path / f"{cluster.sent}.log"
            program = f"import sys; sys.stderr = open({str(log)!r}, 'w', 1)\n{quick}"
            asked = pool.submit(perfward, "gate", NAME, "--url", cluster.url, "--wait", "2m", *options, program=program)
            eventually(lambda: log.exists() and "Waiting" in log.read_text(), "the first answer")
            cluster.run(12, canary, state)
        return asked.result()

    failed = waiting("2.0", BAD, "--release", "2.0")
    assert (failed.returncode, failed.stdout[:29]) == (3, "fail: Release 2.0 has errors ")
    assert cluster.gate().returncode == 3
    cluster.run(1)
    passed = waiting("2.0", USUAL, "--release", "2.0", "--json")
    assert (passed.returncode, json.loads(passed.stdout)["against"]) == (0, "1.0")
    assert [cluster.gate(*options).returncode for options in ((), ("--release", ""), ("--wait", "1s"))] == [4, 4, 4]
    assert HTTP.get(f"{cluster.url}/api/v1/gate?service={NAME}&release=").json()["result"] == "pending"
    assert waiting("2.1", BAD).returncode == 3
    assert waiting("2.2", USUAL).returncode == 0

    assert HTTP.get(f"{cluster.url}/api/v1/gate").status_code == 400
    assert HTTP.post(f"{cluster.url}/api/v1/gate/pass", content=b"[").status_code == 400
    cluster.backend.daemon.kill()
    assert cluster.gate("--release", "2.2").returncode == 1
    for hours, code in ((0, 0), (2, 4)):  # by then the service has stopped, and may be on its way back
        cluster.backend.start(patch=clock_at(int(time.time() + 3600 * hours) * 1000))
        cluster.url = cluster.backend.daemon.url
        assert cluster.gate("--release", "2.2").returncode == code
        cluster.backend.daemon.kill()


def test_the_examples_call_the_service_that_the_charts_instructions_install():
    release, namespace = re.search(
        r"helm install (\S+) \S+ --namespace (\S+)", (ROOT / "docs/kubernetes.md").read_text()
    ).groups()
    assert f"http://{release}.{namespace}:9464" == ADDRESS
