"""What pages and metrics read of the coordinator."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from perfward.fleet.ledger import Command, Ledger
from perfward.model.labels import Labels
from perfward.service.advice.report import ServiceReport


class Block(NamedTuple):
    guard: str
    reason: str


@dataclass
class Coordination:
    # Null until the trail is open. A command's answer appears in the ledger; a report may be lost.
    submit: Callable[[Command | ServiceReport], None] | None = None
    ledger: Ledger = field(default_factory=Ledger)
    blocks: dict[str, Block] = field(default_factory=dict)
    labels: dict[str, Labels] = field(default_factory=dict)  # by service, as its owner last reported them
    leading: bool = False  # on Kafka every worker follows the trail, and one acts
    problem: str | None = None
