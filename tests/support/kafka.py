"""Real Kafka brokers, and a client's view of one daemon's topics."""

import fcntl
import json
import os
import signal
import subprocess
import uuid
from collections import defaultdict
from contextlib import suppress

from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from tests.support.processes import QUICK_JVM, ROOT, Process, eventually, free_port, program, unavailable

LIBS = ROOT / ".cache/kafka/libs"
QUIET = {"log_level": 0}


class Broker:
    """One node or several, each both broker and controller."""

    def __init__(self, folder, nodes=1, listeners=None, settings=None, format_options=()):
        java = program("java", "default-jre-headless maven")
        if not LIBS.is_dir():
            unavailable("Kafka is missing: install maven, then run `make servers`")
        self._java = [java, "-Xmx512m", *QUICK_JVM, "-cp", f"{LIBS}/*"]
        self.folder, self.nodes = folder, {}
        protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **(listeners or {})}
        self.addresses = [{name: f"127.0.0.1:{free_port()}" for name in protocols} for _ in range(nodes)]
        self.address = ",".join(node["PLAINTEXT"] for node in self.addresses)
        cluster_id, formatting = "A" + uuid.uuid4().hex[:20] + "A", []
        for node, addresses in enumerate(self.addresses):
            properties = {
                "process.roles": "broker,controller",
                "node.id": node,
                "controller.quorum.voters": ",".join(f"{i}@{a['CONTROLLER']}" for i, a in enumerate(self.addresses)),
                "controller.listener.names": "CONTROLLER",
                "listeners": ",".join(f"{name}://{address}" for name, address in addresses.items()),
                "listener.security.protocol.map": ",".join(f"{name}:{kind}" for name, kind in protocols.items()),
                "log.dirs": folder / f"data-{node}",
                "auto.create.topics.enable": "false",
                "offsets.topic.replication.factor": nodes,
                "offsets.topic.num.partitions": 3,
                "transaction.state.log.replication.factor": nodes,
                "transaction.state.log.min.isr": max(1, nodes - 1),
                "transaction.state.log.num.partitions": 3,
                "group.initial.rebalance.delay.ms": 0,
                "group.min.session.timeout.ms": 2000,
                "log.cleaner.backoff.ms": 2000,
                "log.cleaner.dedupe.buffer.size": 2**24,
                **(settings or {}),
            }
            (folder / f"{node}.properties").write_text("".join(f"{k}={v}\n" for k, v in properties.items()))
            command = ["kafka.tools.StorageTool", "format", "-t", cluster_id, "-c", folder / f"{node}.properties"]
            formatting.append(
                subprocess.Popen(
                    [*self._java, *command, *format_options], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
                )
            )
        assert [process.wait() for process in formatting] == [0] * nodes
        self.admin = _admin(self.address)

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for node in list(self.nodes):
            self.kill(node)

    def start(self):
        for node in set(range(len(self.addresses))) - set(self.nodes):
            command = [*self._java, "kafka.Kafka", self.folder / f"{node}.properties"]
            self.nodes[node] = Process(command, self.folder / f"{node}.log")
        eventually(self._all_up, f"the brokers (see {self.folder})", 180)

    def kill(self, node=0):
        self.nodes.pop(node).kill()

    def create(self, name, partitions, **settings):
        config = {key.replace("_", "."): value for key, value in settings.items()}
        self.admin.create_topics([NewTopic(name, partitions, len(self.addresses), config=config)])[name].result()
        eventually(lambda: name in self.admin.list_topics(timeout=10).topics, f"the topic {name}")

    def delete(self, name):
        self.admin.delete_topics([name])[name].result()
        eventually(lambda: name not in self.admin.list_topics(timeout=10).topics, f"the topic {name} to go")

    def _all_up(self):
        try:
            return len(self.admin.list_topics(timeout=1).brokers) == len(self.addresses)
        except KafkaException:
            return False


class SharedBroker(Broker):
    """One for all of pytest's workers. The first that asks starts it in `folder`, and `stop_shared` ends it."""

    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        with (folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (folder / "started").exists():
                super().__init__(folder)
                self.__enter__()
                (folder / "started").write_text(json.dumps([self.nodes[0].popen.pid, self.addresses]))
        self.addresses = json.loads((folder / "started").read_text())[1]
        self.address = self.addresses[0]["PLAINTEXT"]
        self.admin = _admin(self.address)


def stop_shared(folder):
    if (folder / "started").exists():
        with suppress(ProcessLookupError):
            os.kill(json.loads((folder / "started").read_text())[0], signal.SIGKILL)


def _admin(address):
    return AdminClient({"bootstrap.servers": address, "reconnect.backoff.max.ms": 500, **QUIET})


class Reader:
    """Everything in a topic so far."""

    def __init__(self, broker, topic, isolation="read_committed"):
        settings = {"bootstrap.servers": broker.address, "group.id": "tests", "isolation.level": isolation}
        self._consumer = Consumer(settings | QUIET | {"enable.auto.commit": False, "fetch.wait.max.ms": 50})
        partitions = eventually(lambda: self._consumer.list_topics(topic, 30).topics[topic].partitions, topic)
        self._consumer.assign([TopicPartition(topic, number, -2) for number in partitions])
        self.records = []

    def poll(self):
        while batch := self._consumer.consume(10_000, 0.3):
            self.records += [record for record in batch if not record.error()]
        return self.records

    def wait(self, count, seconds=120):
        eventually(lambda: len(self.poll()) >= count, f"{count} records", seconds)
        return [record.value() for record in self.records]


class Deployment:
    """Topics and a group of their own, and the configuration that names them."""

    def __init__(self, broker, folder, bundle, partitions=3, **kafka):
        self.broker, self.name = broker, f"t{uuid.uuid4().hex[:8]}"
        self.topics = {kind: f"{self.name}.{kind}" for kind in ("windows", "verdicts", "rejected", "state", "actions")}
        settings = {"brokers": broker.address.split(","), "group": self.name, "topics": self.topics}
        settings |= {"partitions": partitions, "session_timeout_seconds": 4, "write_timeout_seconds": 6, **kafka}
        self.config = folder / f"{self.name}.yaml"
        self.config.write_text(json.dumps({"profiles": [{"bundle": str(bundle)}] if bundle else [], "kafka": settings}))
        self.producer = self.new_producer()

    def new_producer(self, **settings):
        usual = {"bootstrap.servers": self.broker.address, "partitioner": "murmur2_random", "enable.idempotence": True}
        return Producer(usual | QUIET | {name.replace("_", "."): value for name, value in settings.items()})

    def send(self, lines, producer=None):
        producer, failures = self.producer if producer is None else producer, []
        for line in lines:
            key = json.loads(line)["service"]
            producer.produce(self.topics["windows"], line, key, on_delivery=lambda error, _: failures.append(error))
        assert producer.flush(120) == 0
        assert not any(failures)

    def reader(self, kind, **options):
        return Reader(self.broker, self.topics[kind], **options)

    def assert_verdicts(self, expected):
        """Committed verdicts are the expected ones, once each, in each service's order. Aborted ones equal them."""
        assert by_service(self.reader("verdicts").wait(len(expected))) == by_service(expected)
        assert set(self.reader("verdicts", isolation="read_uncommitted").wait(len(expected))) == set(expected)


def by_service(lines):
    grouped = defaultdict(list)
    for line in lines:
        grouped[json.loads(line)["service"]].append(line)
    return grouped
