"""Services that another worker judges, as its stored state shows them. Only what pages read is kept."""

from __future__ import annotations

from array import array
from collections import defaultdict
from collections.abc import Callable, Mapping

import msgspec
from msgspec.structs import replace

from perfward.detection.state import read_head
from perfward.fleet import audit
from perfward.fleet.catalog import Catalog, Terms
from perfward.fleet.fleet import VERSION_BYTE, terms_for
from perfward.releases.trial import read_trials
from perfward.service.history import CHUNKS, PARTS, History
from perfward.service.snapshot import OUTLINE, Outline, ServiceSnapshot, read_outline

Recall = Callable[[list[int]], Mapping[str, bytes]]  # the parts that are stored at these places

_WHOLE = frozenset(("latest", "head", "shifts", "trials", OUTLINE))
_SIGNS = frozenset(("layout", "requests"))  # only their presence matters
_SLOTS = {name: i for i, name in enumerate(f"{kind}/{n}" for kind in ("chunk", "points") for n in range(CHUNKS))}
_NOWHERE = array("q", [-1] * len(_SLOTS))


def is_shown(part: str) -> bool:
    """Whether a mirror needs this part."""
    return part in _WHOLE or part in _SIGNS or part.startswith((*PARTS, audit.PREFIX))


class _Held(msgspec.Struct, gc=False):
    history: History | None = None
    terms: Terms | None = None
    firing: bool = False
    last: int | None = None
    outline: Outline = Outline()
    shifts: bytes | None = None
    trials: bytes | None = None  # while one is under way
    layout: bool = False
    requests: bool = False


class Mirror:
    """One thread feeds it, and any may read `snapshots` and `published_audit`.

    Charts are most of a history. Once they have filled `room` bytes, only the places of further chunks are kept,
    and `in_full` asks for them.
    """

    def __init__(self, catalog: Catalog, recall: Recall, room: int) -> None:
        self.catalog, self._recall, self._room = catalog, recall, room
        self.snapshots: dict[str, ServiceSnapshot] = {}
        self.published_audit: audit.Published = {}
        self.unreadable: set[str] = set()
        self._held: dict[str, _Held] = {}
        self._staged: dict[str, dict[str, bytes | None]] = defaultdict(dict)
        self._places: dict[str, array[int]] = {}

    def take(self, name: str, part: str, value: bytes | None, place: int) -> None:
        """The next stored record of a part that `is_shown`. It shows from the next `publish`."""
        staged = self._staged[name]
        if (slot := _SLOTS.get(part)) is not None:
            if part in staged:
                self._room += len(staged[part] or b"")
            elif (held := self._held.get(name)) and held.history and part in held.history.parts:
                self._room += len(held.history.parts[part]) + 1
            if value is not None and len(value) > self._room:
                self._places.setdefault(name, _NOWHERE[:])[slot], value = place, None
            elif name in self._places:
                self._places[name][slot] = -1
            self._room -= len(value or b"")
        staged[part] = value[:1] if value and part in _SIGNS else value

    def publish(self) -> None:
        while self._staged:
            name, changes = self._staged.popitem()
            try:
                self._apply(name, changes)
                self.unreadable.discard(name)
            except (msgspec.DecodeError, ValueError):
                self.unreadable.add(name)
            self._show(name)

    def use(self, catalog: Catalog) -> None:
        self.catalog = catalog
        for name, held in self._held.items():
            held.terms = None
            self._show(name)

    def in_full(self, service: ServiceSnapshot) -> ServiceSnapshot:
        """With every chunk of its charts. That may wait for the network."""
        if not (places := [place for place in self._places.get(service.name, ()) if place >= 0]):
            return service
        history = service.history.copy()
        history.parts = {part: value[1:] for part, value in self._recall(places).items()} | history.parts
        return replace(service, history=history)

    def _apply(self, name: str, changes: dict[str, bytes | None]) -> None:
        if any(value is not None and value[:1] != VERSION_BYTE for value in changes.values()):
            raise ValueError("another format version")
        parts = {part: None if value is None else value[1:] for part, value in changes.items()}
        for part in [part for part in parts if part.startswith(audit.PREFIX)]:
            trail, number = self.published_audit.setdefault(name, {}), int(part.removeprefix(audit.PREFIX))
            if (entry := parts.pop(part)) is None:
                trail.pop(number, None)
            else:
                trail[number] = audit.read_entry(entry)
        if parts.get("latest", b"") is None:  # it was forgotten
            self._held.pop(name, None)
            self._places.pop(name, None)
            return
        held = self._held.get(name) or self._held.setdefault(name, _Held())
        before = held.history
        if before is not None or "latest" in parts:
            merged = (before.parts if before else {}) | parts
            history = History(0, {part: value for part, value in merged.items() if value is not None})
            if before is not None and "latest" not in parts:
                history.latest = before.latest
            held.history = history
        if head := parts.get("head"):
            state = read_head(head)
            held.firing, held.last = state.alert.phase == "firing", state.watermark.last
        if OUTLINE in parts:
            held.outline = read_outline(parts[OUTLINE])
        held.shifts = parts.get("shifts", held.shifts)
        if "trials" in parts:
            held.trials = trials if (trials := parts["trials"]) and read_trials(trials).under_way else None
        if "layout" in parts:
            held.layout = parts["layout"] is not None
        if "requests" in parts:
            held.requests = parts["requests"] is not None

    def _show(self, name: str) -> None:
        held = self._held.get(name)
        if held is not None and held.terms is None:
            held.terms = terms_for(self.catalog, name, held.layout and not held.requests)
        if held is None or held.history is None or held.terms is None:
            self.snapshots.pop(name, None)
            return
        by_requests = held.requests and not held.outline.left_requests
        self.snapshots[name] = ServiceSnapshot(
            name,
            held.terms,
            held.firing,
            held.last,
            by_requests,
            held.history,
            held.outline.advice,
            held.shifts,
            held.trials,
        )
