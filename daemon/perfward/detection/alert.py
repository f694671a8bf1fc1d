"""A service's alert as a state machine: inactive, pending, firing."""

from __future__ import annotations

from typing import Literal

import msgspec

from perfward.detection.policy import Policy

Phase = Literal["inactive", "pending", "firing"]


class Alert(msgspec.Struct, array_like=True, gc=False):
    phase: Phase = "inactive"
    streak: float = 0.0  # of bad windows while pending, of good ones while firing
    incident_id: str | None = None


def advance(alert: Alert, bad: bool, policy: Policy, incident_id: str, weight: float = 1.0) -> Alert:
    """The alert after one judged window. `incident_id` names the incident, should one open."""
    if alert.phase == "firing":
        streak = 0.0 if bad else alert.streak + 1
        return Alert() if streak >= policy.clear_after else Alert("firing", streak, alert.incident_id)
    if not bad:
        return Alert()
    streak = alert.streak + weight
    return Alert("firing", 0.0, incident_id) if streak >= policy.fire_after else Alert("pending", streak)
