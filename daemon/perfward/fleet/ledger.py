"""The audit trail of reconfiguration, and the state that follows from it. Nothing else is stored."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec

from perfward.errors import OperationError
from perfward.model.settings import RELEASES
from perfward.model.space import Setting
from perfward.model.times import DAY
from perfward.service.advice.report import Reading, ServiceReport
from perfward.service.advice.rules import Change

VERSION = 1
# What a trail raises once it is no longer the one that was read. The daemon then starts the coordinator again.
REPLACED = "an import has replaced the trail, which is being read again"

Step = Literal[
    "proposed", "approved", "rejected", "withdrawn", "refused",
    "intended", "prepared", "applied", "kept", "left_in_place",
    "apply_failed", "not_helped", "unverified", "expired",
    "rolling_back", "rolled_back", "restored",
    "failed", "stuck", "superseded",
    "stopped", "resumed", "cleared", "ignored",
]  # fmt: skip
Cause = Literal["trap", "incident", "logs"]

RUNS = ("intended", "prepared", "rolling_back")  # each is followed by a run: the check, the change, its undoing
TO_UNDO = ("apply_failed", "not_helped", "unverified", "expired")
ENDS = ("kept", "left_in_place", "rolled_back", "restored", "failed", "stuck", "superseded", "withdrawn", "rejected")


class Command(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """An operator's instruction. `subject` is an action's id, or for `clear` a service."""

    kind: Literal["approve", "reject", "stop", "resume", "clear"]
    id: str
    subject: str = ""
    by: str = ""
    note: str = ""


class Event(msgspec.Struct, frozen=True, omit_defaults=True):
    """One step. This structure is stored, and is the public JSON format. Times are epoch milliseconds."""

    step: Step
    time: int
    service: str = ""
    action: str = ""
    detail: str = ""
    number: int = 0
    version: int = 0
    cause: Cause | None = None
    incident_id: str | None = None
    target: str = ""
    change: Change = {}
    previous: dict[str, Any] = {}  # what undoes the change
    windows: tuple[Reading, ...] = ()  # before the change
    deadline: int = 0  # after which the run that follows no longer runs
    guard: str = ""
    command: str = ""
    by: str = ""
    signal: str = "throughput"  # by which the change is verified


Message = Event | ServiceReport | Command


def read_event(stored: bytes, place: str) -> Event:
    try:
        event = msgspec.json.decode(stored, type=Event)
    except msgspec.DecodeError:
        event = None
    if event is None or event.version != VERSION:
        raise OperationError(
            f"{place} is not in format version {VERSION}; if a later release wrote it, upgrade perfward"
        )
    return event


@dataclass
class Action:
    plan: Event  # its proposal, and later its intent
    last: Event
    previous: dict[str, Any] = field(default_factory=dict)
    times: dict[Step, int] = field(default_factory=dict)
    rollbacks: int = 0

    @property
    def started(self) -> bool:
        return "intended" in self.times


class Ledger:
    """One thread adds to it. Others read it without a lock, from copies of its collections."""

    def __init__(self) -> None:
        self.events: list[Event] = []
        self.steps: Counter[str] = Counter()
        self.stopped = False
        self.open: dict[str, Action] = {}  # by service
        self.holds: dict[str, Event] = {}  # services that wait for an operator
        self.tried: dict[str, set[tuple[str, Setting]]] = {}  # changes that are not made again
        self.starts: list[tuple[int, str]] = []  # in the last day
        self.ended: dict[str, int] = {}  # when each service's last action did
        self.latest: dict[str, Event] = {}  # by service
        self.refused: dict[str, str] = {}  # the guard that was recorded last, since then
        self.plans: dict[str, Event] = {}  # each service's last
        self.logs_raised: set[str | None] = set()  # for these incidents
        self.answers: dict[str, Event] = {}  # by command

    def numbered(self, event: Event) -> Event:
        return msgspec.structs.replace(event, number=len(self.events) + 1, version=VERSION)

    def add(self, event: Event) -> None:
        """One that is here already is passed over."""
        if event.number <= len(self.events):
            return
        self.events.append(event)
        self.steps[event.step] += 1
        if event.command:
            self.answers[event.command] = event
        if event.step in ("stopped", "resumed"):
            self.stopped = event.step == "stopped"
        elif event.step == "refused":
            self.refused[event.service] = event.guard
        elif event.step != "ignored":
            self.latest[event.service] = event
            self.refused.pop(event.service, None)
        if event.step == "cleared":
            self.holds.pop(event.service, None)
            self.tried.pop(event.service, None)
        elif event.action:
            self._advance(event)

    def _advance(self, event: Event) -> None:
        service, step = event.service, event.step
        action = self.open.setdefault(service, Action(event, event))
        action.last, action.times[step] = event, event.time
        action.previous = event.previous or action.previous
        action.rollbacks += step == "rolling_back"
        if step in ("proposed", "intended"):
            action.plan = self.plans[service] = event
        if step == "intended":
            self.starts = [*(start for start in self.starts if start[0] > event.time - DAY), (event.time, service)]
        if step not in ENDS:
            return
        del self.open[service]
        if action.started:
            self.ended[service] = event.time
        if step in ("failed", "stuck") or "apply_failed" in action.times:
            self.holds[service] = event
        if action.plan.cause == "logs":
            self.logs_raised.add(action.plan.incident_id)
        elif step in ("rolled_back", "rejected", "superseded", "left_in_place"):
            self.tried.setdefault(service, set()).update(attempt(action.plan))


def takes_release_back(plan: Event) -> bool:
    """Undoing that could turn a bad canary into a full release."""
    return plan.signal != "throughput" and any(name in RELEASES for name in plan.change)


def attempt(plan: Event) -> set[tuple[str, Setting]]:
    """What is not tried twice: its new values, or the release that it leaves. The next may need the same way back."""
    return set((plan.previous if takes_release_back(plan) else plan.change).items())
