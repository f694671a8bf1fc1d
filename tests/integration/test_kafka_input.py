"""What the Kafka daemon makes of its input, and when it refuses to start. See also test_backends.py."""

import json
import sqlite3
from contextlib import closing

import pytest
from confluent_kafka import Consumer, TopicPartition
from confluent_kafka.admin import NewPartitions

from perfward.backends.kafka.clients import owner
from tests.fleet.test_fixtures import V1
from tests.support.kafka import Deployment, Reader, by_service
from tests.support.processes import eventually
from tests.support.simulated import as_line, fleet_lines, replayed


@pytest.fixture
def site(broker, bundle, tmp_path):
    return Deployment(broker, tmp_path, bundle)


def test_flags_alone_give_the_verdicts_of_replay_on_the_default_topics(broker, bundle, start, site, tmp_path):
    lines = fleet_lines(8, 150)
    daemon = start("--profiles", bundle, "--kafka", broker.address).ready()
    site.topics = {kind: f"perfward.{kind}" for kind in site.topics}
    for i, codec in enumerate(["none", "gzip", "snappy", "lz4", "zstd"]):
        site.send(lines[i * 240 : (i + 1) * 240], site.new_producer(compression_type=codec))
    site.assert_verdicts(replayed(bundle, lines, tmp_path))
    eventually(lambda: sum(daemon.metric("perfward_windows_total").values()) == len(lines), "the counters")
    eventually(lambda: set(daemon.metric("perfward_lag_messages").values()) == {0}, "the lag to be 0")
    site.producer.produce(site.topics["windows"], None, "shop-0", partition=1)  # only Kafka has null messages
    site.producer.flush()
    (rejected,) = map(json.loads, site.reader("rejected").wait(1))
    assert (rejected["reason_code"], rejected["topic"], rejected["partition"]) == ("not_json", "perfward.windows", 1)
    assert daemon.post(lines[:1]).status_code == 404
    assert daemon.stop() == 0
    assert {json.loads(line)["level"] for line in daemon.output().splitlines()} <= {"info", "warning"}


def test_windows_with_no_key_or_on_another_partition_reach_their_owner(bundle, start, site, tmp_path):
    lines = fleet_lines(9, 100)
    daemon = start("--config", site.config).ready()
    site.send(lines[:450], site.new_producer(partitioner="consistent_random"))  # librdkafka's own default
    site.reader("verdicts").wait(450)
    for line in lines[450:]:
        site.producer.produce(site.topics["windows"], line, partition=0)
    site.producer.flush()
    site.assert_verdicts(replayed(bundle, lines, tmp_path))
    assert daemon.metric("perfward_forwarded_total")[None] > 0
    state = site.reader("state")
    state.wait(1)
    homes = {(record.key().decode().partition(" ")[2], record.partition()) for record in state.records}
    assert {home for home in homes if home[0]} == {(name, owner(name, 3)) for name in by_service(lines)}


def test_behind_a_transactional_producer_aborted_windows_are_not_judged(broker, bundle, start, site, tmp_path):
    lines = fleet_lines(6, 100)
    daemon = start("--config", site.config).ready()
    producer = site.new_producer(transactional_id=f"{site.name}-upstream")
    producer.init_transactions(60)
    for first in range(0, len(lines), 60):
        producer.begin_transaction()
        site.send([as_line(json.loads(line) | {"throughput": 1}) for line in lines[first : first + 60]], producer)
        producer.abort_transaction(60)
        producer.begin_transaction()
        site.send(lines[first : first + 60], producer)
        producer.commit_transaction(60)
    site.assert_verdicts(replayed(bundle, lines, tmp_path))
    eventually(lambda: set(daemon.metric("perfward_lag_messages").values()) == {0}, "the lag to be 0")
    group = Consumer({"bootstrap.servers": broker.address, "group.id": site.name})
    partitions = [TopicPartition(site.topics["windows"], n) for n in {owner(name, 3) for name in by_service(lines)}]

    def behind():  # by the last transaction's marker, and no more
        return [group.get_watermark_offsets(tp, 10)[1] - tp.offset for tp in group.committed(partitions, 10)]

    eventually(lambda: set(behind()) == {1}, "the group's offsets to follow")


@pytest.mark.parametrize(
    ("partitions", "policy", "remedy"),
    [
        (3, "delete", "cleanup.policy=compact"),
        (3, "compact,delete", "cleanup.policy=compact"),
        (2, "compact", "must match"),
    ],
)
def test_an_unfit_state_topic_is_refused_with_the_remedy(broker, start, site, partitions, policy, remedy):
    broker.create(site.topics["windows"], 3)
    broker.create(site.topics["state"], partitions, cleanup_policy=policy)
    daemon = start("--config", site.config)
    assert daemon.popen.wait(60) == 1
    assert remedy in daemon.output()
    assert "Traceback" not in daemon.output()


def test_state_is_not_split_by_adding_partitions_to_both_topics(broker, start, site):
    daemon = start("--config", site.config).ready()
    site.send(fleet_lines(6, 5))
    site.reader("verdicts").wait(30)
    assert daemon.stop() == 0
    for future in broker.admin.create_partitions(
        [NewPartitions(site.topics[t], 5) for t in ("windows", "state")]
    ).values():
        future.result()
    daemon = start("--config", site.config)
    assert daemon.popen.wait(60) == 1
    assert "was written for 3 partitions" in daemon.output()


def test_an_input_topic_made_anew_is_read_from_its_start(broker, bundle, start, site, tmp_path):
    lines = fleet_lines(3, 80)
    daemon = start("--config", site.config).ready()
    site.send(lines[:90])
    site.reader("verdicts").wait(90)
    assert daemon.stop() == 0
    name = site.topics["windows"]
    broker.delete(name)
    broker.create(name, 3)
    site.send(lines[90:], site.new_producer())
    start("--config", site.config)
    site.assert_verdicts(replayed(bundle, lines, tmp_path))
    assert not Reader(broker, site.topics["rejected"]).poll()


def test_a_state_topic_in_format_version_1_is_resumed(broker, start, tmp_path):
    site = Deployment(broker, tmp_path, V1 / "shop.bundle", partitions=1)
    broker.create(site.topics["state"], 1, cleanup_policy="compact")
    with closing(sqlite3.connect(f"{(V1 / 'state/perfward.sqlite3').as_uri()}?immutable=1", uri=True)) as db:
        for service, part, value in db.execute("SELECT service, part, value FROM state"):
            site.producer.produce(site.topics["state"], value, f"{part} {service}")
    progress = b'{"version":1,"topic":"older.windows","topic_id":"x","partitions":1,"offset":104}'
    site.producer.produce(site.topics["state"], progress, "progress")
    site.producer.flush()
    daemon = start("--config", site.config).ready()
    assert len(daemon.get("/api/v1/corrections").text.splitlines()) == 2
    site.send((V1 / "next.jsonl").read_bytes().splitlines())
    assert json.loads(site.reader("verdicts").wait(10)[0])["incident_id"] == "shop@2026-01-05T08:00:00Z"
