"""A service's diagnosis as it runs: suspect metrics during an incident, and lasting shifts.

Like the detector, it depends only on the service's windows, and its state is a few named parts:
`metrics/N` for the reference in slot N, `metrics/open` for the incident, and `shifts`.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from statistics import median

import msgspec

from perfward.detection.state import Changes, encode
from perfward.detection.throughput.noise import ERROR
from perfward.detection.throughput.signal import Throughput
from perfward.diagnosis import summaries
from perfward.diagnosis.shifts import Series
from perfward.diagnosis.summaries import Summary
from perfward.model.times import read_time, timestamp
from perfward.model.verdict import Shift, Suspect, Verdict
from perfward.model.window import Correction, Window
from perfward.service.detector import Detector
from perfward.service.places import Place, last_used, nearest_places, own_place

SUMMARIES = 24  # only the references that were used last keep one
RANKED_FOR = 12  # windows of an incident, after which its suspects stand
SHIFTS = 8
MOVED = 0.1  # of its usual value; nobody would look into less
OPEN = "metrics/open"


class Usual(msgspec.Struct, array_like=True):
    first: int  # of its reference: slots are reused
    summary: Summary


class Suspicion(msgspec.Struct, array_like=True):
    usual: Summary
    seen: Summary = {}
    windows: int = 0
    suspects: list[Suspect] = []


class Shifts(msgspec.Struct, array_like=True):
    series: Series = msgspec.field(default_factory=Series)
    found: list[tuple[int, Shift]] = []  # by start


_usual = msgspec.msgpack.Decoder(Usual).decode
_suspicion = msgspec.msgpack.Decoder(Suspicion).decode
_shifts = msgspec.msgpack.Decoder(Shifts).decode


class Findings:
    __slots__ = ("_bounded", "changed", "parts")

    def __init__(self, stored: Mapping[str, bytes], bounded: bool) -> None:
        self.parts = {name: part for name, part in stored.items() if name.startswith(("metrics/", "shifts"))}
        self.changed: Changes = {}
        self._bounded = bounded

    def follow(self, window: Window, verdict: Verdict, detector: Detector) -> None:
        """Take in a window that the detector has just judged, and add to its verdict."""
        if detector.throughput and (point := detector.throughput.level_point(window)):
            self._follow_level(*point, verdict, detector.throughput)
        if verdict.shift and verdict.shift.signal != "throughput":
            self._note_shift(verdict.shift)
        if detector.head.alert.phase != "inactive":
            self._suspect(window, verdict, detector)
            return
        if OPEN in self.parts:
            self._put(OPEN, None)
        healthy = verdict.status == "normal" or verdict.reason_code == "warming_up"
        if window.metrics and healthy and window.throughput and not window.transitional:
            self._learn(window.metrics, own_place(window, detector), detector)

    def corrected(self, correction: Correction, detector: Detector) -> None:
        if OPEN in self.parts and detector.head.alert.phase == "inactive":
            self._put(OPEN, None)
        if "shifts" in self.parts and correction.kind != "maintenance":  # earlier levels no longer compare
            self._put("shifts", encode(Shifts(found=self.shifts())))

    def shifts(self) -> list[tuple[int, Shift]]:
        """Oldest first, each with its start."""
        return _shifts(part).found if (part := self.parts.get("shifts")) else []

    def changes(self) -> Changes:
        changed, self.changed = self.changed, {}
        return changed

    def _follow_level(self, start: int, level: float, verdict: Verdict, throughput: Throughput) -> None:
        shifts = _shifts(self.parts["shifts"]) if "shifts" in self.parts else Shifts()
        if found := shifts.series.add(start, level):
            renewed = found.size > 0 and throughput.raised_since(found.start)
            verdict.shift = Shift(timestamp(found.start), round(100 * math.expm1(found.size), 1), renewed)
            shifts.found = [*shifts.found, (found.start, verdict.shift)][-(SHIFTS if self._bounded else 200) :]
        self._put("shifts", encode(shifts))

    def _note_shift(self, shift: Shift) -> None:
        shifts = _shifts(self.parts["shifts"]) if "shifts" in self.parts else Shifts()
        shifts.found = [*shifts.found, (read_time(shift.start, "start"), shift)][-(SHIFTS if self._bounded else 200) :]
        self._put("shifts", encode(shifts))

    def _learn(self, metrics: Mapping[str, object], place: Place | None, detector: Detector) -> None:
        if place is None:
            return
        if (
            place.part not in self.parts
            and len(held := [n for n in self.parts if n.startswith("metrics/")]) >= SUMMARIES
        ):
            used = last_used(detector)
            self._put(min(held, key=lambda n: (used.get(n, -1), n)), None)
        summary = self._summary(place)
        summaries.absorb(summary, metrics)
        self._put(place.part, encode(Usual(place.identity, summary)))

    def _suspect(self, window: Window, verdict: Verdict, detector: Detector) -> None:
        state = _suspicion(self.parts[OPEN]) if OPEN in self.parts else None
        lost = verdict.status == "anomalous" or verdict.reason_code == "loss_continues"
        if window.metrics and lost and (state is None or state.windows < RANKED_FOR):
            state = state or Suspicion(self._nearest_summary(nearest_places(window, detector)))
            summaries.absorb(state.seen, window.metrics)
            if verdict.firing:
                state.windows, state.suspects = state.windows + 1, _suspects(state)
            self._put(OPEN, encode(state))
        if state and state.suspects and verdict.firing:
            verdict.suspects = state.suspects

    def _nearest_summary(self, places: list[Place]) -> Summary:
        """That of the first, topped up from the next ones if it is thin."""
        merged: Summary = {}
        for place in places:
            for name, values in self._summary(place).items():
                thin = len(merged.get(name, b"")) < 2 * summaries.FEWEST * ERROR.size
                if thin and (name in merged or len(merged) < summaries.MAX_METRICS):
                    merged[name] = values + merged.get(name, b"")
        return merged

    def _summary(self, place: Place) -> Summary:
        part = self.parts.get(place.part)
        return usual.summary if part and (usual := _usual(part)).first == place.identity else {}

    def _put(self, name: str, part: bytes | None) -> None:
        self.changed[name] = part
        if part is None:
            del self.parts[name]
        else:
            self.parts[name] = part


def _suspects(state: Suspicion) -> list[Suspect]:
    """Some metric always ranks first, so only those are ranked that have left their usual range, and by enough."""

    def moved(name: str) -> bool:
        usual, seen = (sorted(x for (x,) in ERROR.iter_unpack(own[name])) for own in (state.usual, state.seen))
        before, now, tenth = median(usual), median(seen), len(usual) // 10
        return not usual[tenth] <= now <= usual[-1 - tenth] and abs(now - before) > MOVED * abs(before)

    return summaries.suspects(
        {name: state.usual[name] for name in state.usual.keys() & state.seen.keys() if moved(name)}, state.seen
    )
