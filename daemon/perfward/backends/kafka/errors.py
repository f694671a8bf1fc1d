"""Kafka's errors in plain words, with what to do about them."""

from __future__ import annotations

import socket
from typing import TYPE_CHECKING

from confluent_kafka import KafkaError

from perfward.config.schema import Kafka, host_and_port
from perfward.errors import OperationError

if TYPE_CHECKING:
    from perfward.backends.kafka.clients import Connection

DENIED = (
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
)


class UnreachableError(OperationError):
    """Waiting may cure it."""


class DeniedError(OperationError):
    """An ACL is missing."""


def transaction_failure(connection: Connection, error: KafkaError, what: str) -> OperationError:
    if error.code() in DENIED:
        return denied(connection.config, f"what `perfward doctor` names ({error.str()})")
    return OperationError(f"{what} ({error.str()})")


def cannot_start_transactions(connection: Connection, error: KafkaError) -> OperationError:
    if error.code() in DENIED:
        return denied(
            connection.config, f"Write on transactional ids that start with {connection.transactional_id('')}"
        )
    if error.code() == KafkaError.INVALID_TRANSACTION_TIMEOUT:
        return OperationError("the broker allows no transaction that long; lower kafka.write_timeout_seconds")
    return UnreachableError(
        "no transaction coordinator answers; with fewer than three brokers, set the broker's "
        "transaction.state.log.replication.factor and transaction.state.log.min.isr to 1"
    )


def denied(config: Kafka, needs: str) -> OperationError:
    user = f"the user {config.sasl.username}" if config.sasl and config.sasl.username else "this client"
    return DeniedError(f"the broker denies access; grant {user} {needs} (docs/kafka.md lists the ACLs)")


def tcp_error(broker: str) -> OSError | None:
    """What stands in the way of a plain TCP connection, if anything."""
    try:
        socket.create_connection(host_and_port(broker), 3).close()
    except OSError as error:
        return error
    return None


def cannot_connect(config: Kafka, errors: list[KafkaError]) -> OperationError:
    """From what librdkafka reported while it tried."""
    brokers = ", ".join(config.brokers)
    text = " ".join(error.str() for error in errors).lower()
    if "certificate verify failed" in text:
        return OperationError(
            f"the certificate of {brokers} is not trusted, or is for another host name; "
            "set kafka.tls.ca_file to its authority, and use the name in the certificate"
        )
    if any(sign in text for sign in ("bad certificate", "certificate required", "certificate unknown", "unknown ca")):
        return OperationError(
            f"{brokers} wants a client certificate that it trusts; set kafka.tls.cert_file and kafka.tls.key_file"
        )
    if "unsupported sasl mechanism" in text:
        return OperationError(f"{brokers} does not offer that SASL mechanism; change kafka.sasl.mechanism")
    if "current sasl state" in text or "illegal_sasl_state" in text:
        return OperationError(f"{brokers} does not use SASL on this port; remove kafka.sasl, or use its SASL port")
    if any(error.code() == KafkaError._AUTHENTICATION for error in errors) and config.sasl:
        if config.sasl.mechanism == "OAUTHBEARER":
            return OperationError(
                f"{brokers} refused the token; check that it is current, that the broker expects its issuer, "
                "audience and scope, and kafka.sasl.extensions"
            )
        return OperationError(
            f"{brokers} refused the user {config.sasl.username}; check kafka.sasl.username, password_file and mechanism"
        )
    if "resolve" in text:
        return UnreachableError(f"a host name in {brokers} is not known; check its spelling and the DNS")
    if "refused" in text:
        return UnreachableError(f"nothing is listening at {brokers}; check the address, and that the broker runs")
    if any(tcp_error(broker) is None for broker in config.brokers):
        if config.tls:
            guess = "check that this port uses TLS, and whether it needs kafka.sasl or a client certificate"
        else:
            guess = "if this port uses TLS or SASL, set kafka.tls or kafka.sasl"
        return UnreachableError(f"{brokers} accepts the connection but does not answer; {guess}")
    return UnreachableError(f"{brokers} does not answer; check the address, any firewall, and the broker's listeners")
