"""A service's alert as a state machine: inactive, pending, firing."""

from __future__ import annotations

from typing import Literal

import msgspec

from perfward.detection.policy import Policy

Phase = Literal["inactive", "pending", "firing"]
RELIEF = 0.5  # a good window undoes half a bad one, so a service that fails in every other window fires


class Alert(msgspec.Struct, array_like=True, gc=False):
    phase: Phase = "inactive"
    streak: float = 0.0  # the balance of bad windows while pending, of good ones while firing
    incident_id: str | None = None


def advance(alert: Alert, bad: bool, policy: Policy, incident_id: str, weight: float = 1.0) -> Alert:
    """The alert after one judged window. `incident_id` names the incident, should one open."""
    if alert.phase == "firing":
        streak = 0.0 if bad else alert.streak + 1
        return Alert() if streak >= policy.clear_after else Alert("firing", streak, alert.incident_id)
    streak = alert.streak + (weight if bad else -RELIEF)
    if streak <= 0:
        return Alert()
    return Alert("firing", 0.0, incident_id) if streak >= policy.fire_after else Alert("pending", streak)
