"""All that is shown of one service."""

from __future__ import annotations

from perfward.service.history import History
from perfward.service.summary import Summary


class ServiceSnapshot(Summary, frozen=True, gc=False):
    history: History
    trials: bytes | None  # as they are stored. Null if none is under way.
