"""Damage is named and stops the daemon. A message on which perfward itself fails does not."""

import json
from contextlib import closing

import pytest
from confluent_kafka import Consumer, TopicPartition

from perfward.backends.sqlite import store
from perfward.backends.sqlite.database import DamageError
from tests.support.backends import Kafka, Sqlite
from tests.support.kafka import Broker, Deployment, by_service
from tests.support.mixed import mixed_lines
from tests.support.processes import clock_at, eventually, perfward
from tests.support.simulated import EPOCH, WINDOW, replayed, write_shop_files

FAIL_AFTER_LEARNING = """
from perfward.service.detector import Detector
judge = Detector.judge
def failing(self, window):
    verdict = judge(self, window)
    if window.service.endswith("-0") and verdict.start[11:16] in ("00:00", "05:45", "06:00", "09:00"):
        raise ArithmeticError("injected")
    return verdict
Detector.judge = failing
"""


@pytest.fixture(scope="module")
def lines():
    return mixed_lines(2, 2, 130)


@pytest.fixture(params=["sqlite", "kafka"])
def backend(request, start, bundle, tmp_path):
    if request.param == "sqlite":
        return Sqlite(start, tmp_path, bundle)
    return Kafka(start, tmp_path, bundle, request.getfixturevalue("broker"))


@pytest.fixture
def stock(tmp_path):
    """With Kafka's defaults: it creates any topic that is asked about, and transactions need three brokers."""
    settings = {"auto.create.topics.enable": "true", "transaction.state.log.replication.factor": 3}
    with Broker(tmp_path, settings=settings) as broker:
        yield broker


def stops(daemon, *words):
    assert daemon.popen.wait(90) == 1
    last = daemon.output().splitlines()[-1]
    assert all(word in last for word in words), last
    assert "Traceback" not in last


def test_a_message_that_raises_is_set_aside_and_its_service_keeps_its_last_good_state(backend, bundle, lines, tmp_path):
    bad = [lines[4 * window + service] for window in (0, 69, 72, 108) for service in (0, 2)]
    expected = replayed(bundle, [line for line in lines if line not in bad], tmp_path)
    backend.start(patch=FAIL_AFTER_LEARNING)
    backend.send(lines[:300])
    backend.verdicts(294)
    backend.daemon.kill()
    backend.start(patch=FAIL_AFTER_LEARNING)
    backend.send(lines[300:400])
    backend.verdicts(394)
    backend.send(lines[400:])
    assert by_service(backend.verdicts(len(expected))) == by_service(expected)
    rejected = [json.loads(line) for line in backend.rejected(len(bad))]
    assert sorted(record["message"].encode() for record in rejected) == sorted(bad)
    assert all(r["reason_code"] == "internal_error" and "ArithmeticError: injected" in r["reason"] for r in rejected)
    backend.wait_for_metric("perfward_set_aside_total", {None: 2})
    assert "in failing" in backend.daemon.output()  # the traceback


def test_a_bundle_of_another_unit_does_not_end_an_incident(backend, start, lines, tmp_path):
    write_shop_files(tmp_path)
    space = tmp_path / "space.yaml"
    space.write_text(space.read_text().replace("unit: requests", "") + "\nunit: bytes\n")
    built = perfward("profiles", "build", "--space", space, tmp_path / "measurements.csv", "--out", tmp_path / "bytes")
    assert built.returncode == 0, built.stderr
    then = clock_at(EPOCH + 70 * WINDOW)
    backend.start(patch=then)
    backend.send(lines[:280])
    backend.wait_for_metric("perfward_anomaly_firing", dict.fromkeys(by_service(lines), 1))
    right = json.loads(backend.config.read_text())["profiles"]
    backend.configure(profiles=[{"bundle": "bytes"}])
    backend.reload(successful=0)
    assert backend.daemon.stop() == 0
    stops(start("--config", backend.config), "is firing", "'requests'", "'bytes'")
    backend.configure(profiles=right)
    backend.start(patch=then)
    backend.wait_for_metric("perfward_anomaly_firing", dict.fromkeys(by_service(lines), 1))


def test_a_damaged_file_is_named_and_an_export_mends_it(start, bundle, lines, tmp_path):
    backend, path = Sqlite(start, tmp_path, bundle), tmp_path / "state/perfward.sqlite3"
    backend.start()
    backend.send(lines[:280])
    assert backend.state("export", "--out", tmp_path / "backup").returncode == 0
    assert backend.daemon.stop() == 0
    whole = path.read_bytes()
    for content in (whole[:4096] + bytes(4096) + whole[8192:], b""):
        path.write_bytes(content)
        stops(start("--config", backend.config), str(path), "is damaged", "state import")
        assert "is damaged" in backend.state("export", "--out", tmp_path / "other").stderr
    assert backend.state("import", tmp_path / "backup", "--force").returncode == 0
    backend.start()
    backend.send(lines[280:])
    assert backend.verdicts(0) == replayed(bundle, lines, tmp_path)[280:]


def test_no_zeroed_page_of_the_state_goes_unnoticed(tmp_path):
    parts = [(f"s{n}", "part", bytes([n + 1]) * size) for n, size in enumerate((10, 2900, 4100, 9000, 20_000) * 2)]
    stored = store.SqliteStore(tmp_path, 10)
    stored.commit(parts, {})
    stored.close()
    path = tmp_path / "perfward.sqlite3"
    whole = path.read_bytes()
    for start in range(0, len(whole), 4096):
        path.write_bytes(whole[:start] + bytes(4096) + whole[start + 4096 :])
        with pytest.raises(DamageError), closing(store.SqliteStore(tmp_path, 10)) as damaged:
            list(damaged.services())


def test_a_broker_with_no_transactions_and_then_deleted_topics_are_named(stock, start, bundle, lines, tmp_path):
    backend = Kafka(start, tmp_path, bundle, stock, partitions=2)
    site, expected = backend.site, replayed(bundle, lines, tmp_path)
    backend.daemon, remedy = start("--config", site.config), "transaction.state.log.replication.factor"
    eventually(lambda: remedy in backend.daemon.get("/-/ready").text, "the reason why it is not ready")
    assert remedy in backend.daemon.output()
    stock.create("__transaction_state", 3, cleanup_policy="compact", min_insync_replicas="1")
    backend.send(lines[:280])
    backend.verdicts(280)
    with closing(Consumer({"bootstrap.servers": stock.address, "group.id": site.name})) as group:
        places = [TopicPartition(site.topics["windows"], number) for number in range(2)]
        eventually(lambda: sum(max(own.offset, 0) for own in group.committed(places, 10)) == 280, "the group's offsets")
    assert backend.state("export", "--out", tmp_path / "backup").returncode == 0

    stock.delete(site.topics["state"])
    backend.send(lines[280:])
    stops(backend.daemon, site.topics["state"], "has been deleted")
    stops(start("--config", site.config), site.topics["state"], "has been deleted")
    assert "has been deleted" in perfward("doctor", "--config", site.config).stdout
    assert site.topics["state"] not in stock.admin.list_topics(timeout=10).topics
    stock.create(site.topics["state"], 2, cleanup_policy="compact")
    stops(start("--config", site.config), site.topics["state"], "has lost the records")

    assert backend.state("import", tmp_path / "backup").returncode == 0
    backend.start()
    assert by_service(backend.verdicts(len(expected))) == by_service(expected)
    stock.delete(site.topics["windows"])
    stops(backend.daemon, site.topics["windows"], "has been deleted")
    assert site.topics["windows"] not in stock.admin.list_topics(timeout=10).topics


def test_input_that_kafka_deleted_before_it_was_judged_is_counted(broker, start, bundle, lines, tmp_path):
    backend = Kafka(start, tmp_path, bundle, broker, partitions=1)
    topic = backend.site.topics["windows"]

    def delete_before(offset):
        for future in broker.admin.delete_records([TopicPartition(topic, 0, offset)]).values():
            future.result()

    broker.create(topic, 1)
    backend.send(lines[:40])
    delete_before(20)  # before perfward's time, so it is no loss
    backend.start()
    backend.verdicts(20)
    assert backend.daemon.metric("perfward_lost_messages_total") == {None: 0}
    assert backend.daemon.stop() == 0
    backend.send(lines[40:100])
    delete_before(72)
    backend.start()
    assert len(backend.verdicts(48)) == 48
    backend.wait_for_metric("perfward_lost_messages_total", {None: 32})
    (told,) = [json.loads(line) for line in backend.daemon.output().splitlines() if "retention" in line]
    assert (told["level"], told["from_offset"], told["count"]) == ("error", 40, 32)


def test_doctor_tries_the_request_that_the_daemon_makes(broker, start, bundle, tmp_path):
    site = Deployment(broker, tmp_path, bundle, partitions=20_000)  # more than a broker makes at once
    examined = perfward("doctor", "--config", site.config)
    failed = [line for line in examined.stdout.splitlines() if line.startswith("FAILED cannot create")]
    assert (examined.returncode, len(failed)) == (1, 3), examined.stdout
    stops(start("--config", site.config), failed[0].partition("starts: ")[2])
