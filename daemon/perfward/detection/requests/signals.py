"""The request signals as one: `assess` judges a window, and `learn` follows once the alert has moved.

A window is compared with the baseline by five checks. Runs of their excesses open an incident. Only windows
outside incidents are learned from.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Mapping
from itertools import compress
from typing import NamedTuple

import msgspec

from perfward.detection.alert import Observation, Phase
from perfward.detection.false_pages import FalsePages
from perfward.detection.policy import Policy
from perfward.detection.requests import alerting, explain, scoring
from perfward.detection.requests.baseline import Baseline, Comparison
from perfward.detection.requests.checks import CHECKS, NOT_JUDGED, SIGNALS
from perfward.detection.requests.constants import EARLY
from perfward.detection.requests.sensitivity import Sensitivity
from perfward.detection.state import Changes
from perfward.model.routes import Route
from perfward.model.times import timestamp
from perfward.model.verdict import Cause, ReferenceSummary, Signal, Verdict, rounded, unknown
from perfward.model.window import Window
from perfward.profiles.latency_steps import RequestBundle
from perfward.releases.trials import Trials


class RequestTerms(NamedTuple):
    """What a service's request windows are judged by."""

    bundle: RequestBundle = RequestBundle()
    sensitivity: Sensitivity = Sensitivity()


class Assessment(msgspec.Struct, gc=False):
    verdict: Verdict  # all but the alert's part of it
    observation: Observation | None  # null if the window says nothing either way
    found: Comparison


class Requests:
    __slots__ = ("_common", "_readings", "_summaries", "_summarised", "baseline", "trials")

    def __init__(self, terms: RequestTerms, policy: Policy, parts: Mapping[str, bytes]) -> None:
        self.baseline = Baseline(terms.bundle, policy, terms.sensitivity, parts)
        self.trials = Trials(parts)
        self._summaries: dict[int, ReferenceSummary | None] = {}  # of the last few cells, kept for speed
        self._summarised: tuple[object, ...] = (None,)  # what those rest on
        self._readings: scoring.Readings = []
        self._common = 0.0

    def changes(self) -> Changes:
        return self.baseline.changes() | self.trials.changes()

    def snapshot(self) -> dict[str, bytes]:
        return self.baseline.snapshot() | self.trials.snapshot()

    def use(self, terms: RequestTerms, policy: Policy) -> None:
        self.baseline.use(terms.bundle, policy, terms.sensitivity)

    def assess(self, window: Window, routes: dict[str, Route], false_pages: FalsePages, alpha: float) -> Assessment:
        assessment = self._assess_service(window, routes, false_pages, alpha)
        self.trials.follow(window, routes, self.baseline, assessment.found)
        if self.trials.judged:
            assessment.verdict.releases = self.trials.judged
        if (trial := self.trials.failing()) and trial.shown.canary:
            own = assessment.observation or Observation(False, 0.0)
            assessment.observation = Observation(True, 0.0, own.confirmed or not trial.absent, own.patience)
        return assessment

    def _bad_canary(self) -> Cause | None:
        return trial.cause if (trial := self.trials.failing()) and trial.shown.canary else None

    def _assess_service(
        self, window: Window, routes: dict[str, Route], false_pages: FalsePages, alpha: float
    ) -> Assessment:
        baseline = self.baseline
        found = baseline.read(window, routes)
        readings, self._readings, self._common = found.readings, found.readings, found.common
        if not readings:
            progress = f"Warming up: {baseline.state.warmed} of {baseline.policy.warm_up} windows with requests."
            return Assessment(unknown(window, "warming_up", progress, baseline.bundle.id), None, found)
        share = 0.5 if window.transitional else 1.0  # a window that spans a change is half as much evidence
        excesses = [NOT_JUDGED if reading is None else share * reading.excess for reading in readings]
        suspects = [*compress(CHECKS, map(operator.gt, excesses, baseline.limits.suspect))]
        excused = alerting.excuse(baseline, window, excesses, suspects) if suspects else []
        dismissed = alerting.dismiss(baseline, window, excesses, suspects, false_pages) if suspects else []
        if baseline.state.learned < EARLY and baseline.state.incident is None:
            alerting.note_unpaged(baseline, window, excesses)
        observation = alerting.observe(baseline, window, found, excesses, suspects)
        above = baseline.anomalous_above(alpha)
        signals, p_value, basis = scoring.score(
            baseline, found, window.seconds, [x / share for x in above] if window.transitional else above
        )
        anomalous = [check for check in suspects if excesses[check] > above[check]] if suspects else suspects
        code, reason = explain.reason(found, anomalous, excused, signals, p_value <= alpha)
        if dismissed:
            code, reason = "false_page", explain.like_false_page(dismissed[0], found)
        traffic = signals["traffic"]
        verdict = Verdict(
            window.service,
            timestamp(window.start),
            "anomalous" if anomalous else "normal",
            reason,
            code,
            rounded(p_value),
            basis,
            window.throughput,
            traffic.expected,
            traffic.limit,
            self._summary(found.cell),
            False,
            None,
            baseline.bundle.id,
            signals=signals,
        )
        if suspects:  # also where a step may explain it, since the references are those from before the step
            found.suspect = bool(excused or dismissed) or any(map(operator.gt, excesses, baseline.limits.single))
        return Assessment(verdict, observation, found)

    def learn(self, window: Window, assessment: Assessment, before: Phase, after: Phase) -> None:
        """`before` and `after` are the alert's phases around this window."""
        baseline, verdict = self.baseline, assessment.verdict
        if after != "firing":
            if before == "firing":
                alerting.note_recovery(baseline, assessment.found.count / window.seconds)
                self.stand_down()
            if shift := baseline.learn(window, assessment.found):
                verdict.shift = shift
            return
        if (incident := baseline.state.incident) is not None:
            verdict.cause = explain.cause(incident, assessment.found)
            verdict.reason_code, verdict.reason = explain.firing_reason(verdict, incident, verdict.cause)
        if canary := self._bad_canary():
            verdict.cause, verdict.reason_code, verdict.reason = canary, "bad_release", explain.sentence(canary.summary)
        elif incident is None and (ended := self.trials.state.last_cause):
            verdict.cause, verdict.reason = ended, explain.not_over(ended)
        if before != "firing" and incident:
            verdict.evidence = explain.evidence(baseline, incident.chief.check, incident.chief.last)
        elif before != "firing" and canary and (trial := self.trials.failing()):
            verdict.evidence = explain.evidence(baseline, SIGNALS.index(canary.signal), trial.excess)

    def ratios(self) -> dict[Signal, float]:
        """Of the last window: by signal, the log of how much better than expected it was."""
        sensitivity = self.baseline.sensitivity
        ratios = scoring.ratios(self._readings, sensitivity)
        if (trial := self.trials.failing()) and trial.cause and trial.shown.canary and not trial.absent:
            ratios[trial.cause.signal] = scoring.ratio(trial.cause.signal, trial.excess, sensitivity)
        return ratios

    def shape(self) -> tuple[int, dict[int, float]] | None:
        """When the open incident's trouble began, and how large each check has found it, if it shows now."""
        incident = self.baseline.state.incident
        if incident is None or incident.chief.good:
            return None
        sizes = {check: reading.excess for check, reading in enumerate(self._readings) if reading}
        return min(t.start for t in incident.troubles), sizes | {t.check: t.peak for t in incident.troubles}

    def usual(self, route: str) -> tuple[float, float] | None:
        """Its expected mean latency and share of errors in the last window. Null if it is not tracked."""
        if (own := self.baseline.state.routes.get(route)) is None:
            return None
        known = self._readings and own.timed >= self.baseline.policy.warm_up
        return math.exp(own.level + self._common) if known else math.nan, own.failing if self._readings else math.nan

    def stand_down(self) -> None:
        alerting.close(self.baseline.state)
        self.trials.stand_down()

    def accept(self) -> str | None:
        """Null if there is no window to accept."""
        state = self.baseline.state
        if not state.configs.passed:
            return None
        self.baseline.accept()
        self.trials.overrule("An operator accepted it")
        return f"accepted the present level as normal; the next {self.baseline.policy.warm_up} windows will set it"

    def drop(self, since: int, until: int) -> tuple[str, bool]:
        """What it did, and whether an incident has lost what it rested on."""
        dropped, left = self.baseline.drop(since, until)
        state = self.baseline.state
        return (
            f"dropped {dropped} of {dropped + left} blocks of windows",
            since <= state.time <= until or not state.warmed,
        )

    def _summary(self, cell: int) -> ReferenceSummary | None:
        baseline = self.baseline
        key = baseline.fit, baseline.path, baseline.state.configs.passed[-1]
        if len(self._summaries) > 3 or not all(map(operator.is_, key, self._summarised)):
            self._summarised, self._summaries = key, {}
        if cell not in self._summaries:
            self._summaries[cell] = explain.reference(baseline, cell)
        return self._summaries[cell]
