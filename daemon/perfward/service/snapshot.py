"""A service as it was when its state was last stored. It never changes, so any thread may read it."""

from __future__ import annotations

import msgspec

from perfward.fleet.catalog import Terms
from perfward.model.labels import Labels, combined
from perfward.model.verdict import Shift
from perfward.service.advice.throughput import Advice
from perfward.service.findings import Findings
from perfward.service.freshness import has_stopped
from perfward.service.history import History


class ServiceSnapshot(msgspec.Struct, frozen=True, gc=False):
    name: str
    terms: Terms
    firing: bool
    last: int | None  # the start of the last window that was taken in
    by_requests: bool  # whether that was a request window
    history: History
    advice: Advice | None  # null if the service's mode is off
    stored_shifts: bytes | None
    trials: bytes | None  # as they are stored, while one is under way

    def as_of(self, now: int) -> ServiceSnapshot:
        """Only what is wrong now fires. An incident of a backlog, or of a service that has stopped, is merely open."""
        return self if not self.firing or self.is_current(now) else msgspec.structs.replace(self, firing=False)

    def is_current(self, now: int) -> bool:
        latest = self.history.latest
        return latest.current and not has_stopped(now - latest.seen, latest.seconds)

    def labels(self) -> Labels:
        return combined(self.history.latest.labels, self.terms.labels)

    def shifts(self) -> list[tuple[int, Shift]]:
        """Oldest first, each with its start."""
        return Findings({"shifts": self.stored_shifts}, True).shifts() if self.stored_shifts else []


OUTLINE = "outline"


class Outline(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """What other workers need for a snapshot, and cannot read in the other parts. It is stored when it changes."""

    advice: Advice | None = None
    left_requests: bool = False  # it has sent request windows, but the last was none


def read_outline(part: bytes | None) -> Outline:
    return _outline(part) if part else _PLAIN


_PLAIN, _outline = Outline(), msgspec.msgpack.Decoder(Outline).decode
