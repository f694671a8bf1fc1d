"""A request verdict in an engineer's words: what is wrong, on which routes, since what, and against which reference."""

from __future__ import annotations

import numpy as np

from perfward.detection.requests import errors, latency, tail
from perfward.detection.requests.baseline import Baseline, Comparison
from perfward.detection.requests.checks import CHECKS, ERRORS, LATENCY, ROUTE, SIGNALS, TAIL, TRAFFIC, Reading
from perfward.detection.requests.curve import DETAILS
from perfward.detection.requests.incident import Incident
from perfward.detection.requests.scoring import Signals
from perfward.detection.throughput.explain import _evidence
from perfward.model.times import timestamp
from perfward.model.verdict import Cause, Evidence, ReferenceSummary, Verdict, rounded
from perfward.model.wording import SIGNAL_NAMES, figure, settings

MOST_ROUTES = 5
_EXCESS = {ERRORS: errors.excess, TAIL: tail.excess, LATENCY: latency.excess, ROUTE: latency.excess}
_NAMES = [SIGNAL_NAMES[signal] for signal in SIGNALS]


def reason(
    found: Comparison, anomalous: list[int], excused: list[int], signals: Signals, unusual: bool
) -> tuple[str, str]:
    """Its code and its text, for a window outside an incident."""
    if anomalous:
        return "loss", sentence(_words(anomalous[0], found)[0])
    if excused:
        return "recurring", sentence(f"{_words(excused[0], found)[0]}, as at this time on other days")
    if not unusual:
        return "within_bound", "No signal is worse than this condition explains."
    worst = min(signals, key=lambda signal: signals[signal].p_value)
    check = next(check for check in CHECKS if SIGNALS[check] == worst)
    return "small_loss", sentence(f"{_figures(check, found.readings[check])}, which is too little to page for")


def cause(incident: Incident, found: Comparison) -> Cause:
    """As of the last window in which the trouble showed."""
    trouble = incident.chief
    if not trouble.good and found.readings and found.readings[trouble.check]:
        trouble.words, trouble.routes = _words(trouble.check, found)
    words = trouble.words or f"{_NAMES[trouble.check]} worse than expected"
    since = f", since {settings(incident.began_with)}" if incident.began_with else ""
    return Cause(SIGNALS[trouble.check], trouble.routes, words + since, incident.began_with)


def firing_reason(verdict: Verdict, incident: Incident, cause: Cause) -> tuple[str, str]:
    if verdict.status == "unknown":
        return verdict.reason_code, verdict.reason
    code = "loss" if verdict.status == "anomalous" else "loss_continues"
    if incident.chief.good:
        return code, not_over(cause)
    return code, sentence(cause.summary)


def like_false_page(check: int, found: Comparison) -> str:
    return sentence(f"{_words(check, found)[0]}, as in an incident that was called a false page")


def not_over(cause: Cause) -> str:
    return f"The incident has not been over for long enough. It was: {cause.summary}."


def reference(baseline: Baseline, cell: int) -> ReferenceSummary | None:
    """Null for the few windows before the first fit, and for a service whose windows have no sums."""
    if cell < 0:
        return None
    rate, count, first, last = DETAILS.unpack_from(baseline.fit.curve.details, cell * DETAILS.size)
    changed = [move.parameter for move in baseline.path.moves] if baseline.path else []
    config, rate = baseline.state.configs.passed[-1].config, rounded(rate)
    workload = {"requests_per_second": rate}
    return ReferenceSummary(config, dict(workload), rate, count, timestamp(first), timestamp(last), changed)


def evidence(baseline: Baseline, check: int, excess: float) -> list[Evidence]:
    """The service's own noise, and then the profile of each step from the reference's configuration."""
    sign = 1 if check == TRAFFIC else -1
    noise, seen = np.sort(sign * np.array(baseline.limits.noise[check].samples)), -sign * excess
    found = [_evidence(f"{_NAMES[check].capitalize()}, in healthy windows", "this service", noise, seen)]
    if (path := baseline.path) is not None and check >= LATENCY:
        for move in path.moves[:MOST_ROUTES]:
            ratios, learned = baseline.bundle.profile(move)
            name, origin = f"{move.parameter}: {move.old} to {move.new}", "past windows" if learned else "assumed"
            found.append(_evidence(name, origin, ratios, seen + path.cost))
    return found


def _words(check: int, found: Comparison) -> tuple[str, list[str]]:
    """What this check found, and the routes that show it at least half as much as the worst."""
    text = _figures(check, found.readings[check])
    if check == TRAFFIC:
        return text, []
    if check == ERRORS and found.displaced is not None and (reading := found.readings[check]):
        where = f", mostly {found.displaced[0]}" if found.displaced else ""
        return (
            f"{figure('errors', reading.observed)} of requests refused that are usually served{where}",
            found.displaced[:MOST_ROUTES],
        )
    ranked = sorted(((_EXCESS[check](seen), seen.name) for seen in found.routes), key=lambda x: (-x[0], x[1]))
    routes = [name for excess, name in ranked if excess > 0 and excess >= ranked[0][0] / 2]
    if check == ROUTE and found.worst is not None:
        routes = [found.worst, *(name for name in routes if name != found.worst)]
        text += f" on {found.worst}"
    elif 0 < 2 * len(routes) <= len(ranked):
        text += f", mostly {' and '.join(routes[:2])}" if len(routes) <= 2 else f", on {len(routes)} routes"
    elif len(routes) > 1:
        text += ", on most routes"
    return text, routes[:MOST_ROUTES]


def _figures(check: int, reading: Reading | None) -> str:
    assert reading is not None
    signal = SIGNALS[check]
    if check == TRAFFIC and not reading.observed:
        return f"no requests completed, against {figure(signal, reading.expected)} expected"
    return f"{_NAMES[check]} {figure(signal, reading.observed)} against {figure(signal, reading.expected)} expected"


def sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."
