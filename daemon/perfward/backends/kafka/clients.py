"""Connection settings for the two Kafka clients, from one configuration."""

from __future__ import annotations

import logging
import ssl
from typing import Any

from aiokafka.partitioner import murmur2

from perfward.backends.kafka.tokens import Tokens
from perfward.config.certificates import trust
from perfward.config.file import read_secret
from perfward.config.schema import Kafka

_UNDOTTED = ("error_cb", "log_level")


def owner(service: str, partitions: int) -> int:
    """The partition that Kafka's Java producer picks for the service's name as a key."""
    return int(murmur2(service.encode()) & 0x7FFFFFFF) % partitions


class Connection:
    """Passwords are read once, here. No secret is part of any repr."""

    def __init__(self, config: Kafka) -> None:
        self.config = config
        sasl = config.sasl
        self.protocol = ("SASL_" if sasl else "") + ("SSL" if config.tls else "PLAINTEXT")
        self.password = read_secret(sasl.password_file) if sasl and sasl.password_file else None
        self.tokens = Tokens(sasl) if sasl and sasl.mechanism == "OAUTHBEARER" else None
        key_file = config.tls.key_password_file if config.tls else None
        self._key_password = read_secret(key_file) if key_file else None
        self.ssl_context = trust(config.tls) if config.tls else None

    def settings(self, **more: object) -> dict[str, Any]:
        """For librdkafka. Underscores in the names of `more` become dots.

        With OAUTHBEARER this raises `UnreachableError` if no token can be had, and the client then takes a second to
        make, since confluent-kafka sleeps before it looks for the token. So make none on the event loop.
        """
        config, tls = self.config, self.config.tls
        settings: dict[str, object] = {
            "bootstrap.servers": ",".join(config.brokers),
            "client.id": "perfward",
            "security.protocol": self.protocol,
            "logger": logging.getLogger("librdkafka"),
            "reconnect.backoff.max.ms": 2000,
            "enable.metrics.push": False,
            "allow.auto.create.topics": False,  # a broker would give one partition, and no compaction
        }
        if config.sasl:
            settings["sasl.mechanism"] = config.sasl.mechanism
            settings["sasl.username"], settings["sasl.password"] = config.sasl.username, self.password
        if self.tokens:
            self.tokens.get()
            settings["oauth_cb"] = self.tokens.for_librdkafka
        if tls:
            settings["ssl.ca.location"] = tls.ca_file or ssl.get_default_verify_paths().cafile
            settings["ssl.certificate.location"], settings["ssl.key.location"] = tls.cert_file, tls.key_file
            settings["ssl.key.password"] = self._key_password
        settings |= {name if name in _UNDOTTED else name.replace("_", "."): value for name, value in more.items()}
        return {name: value for name, value in settings.items() if value is not None}

    def transactional_id(self, suffix: object) -> str:
        """After the state topic, not the group: two groups on one state topic must fence each other too."""
        return f"{self.config.topics.state}-{suffix}"

    def writer(self, suffix: object, **more: object) -> dict[str, Any]:
        """For a producer that fences every earlier one with the same suffix."""
        timeout = int(1000 * self.config.write_timeout_seconds)
        return self.settings(transactional_id=self.transactional_id(suffix), transaction_timeout_ms=timeout, **more)

    def reader(self, **more: object) -> dict[str, Any]:
        """For a consumer that is given its partitions, and commits nothing."""
        usual: dict[str, object] = {
            "group_id": self.config.group,
            "enable_auto_commit": False,
            "enable_auto_offset_store": False,
            "enable_partition_eof": True,
            "isolation_level": "read_committed",
            "fetch_wait_max_ms": 50,
            "fetch_queue_backoff_ms": 10,
        }
        return self.settings(**usual | more)
