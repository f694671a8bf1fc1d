"""One service's detector: windows and corrections in, verdicts out.

A window is assessed by each signal, what they observe moves the one alert, and then the signals learn from it.
"""

from __future__ import annotations

from collections.abc import Mapping

from perfward.detection import maintenance, state
from perfward.detection.alert import advance
from perfward.detection.false_pages import FalsePages
from perfward.detection.joint import joint_observation, joint_verdict
from perfward.detection.policy import Policy
from perfward.detection.requests.signals import Requests, RequestTerms
from perfward.detection.throughput.model import Model
from perfward.detection.throughput.signal import Throughput
from perfward.model.times import timestamp
from perfward.model.verdict import Verdict, unknown
from perfward.model.window import Correction, Window
from perfward.releases.trials import with_steady_release
from perfward.service.watermark import Skip

DEFAULT_TERMS = RequestTerms()
_THROUGHPUT = ("layout", "ref/", "noise/")  # its parts


class Detector:
    __slots__ = ("_parked", "_terms", "false_pages", "head", "policy", "requests", "throughput")

    def __init__(
        self,
        model: Model | None,
        policy: Policy,
        parts: Mapping[str, bytes] | None = None,
        terms: RequestTerms = DEFAULT_TERMS,
    ) -> None:
        """With no `model`, only request windows can be judged. `parts` is what `changes` has given, in order."""
        parts = parts or {}
        self.head = state.read_head(parts["head"]) if parts else state.DetectorState()
        self.policy, self._terms, self.false_pages = policy, terms, FalsePages(parts)
        self.requests = Requests(terms, policy, parts) if "requests" in parts else None
        self.throughput = Throughput(model, policy, self.head, parts) if model else None
        # The throughput signal's state is kept for the day when a bundle matches again.
        self._parked = {} if model else {name: part for name, part in parts.items() if name.startswith(_THROUGHPUT)}

    @property
    def by_requests(self) -> bool:
        """Whether the last window was a request window."""
        return self.requests is not None and self.requests.baseline.state.time == self.head.watermark.last

    def changes(self) -> state.Changes:
        """The parts of the state that have changed since the last call."""
        parts: state.Changes = {"head": state.encode(self.head), **self.false_pages.changes()}
        for signals in self._signals():
            parts |= signals.changes()
        return parts

    def snapshot(self) -> dict[str, bytes]:
        """Every part of the state."""
        parts = {"head": state.encode(self.head), **self._parked, **self.false_pages.snapshot()}
        for signals in self._signals():
            parts |= signals.snapshot()
        return parts

    def use(self, model: Model | None, policy: Policy, terms: RequestTerms = DEFAULT_TERMS) -> None:
        """Go on with other bundles or settings. Call it only when `changes` has nothing left."""
        self.policy, self._terms = policy, terms
        if self.requests is not None:
            self.requests.use(terms, policy)
        if self.throughput is None:
            if model is not None:
                self.throughput, self._parked = Throughput(model, policy, self.head, self._parked), {}
        elif model is None:
            self._parked, self.throughput = self.throughput.snapshot(), None
        else:
            self.throughput.use(model, policy)

    def steadied(self, window: Window) -> Window:
        """The window as it is to be judged and shown."""
        if window.releases is None or self.requests is None:
            return window
        return with_steady_release(window, self.requests.baseline.state.configs.present)

    def judge(self, window: Window) -> Verdict | Skip:
        head, throughput = self.head, self.throughput if window.condition is not None else None
        if skip := head.watermark.admit(window.start):
            return skip
        if (head.maintenance or head.recurring) and self._is_planned(window):
            return self._pass_over(window, throughput)
        before = head.alert.phase
        alpha = self.policy.alpha if throughput is None or window.routes is None else self.policy.alpha / 2
        work = throughput.assess(window, self.false_pages, alpha) if throughput is not None else None
        served = (
            None if window.routes is None else self._requests().assess(window, window.routes, self.false_pages, alpha)
        )
        observation = joint_observation(work.observation if work else None, served.observation if served else None)
        if observation is not None and (observation.bad or not head.alert.at_rest):
            head.alert = advance(head.alert, observation, self.policy, f"{window.service}@{timestamp(window.start)}")
        phase = head.alert.phase
        if throughput is not None and work is not None:
            throughput.learn(window, work, before)
        if served is not None:
            self._requests().learn(window, served, before, phase)
        if phase == "inactive" != before and (work is None or (served is None and self.requests is not None)):
            alert = head.alert  # which remembers the incident, in case it comes back
            self._stand_down()  # for the signals that this window did not have
            head.alert = alert
        verdict = joint_verdict(work.verdict if work else None, served.verdict if served else None, phase == "firing")
        verdict.firing, verdict.incident_id = phase == "firing", head.alert.incident_id
        if verdict.incident_id is not None:
            if before != "firing":
                head.watermark.confirm()
            for shape in (throughput and work and throughput.shape(work), served and self._requests().shape()):
                if shape:
                    self.false_pages.note(verdict.incident_id, shape[0], window.end, shape[1])
            if served and self._requests().trials.failing():
                self.false_pages.note(verdict.incident_id, window.start, window.end, {})
        return verdict

    def correct(self, correction: Correction) -> str:
        """Apply anything but a forget, and say what it did."""
        since, until = correction.since, correction.until
        if correction.kind == "maintenance":
            return self._declare_maintenance(since, until, correction.every)
        if correction.kind == "false_page":
            return self._dismiss(correction.incident)
        throughput = self.throughput if self.head.last is not None or self.requests is None else None
        if correction.kind == "drop":
            assert since is not None
            assert until is not None
            self.false_pages.drop(since, until)
            results = [throughput.drop(since, until)] if throughput else []
            if self.requests is not None:
                result, present = self.requests.drop(since, until)
                results.append(result)
                if present or self.head.alert.phase != "firing":  # the incident's evidence is gone
                    self._stand_down()
            return "; ".join(results) or "nothing to drop yet"
        accepted = [signals.accept() for signals in (throughput, self.requests) if signals is not None]
        if not any(accepted):
            return "nothing to accept yet"
        self._stand_down()
        return "; ".join(filter(None, accepted))

    def in_maintenance(self) -> bool:
        """Whether one covers the last window, or starts as that ends."""
        head = self.head
        last = self.requests.baseline.state if self.requests and self.by_requests else head.last
        if last is None or head.watermark.last is None:
            return False
        end = head.watermark.last + round(1000 * last.seconds) + 1
        return maintenance.covers(head.maintenance, head.recurring, head.watermark.last, end)

    def _signals(self) -> list[Throughput | Requests]:
        return [signals for signals in (self.throughput, self.requests) if signals is not None]

    def _requests(self) -> Requests:
        self.requests = self.requests or Requests(self._terms, self.policy, {})
        return self.requests

    def _pass_over(self, window: Window, throughput: Throughput | None) -> Verdict:
        if throughput is not None:
            throughput.pass_over(window)
        if window.routes is not None:
            self._requests().baseline.follow_config(window)
        self._stand_down()
        bundle_id = throughput.baseline.model.id if throughput else self._terms.bundle.id
        return unknown(window, "maintenance", "The service is in declared maintenance.", bundle_id)

    def _stand_down(self) -> None:
        self.head.stand_down()
        if self.requests is not None:
            self.requests.stand_down()

    def _dismiss(self, incident_id: str | None) -> str:
        page, alert = self.false_pages.mark(incident_id, self.head.watermark.last or 0), self.head.alert
        if page.shape.incident_id in (alert.incident_id, alert.ended_id):
            self._stand_down()
            if self.requests is not None:
                self.requests.trials.overrule("An operator called its incident a false page")
        like = f"its like pages only if it is half as large again, or lasts over {page.length / 60_000:.0f} min"
        return f"{page.shape.incident_id} was a false page; until {timestamp(page.until)[:10]}, {like}"

    def _declare_maintenance(self, since: int | None, until: int | None, every: int | None) -> str:
        head = self.head
        if until is None:
            head.maintenance, head.recurring = [], []
            return "ended all maintenance"
        spans = {*head.maintenance, *head.recurring}
        if ((since, until) if every is None else (since, until, every)) not in spans:
            maintenance.check_room(len(spans))
            if every is None or since is None:
                head.maintenance = [*head.maintenance, (since, until)]
            else:
                head.recurring = [*head.recurring, (since, until, every)]
        if self.in_maintenance():
            self._stand_down()  # it may send no more windows
        return maintenance.worded(since, until, every)

    def _is_planned(self, window: Window) -> bool:
        head = self.head
        if not head.watermark.gaps:  # or this window's time may be from a wrong clock
            head.maintenance = [span for span in head.maintenance if window.start < span[1]]
        return maintenance.covers(head.maintenance, head.recurring, window.start, window.end)
