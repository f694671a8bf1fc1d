"""One observation and one verdict, from those of the throughput signal and of the request signals."""

from __future__ import annotations

from perfward.detection.alert import Observation
from perfward.model.verdict import Cause, SignalVerdict, Verdict
from perfward.model.wording import figure


def joint_observation(work: Observation | None, served: Observation | None) -> Observation | None:
    if work is None or served is None:
        return work or served
    weight, confirmed = work.weight if work.bad else 0.0, work.confirmed or served.confirmed
    return Observation(work.bad or served.bad, weight, confirmed, max(work.patience, served.patience), work.loss)


def joint_verdict(work: Verdict | None, served: Verdict | None, firing: bool) -> Verdict:
    """Either may be missing. With both, each had half of `alpha`, and the throughput fields are the bundle's."""
    if work is None or (served is not None and work.p_value is None):
        assert served is not None
        return _with_cause(served) if firing else served
    if served is not None and served.p_value is not None and served.signals:
        assert work.p_value is not None
        own = SignalVerdict(work.throughput, work.expected or 0.0, work.lower or 0.0, work.p_value)
        work.signals, work.p_value = served.signals | {"throughput": own}, min(2 * work.p_value, 2 * served.p_value, 1)
        work.basis, work.shift = tuple(dict.fromkeys(work.basis + served.basis)), work.shift or served.shift
        work.releases = served.releases
        plain = work.reason_code == "within_bound" or (work.status == "normal" and served.status == "anomalous")
        if served.cause or plain:
            work.status = "anomalous" if "anomalous" in (work.status, served.status) else "normal"
            work.reason, work.reason_code, work.cause = served.reason, served.reason_code, served.cause
            work.evidence = served.evidence or work.evidence
    return _with_cause(work) if firing else work


def _with_cause(verdict: Verdict) -> Verdict:
    """An incident that no request signal has confirmed is one of throughput."""
    if not verdict.cause:
        against = "" if verdict.expected is None else f" against {figure('throughput', verdict.expected)} expected"
        verdict.cause = Cause("throughput", [], f"throughput {figure('throughput', verdict.throughput)}{against}")
    return verdict
