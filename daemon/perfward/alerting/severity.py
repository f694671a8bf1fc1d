"""Whether an incident is critical, or a warning that can wait. One rule holds for every signal.

A window harms the requests that an effect of a critical size touches. An incident is critical once that has happened
more than once, and to enough requests, or once a single window is overwhelming.
"""

from __future__ import annotations

import msgspec

from perfward.model.times import DAY
from perfward.model.verdict import Severity

RECENT = 12  # windows over which harm adds up
CALM = 48  # windows with no harm after which it is a warning again, so that it cannot flap
RETURNS_WITHIN = DAY  # after a warning has ended, in which the next is the same incident


class Urgency(msgspec.Struct, array_like=True, gc=False):
    warning: bool = False  # the open incident is not critical
    harmed: list[float] = []  # requests, in each of the last windows; empty if there were none
    calm: int = 0  # windows since the last harm
    last_warning: str | None = None  # the id of one that has ended, and may return
    until: int = 0  # then

    @property
    def severity(self) -> Severity:
        return "warning" if self.warning else "critical"

    def incident_id(self, time: int, new: str) -> str:
        return self.last_warning if self.last_warning is not None and time < self.until else new

    def note(self, harmed: float) -> None:
        """Of every judged window, in an incident or not."""
        recent = [*self.harmed[1 - RECENT :], harmed]
        self.harmed, self.calm = recent if any(recent) else [], 0 if harmed else self.calm + 1

    def while_firing(self, opened: bool, overwhelming: bool, enough: float) -> None:
        twice = sum(map(bool, self.harmed[-3:])) >= 2 or sum(map(bool, self.harmed)) >= 3
        if overwhelming or (twice and sum(self.harmed) >= enough):
            self.warning = False
        elif opened or self.calm >= CALM:
            self.warning = True
        self.last_warning = None

    def end(self, incident_id: str | None, time: int) -> None:
        """By recovery."""
        self.last_warning, self.until = incident_id if self.warning else None, time + RETURNS_WITHIN
        self.harmed = []
