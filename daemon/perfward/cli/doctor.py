"""`perfward doctor`."""

from __future__ import annotations

import typer

from perfward.backends.kafka.clients import Connection
from perfward.backends.kafka.doctor import examine
from perfward.cli.options import Brokers, ConfigFile, configuration
from perfward.errors import InputError


def doctor(config: ConfigFile = None, kafka: Brokers = None) -> None:
    settings = configuration(config, kafka=kafka)
    if settings.kafka is None:
        raise InputError("there is no Kafka to examine; pass --kafka HOST:PORT, or a --config with a `kafka` section")
    healthy = True
    for ok, text in examine(Connection(settings.kafka), settings.reconfiguration.acts()):
        print(f"{'ok     can' if ok else 'FAILED cannot'} {text}", flush=True)
        healthy &= ok
    raise typer.Exit(0 if healthy else 1)
