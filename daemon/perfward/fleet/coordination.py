"""What pages and metrics read of the coordinator."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from perfward.reconfiguration.guards import Block
from perfward.reconfiguration.ledger import Command, Ledger


@dataclass
class Coordination:
    submit: Callable[[Command], None]  # its answer appears in the ledger
    ledger: Ledger = field(default_factory=Ledger)
    blocks: dict[str, Block] = field(default_factory=dict)
    leading: bool = False  # on Kafka every worker follows the trail, and one acts
    problem: str | None = None
