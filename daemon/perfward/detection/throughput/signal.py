"""The throughput signal: `assess` expects and scores a window, and `learn` follows once the alert has moved."""

from __future__ import annotations

import math
from collections.abc import Mapping
from statistics import median

import msgspec
from msgspec.structs import replace

from perfward.detection import state
from perfward.detection.alert import Observation, Phase
from perfward.detection.false_pages import THROUGHPUT, FalsePages
from perfward.detection.policy import Policy
from perfward.detection.throughput import explain, learning
from perfward.detection.throughput.baseline import BaselineState, Expectation, Sample, ThroughputBaseline
from perfward.detection.throughput.constants import BATCH, MATURE, STALE, TRANSITIONAL_WEIGHT
from perfward.detection.throughput.expecting import expect
from perfward.detection.throughput.incident import Loss
from perfward.detection.throughput.model import Model
from perfward.detection.throughput.noise import ERROR
from perfward.detection.throughput.references import Reference, References
from perfward.detection.throughput.schema import StateSchema
from perfward.detection.throughput.scoring import Score, score
from perfward.model.space import LARGEST, Condition, Setting
from perfward.model.times import timestamp
from perfward.model.verdict import ReferenceSummary, Verdict, rounded, unknown
from perfward.model.window import Window


class ThroughputAssessment(msgspec.Struct, gc=False):
    verdict: Verdict  # all but the alert's part of it
    observation: Observation | None = None  # null if the window says nothing either way
    scored: tuple[Sample, Expectation, Score] | None = None


class Throughput:
    __slots__ = ("_point", "_schema", "_schema_saved", "_summary", "baseline", "head", "judged_by")

    def __init__(self, model: Model, policy: Policy, head: state.DetectorState, parts: Mapping[str, bytes]) -> None:
        self.head, self._schema_saved = head, "layout" in parts
        if not self._schema_saved:
            head.baseline = BaselineState(model.sigma**2)
        self._schema = state.read_schema(parts["layout"]) if self._schema_saved else StateSchema.of(model)
        self.baseline = ThroughputBaseline(model, policy, head.baseline, *state.read_baseline(parts))
        self._summary: tuple[Reference, ReferenceSummary, float] | None = None
        self._point: tuple[int, int, float] | None = None  # the start of the window that completed it, and the point
        self.judged_by: Reference | None = None  # the last judged window's reference; it is not stored

    def changes(self) -> state.Changes:
        """The parts of the state that have changed since the last call."""
        references, repeats = self.baseline.references, self.baseline.repeats
        parts: state.Changes = {}
        if not self._schema_saved:
            parts["layout"], self._schema_saved = state.encode(self._schema), True
        for slot, reference in references.changed.items():
            parts[f"ref/{slot}"] = None if reference is None else state.encode(reference)
        for number in repeats.changed:
            parts[f"noise/{number}"] = repeats.batches[number]
        references.changed.clear()
        repeats.changed.clear()
        return parts

    def snapshot(self) -> dict[str, bytes]:
        """Every part of the state."""
        return {
            "layout": state.encode(self._schema),
            **{f"ref/{r.slot}": state.encode(r) for r in self.baseline.references.by_cell.values()},
            **{f"noise/{number}": batch for number, batch in self.baseline.repeats.batches.items()},
        }

    def use(self, model: Model, policy: Policy) -> None:
        """Go on with another bundle or other settings. References are carried over with the next window."""
        old = self.baseline
        self.baseline = ThroughputBaseline(
            model, policy, old.state, list(old.references.by_cell.values()), old.repeats.batches
        )
        self.baseline.references.changed, self.baseline.repeats.changed = old.references.changed, old.repeats.changed

    def assess(self, window: Window, false_pages: FalsePages, alpha: float) -> ThroughputAssessment:
        head, baseline = self.head, self.baseline
        if (sample := self._sample(window)) is None:
            return ThroughputAssessment(
                self._unknown(window, "no_demand", "No work was asked for, so throughput says nothing.")
            )
        silence = sample.time - head.last.time - 1000 * head.last.seconds if head.last else 0
        if silence > STALE and head.alert.phase != "firing":
            head.stand_down()
        expectation = expect(baseline, sample)
        if expectation is None:
            return ThroughputAssessment(self._warm_up(window, sample))
        result = score(baseline, sample, window.throughput, expectation, alpha)
        reference = self._reference(expectation.reference, sample)  # before the window can change it
        basis = (
            expectation.forecast.basis if expectation.forecast else ("fractional_step",) if reference.changed else ()
        )
        new = result.anomalous and head.alert.phase != "firing"
        if new and false_pages.excuses({THROUGHPUT: -result.ratio}, window.start, window.end):
            code, observation, result.anomalous = "false_page", None, False
        else:
            code, observation = self._weigh(window, sample, expectation, result, alpha)
        # Drift has followed the start of a slow loss, so a loss is shown against the level without it.
        sag = result.sag if code in ("loss", "loss_continues") else 0.0
        verdict = Verdict(
            window.service,
            timestamp(window.start),
            "anomalous" if result.anomalous else "normal",
            explain.reason(code, result.ratio + sag),
            code,
            rounded(result.p_value),
            (*basis, "fitted_tail") if result.extrapolated else basis,
            window.throughput,
            rounded(result.expected * math.exp(-sag) if sag else result.expected),
            rounded(result.lower),
            reference,
            False,
            None,
            baseline.model.id,
        )
        return ThroughputAssessment(verdict, observation, (sample, expectation, result))

    def learn(self, window: Window, assessment: ThroughputAssessment, before: Phase) -> None:
        """`before` is the alert's phase before this window."""
        if assessment.scored is None:
            return
        sample, expectation, result = assessment.scored
        if assessment.observation is not None:
            self._learn(window, sample, expectation, result, before)
        if self.head.alert.phase == "firing" and before != "firing":
            assessment.verdict.evidence = explain.evidence(self.baseline, sample, expectation, result)
        self.head.last, self.judged_by = sample, expectation.reference

    def shape(self, assessment: ThroughputAssessment) -> tuple[int, dict[int, float]] | None:
        """When the open incident's loss began, and how large it is, if it shows now."""
        loss, observation = self.head.loss, assessment.observation
        if not (loss and loss.onset and observation and observation.bad):
            return None
        return loss.onset.time, {THROUGHPUT: -min(*loss.recent, loss.last)}

    def pass_over(self, window: Window) -> None:
        """A window in maintenance is not judged, but an operator may accept its level."""
        self.head.last = self._sample(window) or self.head.last

    def last_values(self) -> dict[str, Setting]:
        """The condition of the last window that was judged or learned."""
        if (last := self.head.last) is None:
            return {}
        schema = self._schema  # another thread may be carrying the two over, so they can differ in length
        amounts = {p.name: rounded(p.amount(x)) for p, x in zip(schema.continuous, last.coordinates, strict=False)}
        return dict(zip(schema.discrete, last.cell[0], strict=False)) | amounts

    def level_point(self, window: Window) -> tuple[int, float] | None:
        """If this window completed a block of healthy ones: the block's start, and its median log ratio.

        The ratio is to the references as they would be had no gain raised them, so that gains show as shifts.
        """
        return self._point[1:] if self._point and self._point[0] == window.start else None

    def raised_since(self, time: int) -> bool:
        """Whether a gain has raised a reference since then."""
        return self.head.baseline.raised_at >= time

    def drop(self, since: int, until: int) -> str:
        head, baseline = self.head, self.baseline
        cells = [c for c, r in baseline.references.by_cell.items() if r.first <= until and r.last >= since]
        learning.forget(baseline, cells)
        if head.last is not None and since <= head.last.time <= until:
            head.baseline.drift = 0.0
        if head.last is not None and (head.last.cell in cells or head.baseline.warmed >= 0):
            head.stand_down()  # its evidence is gone
        return f"dropped {len(cells)} of {len(cells) + len(baseline.references.by_cell)} references"

    def accept(self) -> str | None:
        """Null if there is no window to accept."""
        head = self.head
        if head.last is None:
            return None
        level = head.last.level
        if head.loss and head.loss.last < (size := median(head.loss.recent)) / 2:  # steadier than the last window
            level += size - head.loss.last
        learning.restart_from(self.baseline, replace(head.last, level=level))
        return f"accepted {math.exp(level):.4g} per second as normal"

    def _sample(self, window: Window) -> Sample | None:
        """Null if no work was asked for."""
        model, condition = self.baseline.model, window.condition
        if condition is None or model.space.idle(condition):
            return None
        if self._schema.bundle_id != model.id:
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
        head, baseline = self.head, self.baseline
        policy, phase, before = baseline.policy, head.alert.phase, head.last or sample
        bad, code = result.anomalous, "small_loss" if result.p_value <= alpha else "within_bound"
        if not (bad or window.throughput):  # too little was due for an empty window to show anything
            return "loss_continues" if phase == "firing" else code, None
        new = before.cell[0] != sample.cell[0] != expectation.reference.settings
        if new and phase == "inactive" and not window.transitional:
            learning.add_forecast_error(baseline, expectation, result.ratio)
        if head.loss is not None:
            continues = head.loss.follow(before, sample, expectation, result)
            # A loss that is not yet confirmed is carried to a new condition only if it is plain to see there.
            moved = expectation.forecast and before.cell != sample.cell
            plain = max(head.loss.last, result.ratio) < baseline.allowance
            if continues and (phase == "firing" or (moved and plain)):
                bad, code = True, "loss_continues"
                if 0 < policy.settle_after <= head.loss.weak_evidence_windows and not window.transitional:
                    head.stand_down()
                    learning.settle(baseline, sample, expectation)
                    return "settled", None
        weight = TRANSITIONAL_WEIGHT if window.transitional else 1.0
        observation = Observation(bad, weight, False, 0, 1 - window.throughput / result.expected if bad else 0.0)
        return "loss" if result.anomalous else code, observation

    def _learn(self, window: Window, sample: Sample, expectation: Expectation, result: Score, phase: Phase) -> None:
        """From a window that is above suspicion."""
        head, baseline = self.head, self.baseline
        if head.alert.phase != "inactive":
            head.loss = head.loss or Loss.of(result, sample)
            if head.alert.phase == "firing":
                head.held = []
            elif expectation.forecast is None and not window.transitional and len(head.held) < BATCH:
                error = sample.level - expectation.anchor - baseline.state.drift
                head.held.append((error / expectation.sigma, expectation.counting))
            return
        if phase != "inactive":
            # Leaving out every low window would erode the repeat profile's tail; only incidents are left out.
            for error, counting in head.held:
                learning.add_residual(baseline, error, counting)
            head.held, head.loss = [], None
            if phase == "firing":
                learning.end_incident(baseline, sample, expectation)
        if not window.transitional:
            if expectation.forecast is None:
                self._add_to_block(sample, sample.level - expectation.anchor + expectation.reference.lift)
            learning.learn(baseline, sample, expectation, result)

    def _add_to_block(self, sample: Sample, ratio: float) -> None:
        head = self.head
        if not head.unexplained:
            head.unexplained_since = sample.time
        head.unexplained += ERROR.pack(ratio)
        if len(head.unexplained) >= MATURE * ERROR.size:
            self._point = (
                sample.time,
                head.unexplained_since,
                median([x for (x,) in ERROR.iter_unpack(head.unexplained)]),
            )
            head.unexplained = b""

    def _warm_up(self, window: Window, sample: Sample) -> Verdict:
        learned, needed = self.head.baseline, self.baseline.policy.warm_up
        if window.transitional or not window.throughput:
            note = f"; this one is {'transitional' if window.transitional else 'empty'} and does not count"
        else:
            learning.warm_up(self.baseline, sample)
            self.head.last = sample
            note = "; waiting for three in one condition" if learned.warmed >= needed else ""
        done = needed if learned.warmed < 0 else min(learned.warmed, needed)
        return self._unknown(window, "warming_up", f"Warming up: {done} of {needed} windows{note}.")

    def _carry_over(self, present: Condition) -> None:
        baseline, head, schema = self.baseline, self.head, self._schema
        model, old = baseline.model, baseline.references
        kept = schema.carry(list(old.by_cell.values()), model, present)
        baseline.references = References(old.limit, kept)
        baseline.references.changed = old.changed | {r.slot: None for r in old.by_cell.values()}
        baseline.references.changed.update({r.slot: r for r in kept})
        learning.forget(baseline, [])
        head.baseline.scale, head.baseline.forecast_errors = model.scale(baseline.references.trusted()), []

        def moved(sample: Sample | None) -> Sample | None:
            place = sample and schema.translate(sample.cell[0], sample.coordinates, model, present)
            return replace(sample, cell=model.space.cell(*place), coordinates=place[1]) if sample and place else None

        head.last = moved(head.last)
        if head.loss is not None:
            head.loss.onset = moved(head.loss.onset)
        if head.baseline.warmed >= 0:
            head.stand_down()
        self._schema, self._schema_saved, self._summary = StateSchema.of(model), False, None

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
