"""What is normal for a request service. `read` compares a window with it, and `learn` takes in a healthy one."""

from __future__ import annotations

import math
from collections.abc import Mapping

import msgspec

from perfward.detection.policy import Policy
from perfward.detection.requests import errors, latency, refusals, steps, tail, traffic
from perfward.detection.requests.calibration import limits_of
from perfward.detection.requests.checks import CHECKS, ERRORS, LATENCY, TRAFFIC, Reading, smallest_effects
from perfward.detection.requests.constants import BLOCK, FAILURES_TIMED, MEMORY, REFIT_EVERY, STRIDE, YOUNG
from perfward.detection.requests.drift import Drift
from perfward.detection.requests.journal import ROW, Journal
from perfward.detection.requests.routes import RouteReference, Seen, track, weigh
from perfward.detection.requests.sensitivity import Sensitivity
from perfward.detection.requests.state import (
    NO_EXCESSES,
    Fit,
    RequestState,
    read_days,
    read_drift,
    read_fit,
    read_state,
)
from perfward.detection.state import Changes, encode
from perfward.model.routes import COUNT, Route
from perfward.model.verdict import Shift
from perfward.model.window import Window
from perfward.profiles.latency_steps import RequestBundle


class Comparison(msgspec.Struct, gc=False):
    routes: list[Seen]
    count: float
    load: float
    offset: float  # what configuration adds to log latency
    common: float  # that, and what load and the time of day add
    cell: int  # of the nearest reference by load, or -1
    readings: list[Reading | None]  # by check; empty during warm-up
    worst: str | None  # the route that the last check is of
    displaced: list[str] | None = None  # if the errors are refusals, their routes
    suspect: bool = False


class Baseline:
    def __init__(
        self, bundle: RequestBundle, policy: Policy, sensitivity: Sensitivity, parts: Mapping[str, bytes]
    ) -> None:
        self.state = read_state(parts["requests"]) if "requests" in parts else RequestState()
        self.fit = read_fit(parts["fit"]) if "fit" in parts else Fit()
        self.days = read_days(parts["days"]) if "days" in parts else {}
        self.drift = read_drift(parts["drift"]) if "drift" in parts else Drift()
        self.journal = Journal(parts)
        self._changed: set[str] = set()
        self._anomalous_above: tuple[float, list[float]] | None = None
        self.use(bundle, policy, sensitivity)

    def use(self, bundle: RequestBundle, policy: Policy, sensitivity: Sensitivity) -> None:
        self.bundle, self.policy, self.sensitivity = bundle, policy, sensitivity
        self.effects = smallest_effects(sensitivity)
        self._set_limits()
        self._set_path()

    def changes(self) -> Changes:
        parts: Changes = {"requests": encode(self.state), **self.journal.parts(self.journal.changed)}
        parts |= {name: encode(getattr(self, name)) for name in sorted(self._changed)}
        self._changed.clear()
        self.journal.changed.clear()
        return parts

    def snapshot(self) -> dict[str, bytes]:
        parts = {name: encode(getattr(self, name)) for name in ("fit", "days", "drift")}
        return {"requests": encode(self.state), **parts, **self.journal.parts()}

    def size(self) -> int:
        """Roughly how many bytes its stored parts take. It is safe to ask from another thread."""
        return 6000 + 260 * len(self.state.routes) + self.journal.size()

    def follow_config(self, window: Window) -> None:
        state, configs, warm_up = self.state, self.state.configs, self.policy.warm_up
        state.time = window.start
        if not 0.8 < window.seconds / state.seconds < 1.25:
            state.seconds = window.seconds
            self._set_limits()
        if window.config != configs.present or not configs.passed:
            configs.follow(window.config, window.start)
            if state.warmed < warm_up or not configs.passed:
                configs.admit(configs.passed[-1].offset if configs.passed else 0.0)
            self._set_path()
        configs.windows += 1

    def read(self, window: Window, routes: dict[str, Route]) -> Comparison:
        state, configs, warm_up = self.state, self.state.configs, self.policy.warm_up
        self.follow_config(window)
        if state.traffic.turn(window.start, self.days):
            self._changed.add("days")
        seen = track(state.routes, routes, window.start, state.learned)
        count, load = sum(map(COUNT, routes.values())), latency.measure(seen, window.seconds)
        level, allowance, cell = self.fit.curve.expect(load, window.start)
        offset = configs.passed[-1].offset
        if self.path is not None:
            offset, allowance = offset + self.path.cost, allowance + self.path.allowance
        readings: list[Reading | None] = []
        worst = displaced = None
        if state.warmed >= warm_up:
            index, route, worst = latency.read(seen, level + offset, allowance, warm_up)
            if (
                index
                and len(state.routes) == 1
                and index.excess > self.limits.lowest[LATENCY] / 2
                and not state.incident
            ):
                room = state.surge.allowance(count / window.seconds, state.traffic.recent)
                index.excess, index.slack = index.excess - room, index.slack + room
            else:
                state.surge.windows = 0
            failed = errors.read(seen, count) if count else None
            arriving = state.traffic.read(count, window.seconds, state.incident is not None)
            if window.refused:
                due = arriving.expected * window.seconds
                found = refusals.read(state.routes, routes, window.refused, due, state.refusing, state.displaced)
                if found and (failed is None or found[0].excess > failed.excess):
                    failed, displaced = found
            state.displaced = displaced is not None or (state.displaced and state.incident is not None)
            readings = [arriving, failed, tail.read(seen), index, route]
        return Comparison(seen, count, load, offset, level + offset, cell, readings, worst, displaced)

    def learn(self, window: Window, found: Comparison) -> Shift | None:
        """A suspect window still counts where medians are taken, or their tails would erode."""
        state, warm_up, rate = self.state, self.policy.warm_up, found.count / window.seconds
        state.learned, state.warmed = state.learned + 1, state.warmed + bool(found.count)
        state.traffic.learn(rate, state.learned)
        reading = found.readings[LATENCY] if found.readings else None
        index = reading.excess + reading.slack if reading else math.nan
        failed = found.readings[ERRORS] if found.readings else None
        failing = failed.excess > FAILURES_TIMED if failed else errors.is_outage(found.routes, found.count)
        if not (found.suspect or window.transitional or (failing and errors.is_outage(found.routes, found.count))):
            due = state.learned % STRIDE == 0
            if found.count and (window.refused or state.refusing):
                ratio = sum(window.refused.values()) / found.count
                state.refusing += (ratio - state.refusing) / min(state.warmed, MEMORY)
            for seen in found.routes:
                if due or seen.reference.windows < YOUNG:
                    weigh(seen, state.learned)
                    if not errors.spoil_latency(seen):
                        latency.learn(seen, found.common, index, warm_up)
                        tail.learn(seen, warm_up)
                    errors.learn(seen, window.refused.get(seen.name, 0.0), warm_up)
        if window.transitional or failing:
            index = math.nan
        if not found.readings:
            return None
        state.rows += ROW.pack(window.start, found.load, index + found.common - found.offset, rate)
        if self.path is not None and index == index:
            self._try(index)
        if len(state.rows) == BLOCK * ROW.size:
            return self._close_block()
        if state.learned < 2 * BLOCK and len(state.rows) % (warm_up * ROW.size) == 0:
            self._refit(same_blocks=not state.unfitted and bool(self.fit.calibration.blocks))
        return None

    def accept(self) -> None:
        """Learn every route anew from the next windows. The curve and the limits still hold."""
        state = self.state
        troubled = {trouble.check for trouble in state.incident.troubles} if state.incident else set()
        failing = float(ERRORS in troubled)  # so that even an outage is learned
        state.routes = {
            name: RouteReference(state.time, r.seen, r.size, failing=failing, cost=r.cost)
            for name, r in state.routes.items()
        }
        state.warmed, self.drift = 0, Drift()
        self._changed.add("drift")
        state.configs.admit(state.configs.passed[-1].offset)
        self._set_path()
        if TRAFFIC in troubled:
            state.traffic, self.days = traffic.Traffic(), {}
            self._changed.add("days")

    def drop(self, since: int, until: int) -> tuple[int, int]:
        """How many blocks were dropped, and how many are left."""
        state, dropped = self.state, self.journal.drop(since, until)
        state.rows = b"".join(ROW.pack(*row) for row in ROW.iter_unpack(state.rows) if not since <= row[0] <= until)

        def rests_on_it(first: int) -> bool:
            return since <= first <= until and until - first >= state.time - until

        state.routes = {name: route for name, route in state.routes.items() if not rests_on_it(route.first)}
        state.episodes = [episode for episode in state.episodes if episode.start > until or episode.end <= since]
        state.configs.passed = [passed for passed in state.configs.passed if not rests_on_it(passed.since)]
        self.forget_traffic(since, until)
        if since <= state.time <= until:
            state.traffic, state.excesses = traffic.Traffic(), NO_EXCESSES
        if not state.routes:
            state.warmed = 0
        self._refit()
        self._set_path()
        return dropped, len(self.journal)

    def forget_traffic(self, since: int, until: int) -> None:
        traffic.forget(self.days, since, until)
        if since // traffic.SLOT <= self.state.traffic.slot <= until // traffic.SLOT:
            self.state.traffic.lowest = math.nan
        self._changed.add("days")

    def _close_block(self) -> Shift | None:
        state, curve, rows = self.state, self.fit.curve, list(ROW.iter_unpack(self.state.rows))
        self.journal.add(state.rows, state.excesses)
        state.rows, shift = b"", None
        if (blocks := len(self.journal)) > 2 * REFIT_EVERY:  # until then the references themselves are still moving
            ratios = [level - curve.expect(load, time)[0] for time, load, level, _ in rows if level == level]
            shift = self.drift.add(rows[0][0], ratios)
            self._changed.add("drift")
        state.unfitted += 1
        if state.unfitted >= min(blocks // 4, REFIT_EVERY):  # a young service learns fastest
            self._refit()
        return shift

    def _try(self, index: float) -> None:
        configs = self.state.configs
        configs.trial.append(index)
        if self.path is not None and len(configs.trial) >= MEMORY:
            if not configs.conclude(self.path, self.effects[LATENCY]):
                self.journal.unlearn_levels(configs.changed)
                rows = ROW.iter_unpack(self.state.rows)
                self.state.rows = b"".join(ROW.pack(time, load, math.nan, rate) for time, load, _, rate in rows)
            self._set_path()

    def _refit(self, same_blocks: bool = False) -> None:
        old = self.fit
        self.fit = Fit(*self.journal.fit(self.state.rows, old.calibration if same_blocks else None))
        self.drift.note_fit(old.curve, self.fit.curve)
        self._changed |= {"fit", "drift"}
        self.state.unfitted = 0
        if not same_blocks:
            self._set_limits()

    def anomalous_above(self, alpha: float) -> list[float]:
        """By check, the excess from which one window has lost enough, and has a p-value of at most `alpha`."""
        if self.path is None and alpha == self.policy.alpha:
            return self.limits.single
        if self._anomalous_above is None or self._anomalous_above[0] != alpha:
            share, noise = alpha / len(CHECKS), self.limits.noise
            rare = [-own.quantile(share) for own in noise]
            if (path := self.path) is not None:
                rare[LATENCY:] = [-path.with_noise(own).quantile(share) - path.allowance for own in noise[LATENCY:]]
            self._anomalous_above = alpha, list(map(max, self.limits.single, rare))
        return self._anomalous_above[1]

    def _set_limits(self) -> None:
        self._anomalous_above = None
        budget = self.sensitivity.false_pages_per_week
        self.limits = limits_of(self.fit.calibration, self.effects, budget, self.state.seconds, self.policy.alpha)

    def _set_path(self) -> None:
        configs, self._anomalous_above = self.state.configs, None
        self.path = steps.path(self.bundle, configs.passed[-1].config, configs.present) if configs.passed else None
