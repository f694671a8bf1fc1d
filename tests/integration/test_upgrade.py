"""Today's daemon takes over from the release, on Kafka and beside Prometheus."""

import base64
import json
import shutil
import time
from datetime import datetime

import pytest
import yaml
from confluent_kafka import TopicCollection

from benchmarks.onboarding.score import Fault
from tests.support.kafka import Deployment
from tests.support.known_series import documented_source
from tests.support.processes import eventually
from tests.support.prometheus import Prometheus, promtool
from tests.support.release import AFTER, BEFORE, BUNDLE, RELEASE, WithRequests, assert_carried_on, assert_restored
from tests.support.throughput_history import HISTOGRAM, fleet, name

HOUR = 3600


def left_on_kafka(broker, folder, release, sent):
    """Topics as the release left them."""
    site = Deployment(broker, folder, BUNDLE)
    windows, state = site.topics["windows"], site.topics["state"]
    broker.create(windows, 3)
    broker.create(state, 3, cleanup_policy="compact")
    site.send(sent)
    topic_id = str(broker.admin.describe_topics(TopicCollection([windows]))[windows].result().topic_id)
    for record in map(json.loads, (release / "state-topic.jsonl").read_bytes().splitlines()):
        value = record["value"] and base64.b64decode(record["value"])
        if record["key"] == "progress":  # the broker chooses a topic's id, so the recorded one cannot be had again
            value = json.dumps(json.loads(value) | {"topic": windows, "topic_id": topic_id})
        site.producer.produce(state, value, record["key"], record["partition"])
    assert site.producer.flush(60) == 0
    return site


def test_incidents_a_canary_and_corrections_of_both_kinds_of_service_go_on(broker, start, tmp_path):
    site = left_on_kafka(broker, tmp_path, WithRequests.FOLDER, WithRequests.BEFORE)
    WithRequests.assert_restored(start("--config", site.config).ready())
    site.send(WithRequests.AFTER)
    WithRequests.assert_carried_on(site.reader("verdicts").wait(len(WithRequests.AFTER)))


def test_an_incident_in_the_state_topic_goes_on_and_resolves(broker, start, tmp_path):
    site = left_on_kafka(broker, tmp_path, RELEASE, BEFORE)
    daemon = start("--config", site.config).ready()
    assert_restored(daemon)
    site.send(AFTER)
    assert_carried_on(site.reader("verdicts").wait(len(AFTER)))
    eventually(lambda: sum(daemon.metric("perfward_windows_total").values()) >= len(AFTER), "the counters")
    assert sum(daemon.metric("perfward_windows_total").values()) == len(AFTER)  # nothing was read twice


def test_the_init_folder_with_the_manuals_queries_runs_a_daemon_that_collects_and_judges(start, tmp_path):
    folder = shutil.copytree(RELEASE / "init", tmp_path / "init")
    promtool("check", "rules", folder / "rules.yml")
    end = int(time.time()) // 300 * 300 + 600
    fault = Fault(name(0), "errors", end - 4 * HOUR, end - 3 * HOUR)
    with Prometheus(tmp_path / "prometheus").load(fleet(7, end, 2, 1, [fault])) as server:  # the service that init saw
        collect = {"url": server.url, "sources": [documented_source(HISTOGRAM, "status", "shop_build_info")]}
        config = yaml.safe_load((folder / "perfward.yaml").read_text()) | {"collect": collect}
        (folder / "perfward.yaml").write_text(json.dumps(config))
        daemon = start("--config", folder / "perfward.yaml").ready()
        eventually(lambda: daemon.metric("perfward_collect_lag_seconds") == {"custom": 0}, "the daemon to catch up")
        verdicts = [json.loads(line) for line in daemon.verdicts()]
        assert daemon.metric("perfward_windows_total")["rejected"] == 0
    assert len(verdicts) == pytest.approx(2 * 288, abs=30)
    firing = [datetime.fromisoformat(verdict["start"]).timestamp() for verdict in verdicts if verdict["firing"]]
    assert any(fault.start <= moment < fault.end for moment in firing)
    assert (verdicts[-1]["status"], verdicts[-1]["firing"]) == ("normal", False)
