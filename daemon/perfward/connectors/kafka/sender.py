"""Send one record to the partition that owns its service."""

from __future__ import annotations

from confluent_kafka import KafkaError, Producer

from perfward.connectors.kafka.clients import Connection, owner
from perfward.connectors.kafka.topics import TIMEOUT, Cluster
from perfward.connectors.kafka.trouble import DENIED, denied
from perfward.errors import OperationError


def send(connection: Connection, service: str, message: bytes) -> None:
    name, cluster = connection.config.topics.windows, Cluster(connection)
    cluster.brokers()
    if (topic := cluster.find(name)) is None:
        raise OperationError(f"there is no topic {name}; start the daemon first, or pass its --config")
    results: list[KafkaError | None] = []
    producer = Producer(connection.settings(message_timeout_ms=int(1000 * TIMEOUT), log_level=0))
    producer.produce(name, message, service, owner(service, topic.partitions), lambda error, _: results.append(error))
    producer.flush()
    if (error := results[0]) is not None:
        if error.code() in DENIED:
            raise denied(connection.config, f"Write on the topic {name}")
        raise OperationError(f"{name} did not confirm the record ({error.str()}); run `perfward doctor`")
