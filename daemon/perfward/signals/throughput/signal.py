"""The throughput signal: `assess` expects and scores a window, and `conclude` follows once the alert has moved."""

from __future__ import annotations

import math
from functools import lru_cache
from statistics import median

import msgspec
from msgspec.structs import replace

from perfward.detection.alert import Alert, Observation, Phase
from perfward.detection.protocol import Assessment, Context, Judge, Shape, Signal
from perfward.detection.state import Saved
from perfward.diagnosis.shifts import Series
from perfward.model.space import LARGEST, Condition, Settings
from perfward.model.times import timestamp
from perfward.model.verdict import Cause, ReferenceSummary, Shift, SignalVerdict, Verdict, rounded, unknown
from perfward.model.window import Window
from perfward.signals.throughput import explain, learning
from perfward.signals.throughput.baseline import BaselineState, Expectation, Sample, ThroughputBaseline
from perfward.signals.throughput.constants import BATCH, MATURE, STALE, TRANSITIONAL_WEIGHT
from perfward.signals.throughput.expecting import expect
from perfward.signals.throughput.incident import Loss
from perfward.signals.throughput.model import Model
from perfward.signals.throughput.noise import ERROR
from perfward.signals.throughput.references import Reference, References
from perfward.signals.throughput.schema import StateSchema
from perfward.signals.throughput.scoring import Score, score

NOTHING = 50.0  # the log ratio of any work to none

_reference = msgspec.msgpack.Decoder(Reference).decode
_schema = lru_cache(maxsize=256)(msgspec.msgpack.Decoder(StateSchema).decode)


class ThroughputState(msgspec.Struct, array_like=True, gc=False):
    baseline: BaselineState = msgspec.field(default_factory=lambda: BaselineState(0.0))
    loss: Loss | None = None
    last: Sample | None = None  # the last window that was judged or learned
    held: list[tuple[float, float]] = []  # errors of suspect windows, which count as noise unless the alert fires
    unexplained: bytes = b""  # log ratios of healthy windows to their references, until they are a point of `shifts`
    unexplained_since: int = 0


class Throughput(Signal, Judge):
    """Its noise and its change profiles were measured beforehand, so it judges its own windows from the first hour."""

    name, unit, worse, counts_work = "throughput", "per_second", "lower", True
    critical_effect, overwhelming_effect = 0.3, 0.9
    title, rank, State = "Throughput, a second", 0, ThroughputState
    state: ThroughputState

    def __init__(self, context: Context, saved: Saved) -> None:
        super().__init__(context, saved)
        model: Model = context.profiles[self.name]
        if saved.state is None:
            self.state.baseline.variance = model.sigma**2
            self.schema = self.changed["schema"] = StateSchema.of(model)
        else:
            self.schema = _schema(saved.parts["schema"])
        references = [_reference(part) for key, part in saved.parts.items() if key.startswith("ref/")]
        shared: dict[Settings, Settings] = {}
        for reference in references:
            reference.settings = shared.setdefault(reference.settings, reference.settings)
        batches = {int(key.removeprefix("noise/")): p for key, p in saved.parts.items() if key.startswith("noise/")}
        self.baseline = ThroughputBaseline(model, context.policy, self.state.baseline, references, batches)
        self._shifts = saved.part("shifts", Series)
        self._scored: tuple[Sample, Expectation, Score] | None = None  # of the present window
        self._summary: tuple[Reference, ReferenceSummary, float] | None = None
        self.judged_by: Reference | None = None  # the last judged window's reference; it is not stored

    @classmethod
    def is_in(cls, window: Window) -> bool:
        return window.condition is not None

    @classmethod
    def is_usable(cls, context: Context) -> bool:
        return cls.name in context.profiles

    def changes(self) -> dict[str, object]:
        references, repeats, parts = self.baseline.references, self.baseline.repeats, self.changed
        for slot, reference in references.changed.items():
            parts[f"ref/{slot}"] = reference
        for number in repeats.changed:
            parts[f"noise/{number}"] = repeats.batches[number]
        references.changed.clear()
        repeats.changed.clear()
        return super().changes()

    def parts(self) -> dict[str, object]:
        return {
            "schema": self.schema,
            "shifts": self._shifts,
            **{f"ref/{r.slot}": r for r in self.baseline.references.by_cell.values()},
            **{f"noise/{number}": batch for number, batch in self.baseline.repeats.batches.items()},
        }

    def reconfigure(self) -> None:
        """References are carried over to another bundle with the next window."""
        old, model = self.baseline, self.context.profiles[self.name]
        references = list(old.references.by_cell.values())
        self.baseline = ThroughputBaseline(model, self.context.policy, old.state, references, old.repeats.batches)
        self.baseline.references.changed, self.baseline.repeats.changed = old.references.changed, old.repeats.changed

    def assess(self, window: Window, alpha: float) -> Assessment:
        state, baseline, self._scored = self.state, self.baseline, None
        if state.loss and self.context.before == "inactive":  # its incident ended while it was not judged
            self.stand_down()
        if (sample := self._sample(window)) is None:
            return Assessment(self._unknown(window, "no_demand", "No work was asked for, so throughput says nothing."))
        silence = sample.time - state.last.time - 1000 * state.last.seconds if state.last else 0
        if silence > STALE and self.context.shared.alert.phase != "firing":
            self._end_alert()
        expectation = expect(baseline, sample)
        if expectation is None:
            return Assessment(self._warm_up(window, sample))
        result = score(baseline, sample, window.throughput, expectation, alpha)
        reference = self._reference(expectation.reference, sample)  # before the window can change it
        basis = (
            expectation.forecast.basis if expectation.forecast else ("fractional_step",) if reference.changed else ()
        )
        new = result.anomalous and self.context.shared.alert.phase != "firing"
        if new and self.context.false_pages.excuses({self.name: -result.ratio}, window.start, window.end):
            code, observation, result.anomalous = "false_page", None, False
        else:
            code, observation = self._weigh(window, sample, expectation, result, alpha)
        # Drift has followed the start of a slow loss, so a loss is shown against the level without it.
        sag = result.sag if code in ("loss", "loss_continues") else 0.0
        expected = rounded(result.expected * math.exp(-sag) if sag else result.expected)
        lower, p_value = rounded(result.lower), rounded(result.p_value)
        verdict = Verdict(
            window.service,
            timestamp(window.start),
            "anomalous" if result.anomalous else "normal",
            explain.reason(code, result.ratio + sag),
            code,
            p_value,
            (*basis, "fitted_tail") if result.extrapolated else basis,
            window.throughput,
            expected,
            lower,
            reference,
            False,
            None,
            baseline.model.id,
        )
        verdict.signals = {self.name: SignalVerdict(window.throughput, expected, lower, p_value)}
        self._scored = sample, expectation, result
        if observation is None or not observation.bad:
            return Assessment(verdict, observation)
        size = math.log(expected / window.throughput) if window.throughput and expected else NOTHING
        touched = (expected - window.throughput) * window.seconds if baseline.model.counted else math.inf
        alone = result.anomalous and not window.transitional and size > self.as_excess(self.overwhelming_effect)
        observation.confirmed = alone and self.is_enough_alone(size, touched)
        observation.lone = observation.confirmed and self.context.before == "inactive"
        harmful = size > self.critical_excess(self.context.sensitivity)
        return Assessment(verdict, observation, touched if harmful else 0.0, observation.confirmed)

    def conclude(self, window: Window, assessment: Assessment) -> None:
        verdict, before = assessment.verdict, self.context.before
        if self._scored is not None:
            sample, expectation, result = self._scored
            if assessment.observation is not None:
                self._learn(window, sample, expectation, result, before)
                if len(self.state.unexplained) >= MATURE * ERROR.size:
                    self._look_for_shift(verdict)
            if self.context.shared.alert.phase == "firing" != before:
                verdict.evidence = explain.evidence(self.baseline, sample, expectation, result)
            self.state.last, self.judged_by = sample, expectation.reference
        if self.context.shared.alert.phase == "firing":
            words = self.compared(verdict.throughput, verdict.expected or 0.0)
            verdict.cause = Cause(
                self.name, [], words if verdict.expected is not None else words.partition(" against")[0]
            )

    def shape(self, assessment: Assessment) -> Shape | None:
        loss, observation = self.state.loss, assessment.observation
        if not (loss and loss.onset and observation and observation.bad):
            return None
        return loss.onset.time, {self.name: -min(*loss.recent, loss.last)}

    def skip(self, window: Window) -> None:
        """An operator may yet accept its level."""
        self.state.last = self._sample(window) or self.state.last

    def stand_down(self) -> None:
        self.state.loss, self.state.held = None, []

    def drop_windows(self, since: int, until: int) -> tuple[str, bool]:
        state, baseline = self.state, self.baseline
        cells = [c for c, r in baseline.references.by_cell.items() if r.first <= until and r.last >= since]
        learning.forget(baseline, cells)
        self._shifts = self.changed["shifts"] = Series()  # earlier levels no longer compare
        if state.last is not None and since <= state.last.time <= until:
            state.baseline.drift = 0.0
        gone = state.last is not None and (state.last.cell in cells or state.baseline.warmed >= 0)
        return f"dropped {len(cells)} of {len(cells) + len(baseline.references.by_cell)} references", gone

    def accept_level(self) -> str | None:
        state = self.state
        if state.last is None:
            return None
        level = state.last.level
        if state.loss and state.loss.last < (size := median(state.loss.recent)) / 2:  # steadier than the last window
            level += size - state.loss.last
        learning.restart_from(self.baseline, replace(state.last, level=level))
        self._shifts = self.changed["shifts"] = Series()
        return f"accepted {math.exp(level):.4g} per second as normal"

    def _end_alert(self) -> None:
        self.context.shared.alert = Alert()
        self.stand_down()

    def _sample(self, window: Window) -> Sample | None:
        """Null if no work was asked for."""
        model, condition = self.baseline.model, window.condition
        if condition is None or model.space.idle(condition):
            return None
        if self.schema.bundle_id != model.id:
            self._carry_over(condition)
        cell, coordinates = model.space.locate(condition)
        throughput, least = window.throughput, 0.5 / window.seconds if model.counted else 1 / LARGEST
        return Sample(
            cell, coordinates, math.log(throughput if throughput > least else least), window.seconds, window.start
        )

    def _weigh(
        self, window: Window, sample: Sample, expectation: Expectation, result: Score, alpha: float
    ) -> tuple[str, Observation | None]:
        """The reason's code, and what the window tells the alert."""
        state, baseline = self.state, self.baseline
        policy, phase, before = baseline.policy, self.context.shared.alert.phase, state.last or sample
        bad, code = result.anomalous, "small_loss" if result.p_value <= alpha else "within_bound"
        if not (bad or window.throughput):  # too little was due for an empty window to show anything
            return "loss_continues" if phase == "firing" else code, None
        new = before.cell[0] != sample.cell[0] != expectation.reference.settings
        if new and phase == "inactive" and not window.transitional:
            learning.add_forecast_error(baseline, expectation, result.ratio)
        if state.loss is not None:
            continues = state.loss.follow(before, sample, expectation, result)
            # A loss that is not yet confirmed is carried to a new condition only if it is plain to see there.
            moved = expectation.forecast and before.cell != sample.cell
            plain = max(state.loss.last, result.ratio) < baseline.allowance
            if continues and (phase == "firing" or (moved and plain)):
                bad, code = True, "loss_continues"
                if 0 < policy.settle_after <= state.loss.weak_evidence_windows and not window.transitional:
                    self._end_alert()
                    learning.settle(baseline, sample, expectation)
                    return "settled", None
        weight = TRANSITIONAL_WEIGHT if window.transitional else 1.0
        observation = Observation(bad, weight, False, 0, 1 - window.throughput / result.expected if bad else 0.0)
        return "loss" if result.anomalous else code, observation

    def _learn(self, window: Window, sample: Sample, expectation: Expectation, result: Score, phase: Phase) -> None:
        """From a window that is above suspicion."""
        state, baseline = self.state, self.baseline
        if self.context.shared.alert.phase != "inactive":
            state.loss = state.loss or Loss.of(result, sample)
            if self.context.shared.alert.phase == "firing":
                state.held = []
            elif expectation.forecast is None and not window.transitional and len(state.held) < BATCH:
                error = sample.level - expectation.anchor - baseline.state.drift
                state.held.append((error / expectation.sigma, expectation.counting))
            return
        if phase != "inactive":
            # Leaving out every low window would erode the repeat profile's tail; only incidents are left out.
            for error, counting in state.held:
                learning.add_residual(baseline, error, counting)
            state.held, state.loss = [], None
            if phase == "firing":
                learning.end_incident(baseline, sample, expectation)
        if not window.transitional:
            if expectation.forecast is None:
                state.unexplained_since = state.unexplained_since if state.unexplained else sample.time
                state.unexplained += ERROR.pack(sample.level - expectation.anchor + expectation.reference.lift)
            learning.learn(baseline, sample, expectation, result)

    def _look_for_shift(self, verdict: Verdict) -> None:
        """Among ratios to the references as they would be had no gain raised them, so that gains show as shifts."""
        state = self.state
        level, state.unexplained = median([x for (x,) in ERROR.iter_unpack(state.unexplained)]), b""
        if found := self._shifts.add(state.unexplained_since, level):
            renewed = found.size > 0 and state.baseline.raised_at >= found.start
            verdict.shift = Shift(timestamp(found.start), round(100 * math.expm1(found.size), 1), renewed)
        self.changed["shifts"] = self._shifts

    def _warm_up(self, window: Window, sample: Sample) -> Verdict:
        learned, needed = self.state.baseline, self.baseline.policy.warm_up
        if window.transitional or not window.throughput:
            note = f"; this one is {'transitional' if window.transitional else 'empty'} and does not count"
        else:
            learning.warm_up(self.baseline, sample)
            self.state.last = sample
            note = "; waiting for three in one condition" if learned.warmed >= needed else ""
        done = needed if learned.warmed < 0 else min(learned.warmed, needed)
        return self._unknown(window, "warming_up", f"Warming up: {done} of {needed} windows{note}.")

    def _carry_over(self, present: Condition) -> None:
        baseline, state, schema = self.baseline, self.state, self.schema
        model, old = baseline.model, baseline.references
        kept = schema.carry(list(old.by_cell.values()), model, present)
        baseline.references = References(old.limit, kept)
        baseline.references.changed = old.changed | {r.slot: None for r in old.by_cell.values()}
        baseline.references.changed.update({r.slot: r for r in kept})
        learning.forget(baseline, [])
        state.baseline.scale, state.baseline.forecast_errors = model.scale(baseline.references.trusted()), []

        def moved(sample: Sample | None) -> Sample | None:
            place = sample and schema.translate(sample.cell[0], sample.coordinates, model, present)
            return replace(sample, cell=model.space.cell(*place), coordinates=place[1]) if sample and place else None

        state.last = moved(state.last)
        if state.loss is not None:
            state.loss.onset = moved(state.loss.onset)
        if state.baseline.warmed >= 0:
            self._end_alert()
        self.schema = self.changed["schema"] = StateSchema.of(model)
        self._summary = None

    def _unknown(self, window: Window, code: str, reason: str) -> Verdict:
        return unknown(window, code, reason, self.baseline.model.id)

    def _reference(self, reference: Reference, sample: Sample) -> ReferenceSummary:
        space, known = self.baseline.model.space, self._summary
        changed = explain.changed(space, reference, sample)
        if not (
            known
            and known[0] is reference
            and known[2] == reference.level
            and known[1].count == reference.count
            and known[1].changed == changed
        ):
            known = self._summary = reference, explain.summary(space, reference, changed), reference.level
        return known[1]
