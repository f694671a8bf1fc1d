"""A service's advice, kept up to date, and what its owner tells the coordinator. None of it is stored."""

from __future__ import annotations

import math
from collections.abc import Sequence

from msgspec.structs import replace

from perfward.diagnosis.zones import Zone
from perfward.model.verdict import Verdict
from perfward.model.window import Window
from perfward.service.advice.report import READINGS, Reading, ServiceReport
from perfward.service.advice.rules import Rule
from perfward.service.advice.throughput import Advice, advise
from perfward.service.advice.undo import advise_undo, failed_release, troubled
from perfward.service.detector import Detector

RECHECK = 12  # windows in one condition, for a service that has nothing to change


def advice_for(detector: Detector, zones: Sequence[Zone] = ()) -> Advice:
    """From the signals that judged the last window."""
    return (
        advise_undo(detector.requests) if detector.requests and _goes_by_requests(detector) else advise(detector, zones)
    )


def _goes_by_requests(detector: Detector) -> bool:
    """Where a window has both, throughput advises unless the incident is the requests'."""
    if detector.requests is None or not detector.by_requests:
        return False
    last = detector.head.last
    return (
        last is None
        or last.time != detector.head.watermark.last
        or detector.requests.baseline.state.incident is not None
    )


class Adviser:
    __slots__ = ("_checked", "_readings", "advice", "rule")

    def __init__(self, rule: Rule) -> None:
        self.rule = rule
        self.advice = Advice("none", "There has been no window since the daemon started or reloaded.")
        self._readings: list[Reading] = []
        self._checked: object = None

    def note(self, window: Window, verdict: Verdict, detector: Detector) -> None:
        values = window.config
        if detector.throughput is not None and window.condition is not None:
            values = values | detector.throughput.baseline.model.space.values(window.condition)
        reading = Reading(
            window.start, window.seconds, window.throughput, verdict.expected, values, window.transitional
        )
        if detector.requests is not None and verdict.signals:
            own, values = detector.requests, values | failed_release(detector.requests)
            reading = replace(reading, values=values, ratios=own.ratios(), troubled=troubled(own))
        self._readings = [*self._readings[1 - READINGS :], reading]

    def take_back(self, name: str) -> ServiceReport | None:
        """After an operator's correction, nothing is advised until the next window."""
        self.advice, self._readings, self._checked = Advice("none", "The service has just been corrected."), [], None
        return ServiceReport(name, (), self.advice, None, 0.0, 0) if self.rule.acts else None

    def review(self, name: str, detector: Detector) -> ServiceReport | None:
        """After a batch. A backlog is not advised on window by window."""
        readings, self._readings, head = tuple(self._readings), [], detector.head
        if not readings:
            return None
        if readings[-1].expected is not None and _goes_by_requests(detector):
            self.advice, self._checked = advice_for(detector), None
        elif readings[-1].expected is None or head.last is None:
            self.advice, self._checked = Advice("none", "The last window was not judged."), None
        elif head.alert.phase != "pending":  # which may yet turn out either way
            checked = head.last.cell, head.baseline.learned // RECHECK
            if checked != self._checked or self.advice.cause != "none" or head.alert.phase == "firing":
                self.advice, self._checked = advise(detector, self.rule.zones), checked
        if not self.rule.acts:
            return None
        sigma = math.sqrt(head.baseline.variance)
        return ServiceReport(name, readings, self.advice, head.alert.incident_id, sigma, head.baseline.scale)
