"""The diagnostic metrics that have moved during an incident.

Like the detector, it depends only on the service's windows. It keeps a summary of the metrics for each condition, and
one of the open incident.
"""

from __future__ import annotations

from collections.abc import Mapping
from statistics import median

import msgspec

from perfward.detection.state import Saved, Stateful, encode
from perfward.diagnosis import summaries
from perfward.diagnosis.summaries import Summary
from perfward.model.verdict import Suspect, Verdict
from perfward.model.window import Window
from perfward.service.detector import Detector
from perfward.service.places import Place, last_used, nearest_places, own_place
from perfward.signals.throughput.noise import ERROR

SUMMARIES = 24  # only the references that were used last keep one
RANKED_FOR = 12  # windows of an incident, after which its suspects stand
MOVED = 0.1  # of its usual value; nobody would look into less
OPEN = "open"


class Usual(msgspec.Struct, array_like=True):
    first: int  # of its reference: slots are reused
    summary: Summary


class Suspicion(msgspec.Struct, array_like=True):
    usual: Summary
    seen: Summary = {}
    windows: int = 0
    suspects: list[Suspect] = []


_usual = msgspec.msgpack.Decoder(Usual).decode
_suspicion = msgspec.msgpack.Decoder(Suspicion).decode


class Suspects(Stateful):
    name = "suspects"

    def __init__(self, saved: Saved) -> None:
        super().__init__(saved)
        self.summaries = dict(saved.parts)

    def parts(self) -> dict[str, object]:
        return {**self.summaries}

    def follow(self, window: Window, verdict: Verdict, detector: Detector) -> None:
        """Take in a window that the detector has just judged, and add to its verdict."""
        if detector.alert.phase != "inactive":
            self._suspect(window, verdict, detector)
            return
        self.stand_down()
        healthy = verdict.status == "normal" or verdict.reason_code == "warming_up"
        if window.metrics and healthy and window.throughput and not window.transitional:
            self._learn(window.metrics, own_place(window, detector), detector)

    def stand_down(self) -> None:
        if OPEN in self.summaries:
            self._put(OPEN, None)

    def _learn(self, metrics: Mapping[str, object], place: Place | None, detector: Detector) -> None:
        if place is None:
            return
        if place.part not in self.summaries and len(self.summaries) >= SUMMARIES:
            used = last_used(detector)
            self._put(min(self.summaries, key=lambda n: (used.get(n, -1), n)), None)
        summary = self._summary(place)
        summaries.absorb(summary, metrics)
        self._put(place.part, encode(Usual(place.identity, summary)))

    def _suspect(self, window: Window, verdict: Verdict, detector: Detector) -> None:
        state = _suspicion(self.summaries[OPEN]) if OPEN in self.summaries else None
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
        part = self.summaries.get(place.part)
        return usual.summary if part and (usual := _usual(part)).first == place.identity else {}

    def _put(self, name: str, part: bytes | None) -> None:
        self.changed[name] = part
        if part is None:
            del self.summaries[name]
        else:
            self.summaries[name] = part


def _suspects(state: Suspicion) -> list[Suspect]:
    """Some metric always ranks first, so only those are ranked that have left their usual range, and by enough."""

    def moved(name: str) -> bool:
        usual, seen = (sorted(x for (x,) in ERROR.iter_unpack(own[name])) for own in (state.usual, state.seen))
        before, now, tenth = median(usual), median(seen), len(usual) // 10
        return not usual[tenth] <= now <= usual[-1 - tenth] and abs(now - before) > MOVED * abs(before)

    return summaries.suspects(
        {name: state.usual[name] for name in state.usual.keys() & state.seen.keys() if moved(name)}, state.seen
    )
