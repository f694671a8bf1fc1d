"""What the operator allows. Times are milliseconds."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Literal

from perfward.diagnosis.zones import Zone
from perfward.model.settings import RELEASES
from perfward.model.space import Setting

Mode = Literal["off", "recommend", "approve", "automatic"]
ACTING = ("approve", "automatic")
Change = dict[str, Setting]
PREVIOUS = "previous"  # among the allowed releases: the last that was established


@dataclass(frozen=True)
class Control:
    """One way of changing a service."""

    target: str  # what it acts on, in words. A change is only ever undone on the same target.
    allow: Mapping[str, tuple[Setting, ...]]
    timeout: int

    def allows(self, name: str, value: Setting) -> bool:
        """Advice never offers any release but that."""
        allowed = self.allow.get(name, ())
        return value in allowed or (name in RELEASES and PREVIOUS in allowed)


@dataclass(frozen=True)
class Pace:
    cooldown: int
    budget: int  # actions in any 24 hours


@dataclass(frozen=True)
class Rule:
    match: str
    mode: Mode
    pace: Pace
    traps: bool = False
    verify_windows: int = 3
    controls: tuple[Control, ...] = ()
    logs: Control | None = None  # allows one value of one setting
    logs_for: int = 0
    zones: tuple[Zone, ...] = ()

    @property
    def acts(self) -> bool:
        return self.mode in ACTING

    def allowing(self, change: Change) -> Control | None:
        return next((c for c in self.controls if all(c.allows(name, value) for name, value in change.items())), None)

    def control(self, target: str) -> Control | None:
        return next((c for c in (*self.controls, self.logs) if c and c.target == target), None)


@dataclass(frozen=True)
class Rules:
    pace: Pace = field(default_factory=lambda: Pace(0, 0))
    services: tuple[Rule, ...] = ()

    def find(self, service: str) -> Rule | None:
        """The first that matches. One that acts names its service exactly, since it names that service's hosts."""
        return next(
            (r for r in self.services if (service == r.match or (not r.acts and fnmatchcase(service, r.match)))), None
        )
