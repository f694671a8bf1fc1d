"""Incidents that open together in several services are one event, which should notify once.

Every worker finds the same events, since they follow from stored state alone.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from perfward.model.times import DAY, timestamp
from perfward.service.history import Opened
from perfward.service.snapshot import ServiceSnapshot

FEWEST = 3  # services; in a fleet of hundreds, two often coincide by chance
WITHIN = 2  # windows of the first, since a smaller effect takes that much longer to confirm
USUAL_RATE = 0.25 / (7 * DAY)  # incidents of one service: the budget of false pages, and as many real ones again
CHANCE = 0.01  # that so many unrelated incidents follow one, at that rate
CHANGED_WITHIN = 6  # windows before the event
SENT_AFTER = 30_000  # milliseconds by which an alert is taken to have been notified: Alertmanager's `group_wait`

Voice = Literal["event", "own"]


class Member(NamedTuple):
    opened: Opened
    service: ServiceSnapshot
    firing: bool

    @property
    def window(self) -> int:
        return round(1000 * self.service.history.latest.seconds)


class Change(NamedTuple):
    time: int
    service: str
    text: str


class Event(NamedTuple):
    members: list[Member]  # the first to show trouble is first
    formed: int  # when it had enough members, by the daemons' clocks

    @property
    def id(self) -> str:
        return timestamp(min(member.opened.start for member in self.members))

    @property
    def start(self) -> int:
        return self.members[0].opened.onset

    @property
    def names(self) -> list[str]:
        return [member.service.name for member in self.members]

    @property
    def firing(self) -> bool:
        return any(member.firing for member in self.members)

    def changes(self) -> list[Change]:
        """Of its members' configuration, as it began."""
        incidents = ((m, i) for m in self.members for i in m.service.history.incidents() if i.opened == m.opened)
        return sorted(
            Change(change.time, member.service.name, change.text)
            for member, incident in incidents
            for change in incident.changes
            if change.time >= self.start - CHANGED_WITHIN * member.window
        )

    def voices(self) -> dict[str, Voice]:
        """Which alert notifies for each member that fires: the event's, or its own if that did before there was one."""
        sent = self.formed - SENT_AFTER
        return {m.service.name: "own" if m.opened.paged < sent else "event" for m in self.members if m.firing}

    def summary(self) -> str:
        names, changes = self.names, self.changes()
        more = f" and {len(names) - 8} more" if len(names) > 8 else ""
        changed = "; ".join(f"{change.service}: {change.text}" for change in changes[:3])
        about = f"Changed then: {changed}." if changes else "None of them changed its configuration then."
        return (
            f"{len(names)} services went wrong together, first {names[0]}, then {', '.join(names[1:8])}{more}. {about}"
        )


def present_events(services: Sequence[ServiceSnapshot]) -> list[Event]:
    """Latest first, from each service's last few incidents. That needs nothing unpacked, so each scrape can ask."""
    lasts = ((service, service.history.latest.opened) for service in services)
    return _events((Member(o, s, s.firing and o is own[-1]) for s, own in lasts for o in own), len(services))


def past_events(services: Sequence[ServiceSnapshot]) -> list[Event]:
    """Latest first, from all the incidents that are kept."""
    incidents = ((service, incident) for service in services for incident in service.history.incidents())
    return _events((Member(i.opened, s, i.end is None) for s, i in incidents if i.opened), len(services))


def fewest_members(fleet: int, span: int) -> int:
    """In a larger fleet more incidents coincide by chance, as a Poisson count does."""
    mean = min(fleet * USUAL_RATE * span, 500.0)
    others, term = 0, math.exp(-mean)
    below = term
    while 1 - below > CHANCE:
        others += 1
        term *= mean / others
        below += term
    return max(FEWEST, others + 2)


def _events(incidents: Iterable[Member], fleet: int) -> list[Event]:
    members = sorted(incidents, key=lambda member: (member.opened.start, member.service.name))
    starts, found, at = [member.opened.start for member in members], [], 0
    while at < len(members):
        span = WITHIN * members[at].window
        needed = fewest_members(fleet, span + members[at].window)
        if bisect_right(starts, starts[at] + span) - at < needed:
            at += 1
            continue
        end = bisect_right(starts, starts[at + needed - 1] + span)
        own: dict[str, Member] = {}
        for member in members[at:end]:  # a service's first incident here stands for its later ones
            own[member.service.name] = own.get(member.service.name, member)._replace(firing=member.firing)
        if len(own) >= needed:
            ordered = sorted(own.values(), key=lambda m: (m.opened.onset, m.opened.start, m.service.name))
            found.append(Event(ordered, sorted(member.opened.paged for member in ordered)[needed - 1]))
        at = end
    return found[::-1]
