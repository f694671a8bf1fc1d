"""One watched service: its detector, and what follows from the detector's verdicts."""

from __future__ import annotations

from collections.abc import Mapping

from perfward.detection.state import Changes, encode
from perfward.fleet.catalog import Terms
from perfward.model.verdict import Verdict
from perfward.model.window import Correction, Window
from perfward.service import route_figures
from perfward.service.advice.adviser import Adviser
from perfward.service.burn_rate import BurnRate
from perfward.service.detector import Detector
from perfward.service.findings import Findings
from perfward.service.history import History
from perfward.service.snapshot import ServiceSnapshot
from perfward.service.watermark import Skip

HEAD_BYTES = 1200  # of the parts that change with every window


class Service:
    __slots__ = ("adviser", "burn_rate", "detector", "findings", "history", "name", "terms")

    def __init__(self, name: str, terms: Terms, parts: Mapping[str, bytes], now: int, bounded: bool) -> None:
        self.name, self.terms = name, terms
        self.detector = Detector(terms.model, terms.policy, parts if "head" in parts else None, terms.requests)
        self.adviser: Adviser | None = None
        self.findings = Findings(parts, bounded)
        self.history = History(now, parts, bounded)
        self.burn_rate = None if bounded else BurnRate()  # for reports

    @property
    def firing(self) -> bool:
        return self.detector.head.alert.phase == "firing"

    def judge(self, window: Window, now: int, with_history: bool) -> Verdict | Skip:
        verdict = self.detector.judge(window := self.detector.steadied(window))
        if isinstance(verdict, str):
            return verdict
        self.findings.follow(window, verdict, self.detector)
        if self.adviser is not None:
            self.adviser.note(window, verdict, self.detector)
        if with_history:
            self._record(window, verdict, now)
        return verdict

    def correct(self, correction: Correction) -> str:
        """What it did. One that cannot be applied raises `InputError`, and changes nothing."""
        result = self.detector.correct(correction)
        self.findings.corrected(correction, self.detector)
        planned = correction.kind == "maintenance" and self.detector.in_maintenance()
        self.history.correct(correction, self.firing, planned)
        if (requests := self.detector.requests) and requests.trials.results():
            self.history.note_releases(requests.trials.results())
        return result

    def _record(self, window: Window, verdict: Verdict, now: int) -> None:
        requests, model = self.detector.requests, self.terms.model
        routes = (
            route_figures.pack(window.routes, requests.usual)
            if requests and window.routes and verdict.reason_code != "maintenance"
            else {}
        )
        self.history.note_arrival(window, verdict.firing, not self.detector.head.alert.streak, now)
        self.history.record(window, verdict, model.space if model else None, now, routes)
        if requests and requests.trials.moved:
            self.history.note_releases(requests.trials.results())
        if self.burn_rate is not None and window.routes is not None:
            self.burn_rate.add(window.start, window.routes)

    def changes(self) -> Changes:
        """The parts of its state that have changed since the last call."""
        return self.detector.changes() | self.findings.changes() | self.history.changes()

    def parts(self) -> dict[str, bytes]:
        """Every part of its state."""
        changed = {part: value for part, value in self.history.changes().items() if value is not None}
        return self.detector.snapshot() | self.findings.parts | self.history.parts | changed

    def snapshot(self) -> ServiceSnapshot:
        detector, advice, shifts = (
            self.detector,
            self.adviser.advice if self.adviser else None,
            self.findings.parts.get("shifts"),
        )
        last, history = detector.head.watermark.last, self.history.copy()
        trials, by_requests = detector.requests.trials.under_way() if detector.requests else None, detector.by_requests
        return ServiceSnapshot(self.name, self.terms, self.firing, last, by_requests, history, advice, shifts, trials)

    def size(self) -> int:
        """Roughly how many bytes its stored state takes."""
        parts, more = [*list(self.history.parts.values()), *list(self.findings.parts.values())], HEAD_BYTES
        if (throughput := self.detector.throughput) is not None:
            references = list(throughput.baseline.references.by_cell.values())
            parts += list(throughput.baseline.repeats.batches.values())
            more += sum(len(references) * len(encode(r)) for r in references[:1])
        if (requests := self.detector.requests) is not None:
            more += requests.baseline.size()
        return sum(map(len, parts)) + more
