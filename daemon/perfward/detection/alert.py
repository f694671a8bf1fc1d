"""A service's alert as a state machine: inactive, pending, firing.

An alert fires in one of three ways:

- Bad windows outweigh good ones by `fire_after`.
- More than `fire_after` bad windows come so close together that their average loss is worth a page.
- A signal has confirmed a run of its own.

It ends after `clear_after` good windows in a row, plus the longest gap that the incident has had between two
bad ones. An incident that goes quiet as soon as it has fired may be flapping. It counts as having had a gap of
one, or the longest if it rests on a single window. A signal that keeps track of gaps itself gives its `patience`
instead. If the alert fires again soon after it ended, the time between counts as a gap.
"""

from __future__ import annotations

from typing import Literal

import msgspec
from msgspec.structs import replace

from perfward.detection.policy import Policy

Phase = Literal["inactive", "pending", "firing"]
PENDING_DECAY = 0.5  # a good window undoes half a bad one, so a service that fails in every other window fires
LONGEST_GAP = 11  # good windows in a row; after more than this, trouble that comes back is a new incident


class Alert(msgspec.Struct, array_like=True, gc=False):
    phase: Phase = "inactive"
    streak: float = 0.0  # the balance of bad windows while pending; good windows in a row while firing
    incident_id: str | None = None
    debt: float = 0.0  # good windows still needed to bring the recent average loss under `min_drop`
    strikes: float = 0.0  # the weight of the bad windows since the debt was last zero
    quiet: int = 0  # good windows since the last bad one
    gap: int = 0  # the most good windows between two bad ones of this incident
    ended_id: str | None = None  # of an incident that has just ended, and may yet come back
    brief: bool = False  # there has been no bad window since it fired
    lone: bool = False  # nor was there one before the window that fired it

    @property
    def at_rest(self) -> bool:
        """Nothing is suspected or remembered, so a good window changes nothing."""
        return self.phase == "inactive" and not self.debt and self.ended_id is None


class Observation(msgspec.Struct, gc=False):
    """What one judged window tells the alert."""

    bad: bool
    weight: float = 1.0  # of a bad window, towards `fire_after`
    confirmed: bool = False  # a run of windows has passed its limit, which fires the alert at once
    patience: int = 0  # good windows that end the incident, if more than `clear_after`; 0 leaves it to the alert
    loss: float = 0.0  # the share of its expected work that a bad window lost, if the signal can tell
    lone: bool = False  # it is confirmed by this one window


def advance(alert: Alert, observation: Observation, policy: Policy, incident_id: str) -> Alert:
    """The alert after one judged window. `incident_id` names the incident, should one open."""
    if alert.phase == "firing":
        return _while_firing(alert, observation, policy)
    alert = _after_bad(alert, observation, policy) if observation.bad else _after_good(alert)
    if observation.confirmed or alert.streak >= policy.fire_after or alert.strikes >= policy.fire_after + 1:
        return Alert("firing", 0.0, incident_id, gap=alert.gap, brief=True, lone=observation.lone)
    alert.phase = "pending" if alert.streak else "inactive"
    if alert.debt <= 0:
        alert.debt = alert.strikes = 0.0
    if not alert.debt and (alert.ended_id is None or alert.quiet > LONGEST_GAP):
        alert.quiet, alert.gap, alert.ended_id = 0, 0, None
    return alert


def _after_bad(alert: Alert, observation: Observation, policy: Policy) -> Alert:
    weight = observation.weight
    return replace(
        alert,
        streak=alert.streak + weight,
        strikes=alert.strikes + weight,
        debt=alert.debt + weight * (observation.loss / policy.min_drop - 1),
        quiet=0,
        gap=max(alert.gap, alert.quiet),
    )


def _after_good(alert: Alert) -> Alert:
    return replace(alert, streak=max(alert.streak - PENDING_DECAY, 0.0), debt=alert.debt - 1, quiet=alert.quiet + 1)


def _while_firing(alert: Alert, observation: Observation, policy: Policy) -> Alert:
    good = int(alert.streak)
    if observation.bad or observation.confirmed:
        return Alert("firing", 0.0, alert.incident_id, gap=max(alert.gap, good), brief=alert.lone)
    gap = min(max(alert.gap, int(alert.brief)), LONGEST_GAP)
    patience = policy.clear_after + LONGEST_GAP if alert.lone else observation.patience or policy.clear_after + gap
    if good + 1 < max(policy.clear_after, patience):
        return replace(alert, streak=good + 1.0)
    return Alert(quiet=good + 1, gap=alert.gap, ended_id=alert.incident_id)
