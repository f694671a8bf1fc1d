"""One observation and one verdict, from those of several judges. Each had an equal share of `alpha`."""

from __future__ import annotations

from collections.abc import Sequence

from perfward.detection.alert import Observation
from perfward.model.verdict import Verdict


def joint_observation(observations: Sequence[Observation | None]) -> Observation | None:
    if len(made := [own for own in observations if own is not None]) < 2:
        return made[0] if made else None
    weight, confirmed = max((own.weight for own in made if own.bad), default=0.0), any(own.confirmed for own in made)
    patience, loss = max(own.patience for own in made), max(own.loss for own in made)
    return Observation(any(own.bad for own in made), weight, confirmed, patience, loss, any(own.lone for own in made))


def joint_verdict(verdicts: Sequence[Verdict]) -> Verdict:
    """The first one's, with the signals of all. A later judge that has more to say gives the reason."""
    joint, *others = judged = [own for own in verdicts if own.p_value is not None] or [verdicts[-1]]
    for other in others:
        joint.signals, joint.basis = (
            (other.signals or {}) | (joint.signals or {}),
            tuple(dict.fromkeys(joint.basis + other.basis)),
        )
        joint.shift, joint.releases = joint.shift or other.shift, joint.releases or other.releases
        if (
            other.cause
            or joint.reason_code == "within_bound"
            or (joint.status, other.status) == ("normal", "anomalous")
        ):
            joint.status = "anomalous" if "anomalous" in (joint.status, other.status) else "normal"
            joint.reason, joint.reason_code, joint.cause = other.reason, other.reason_code, other.cause or joint.cause
            joint.evidence = other.evidence or joint.evidence
    if others:
        joint.p_value = min(len(judged) * min(own.p_value or 0.0 for own in judged), 1)
    return joint
