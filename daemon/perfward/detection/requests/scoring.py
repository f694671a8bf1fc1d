"""One window's p-value, and each signal's figures for the verdict."""

from __future__ import annotations

import math
from math import floor

from perfward.detection.requests.baseline import Baseline, Comparison
from perfward.detection.requests.checks import LATENCY, ROUTE, SIGNALS, TRAFFIC, Reading
from perfward.detection.requests.sensitivity import Sensitivity
from perfward.model.verdict import Signal, SignalVerdict
from perfward.profiles.bound import SMALLEST_P

NOTABLE = 0.1  # a p-value above this is left as the noise gives it, since the bound is costly and changes no verdict

Readings = list[Reading | None]
Signals = dict[Signal, SignalVerdict]


def score(
    baseline: Baseline, found: Comparison, seconds: float, above: list[float]
) -> tuple[Signals, float, tuple[str, ...]]:
    """The signals, the window's p-value, and the estimates that it rests on. A check is anomalous `above` these.

    The p-value is the least of the checks', times their number. That holds however they depend on each other.
    """
    noise, path, effects = baseline.limits.noise, baseline.path, baseline.effects
    signals: Signals = {}
    least, checks = 1.0, 0
    for check, reading in enumerate(found.readings):
        if reading is None:
            continue
        p_value = noise[check].cdf(-reading.excess)
        if path is not None and check >= LATENCY and p_value < NOTABLE:
            p_value = path.with_noise(noise[check]).p_value(-reading.excess - path.allowance)
        if p_value < SMALLEST_P:
            p_value = SMALLEST_P
        if effects[check] < math.inf:
            least, checks = p_value if p_value < least else least, checks + 1
        room = above[check] - reading.excess  # negative if it is anomalous
        if check == ROUTE:
            whole = signals["latency"]
            whole.p_value = 2 * min(whole.p_value, floor(p_value * 1e6 + 0.5) / 1e6, 0.5)
            if room < 0:
                whole.limit = min(whole.limit, round(whole.observed * _with_route_at_limit(found, room), 6))
            continue
        if check == TRAFFIC:
            root = math.sqrt(reading.expected * seconds * math.exp(-above[check])) - 1.5
            limit = root * root / seconds + 5e-7 if root > 0 else 0.0
        elif check == LATENCY:
            limit = reading.observed * math.exp(room if room < 50 else 50)
        elif (limit := reading.observed + room) <= reading.expected:  # one route's errors have decided
            limit = reading.observed * above[check] / reading.excess
        elif limit > 1:
            limit = 1.0
        signals[SIGNALS[check]] = SignalVerdict(  # to six decimals, in a way that costs next to nothing
            floor(reading.observed * 1e6 + 0.5) / 1e6,
            floor(reading.expected * 1e6 + 0.5) / 1e6,
            floor(limit * 1e6 + 0.5) / 1e6,
            floor(p_value * 1e6 + 0.5) / 1e6,
        )
    basis = path.basis if path is not None else ()
    return signals, min(least * (checks or 1), 1.0), (*basis, "fitted_tail") if least < 1 / 128 else basis


def _with_route_at_limit(found: Comparison, room: float) -> float:
    """The share of the mean latency that would be left, if the worst route were only just anomalous."""
    spent = {seen.name: seen.route.seconds or 0.0 for seen in found.routes if seen.slower is not None}
    return 1 + math.expm1(room) * spent[found.worst or ""] / sum(spent.values())


def ratios(readings: Readings, sensitivity: Sensitivity) -> dict[Signal, float]:
    found: dict[Signal, float] = {}
    for signal, reading in zip(SIGNALS, readings, strict=False):
        if reading is not None:
            found[signal] = min(ratio(signal, reading.excess, sensitivity), found.get(signal, 0.0))
    return found


def ratio(signal: Signal, excess: float, sensitivity: Sensitivity) -> float:
    """Below zero is worse than expected. A share counts from its smallest effect, since it is often zero."""
    base = sensitivity.min_errors if signal == "errors" else sensitivity.min_tail if signal == "tail" else None
    return round(-max(excess, 0.0) if base is None else -math.log1p(max(excess, 0.0) / base), 4)
