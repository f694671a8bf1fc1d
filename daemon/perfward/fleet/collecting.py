"""How the collection of one source of windows is going."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Collecting:
    up: bool = True  # whether the last attempt worked
    due: int | None = None  # when the next window can be collected, in epoch milliseconds
    services: int | None = None  # in the newest window; null until it has been asked for
    failures: int = 0
    windows: Counter[str] = field(default_factory=Counter)  # `sent`, or why one was left out
    delays: dict[str, int] = field(default_factory=dict)  # of the services whose samples are late, in milliseconds
