"""Incidents that open together in several services are one event, which should notify once.

They are a pure function of each service's last few incidents, so every worker finds the same ones.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple

from perfward.model.times import DAY, timestamp
from perfward.service.summary import Opened, Summary

FEWEST = 3  # services; in a fleet of hundreds, two often coincide by chance
WITHIN = 2  # windows of the first, since a smaller effect takes that much longer to confirm
USUAL_RATE = 0.25 / (7 * DAY)  # incidents of one service: the budget of false pages, and as many real ones again
CHANCE = 0.01  # that so many unrelated incidents follow one, at that rate
CHANGED_WITHIN = 6  # windows before the event
SENT_AFTER = 30_000  # milliseconds by which an alert is taken to have been notified: Alertmanager's `group_wait`

Voice = Literal["event", "own"]


class Member(NamedTuple):
    service: str
    opened: Opened
    window: int  # its length
    firing: bool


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
        return [member.service for member in self.members]

    @property
    def firing(self) -> bool:
        return any(member.firing for member in self.members)

    def changes(self) -> list[Change]:
        """Of its members' configuration, as it began."""
        return sorted(
            Change(change.time, member.service, change.text)
            for member in self.members
            for change in member.opened.changes
            if change.time >= self.start - CHANGED_WITHIN * member.window
        )

    def as_of(self, is_firing: Callable[[str], bool]) -> Event:
        """A service that has stopped, or is behind, has an open incident and yet does not fire."""
        return self._replace(members=[m._replace(firing=m.firing and is_firing(m.service)) for m in self.members])

    def voices(self) -> dict[str, Voice]:
        """Which alert notifies for each member that fires: the event's, or its own if that did before there was one."""
        sent = self.formed - SENT_AFTER
        return {m.service: "own" if m.opened.paged < sent else "event" for m in self.members if m.firing}

    def summary(self) -> str:
        names, changes = self.names, self.changes()
        more = f" and {len(names) - 8} more" if len(names) > 8 else ""
        changed = "; ".join(f"{change.service}: {change.text}" for change in changes[:3])
        about = f"Changed then: {changed}." if changes else "None of them changed its configuration then."
        return (
            f"{len(names)} services went wrong together, first {names[0]}, then {', '.join(names[1:8])}{more}. {about}"
        )


class RecentIncidents:
    """Those of some services. One thread updates them, and any may read `members`."""

    def __init__(self) -> None:
        self.members: dict[str, list[Member]] = {}
        self.version = object()  # another one after each change

    def update(self, name: str, service: Summary | None) -> None:
        members = []
        if service is not None and (opened := service.latest.opened):
            window = round(1000 * service.latest.seconds)
            members = [Member(name, own, window, service.firing and own is opened[-1]) for own in opened]
        if members != self.members.get(name, []):
            if members:
                self.members[name] = members
            else:
                del self.members[name]
            self.version = object()


def present_events(members: Sequence[Member], fleet: int) -> list[Event]:
    """Latest first: those that fire, and those of the last days."""
    starts = [member.opened.start for member in members]
    since = min([max(starts, default=0) - 2 * DAY, *(m.opened.start for m in members if m.firing)]) - DAY
    return find_events((member for member in members if member.opened.start > since), fleet)


def fewest_members(fleet: int, span: int) -> int:
    """In a larger fleet more incidents coincide by chance, as a Poisson count does."""
    from scipy.special import pdtrik  # slow to import, and of no use until three incidents coincide

    return max(FEWEST, math.ceil(pdtrik(1 - CHANCE, fleet * USUAL_RATE * span)) + 2)


def find_events(incidents: Iterable[Member], fleet: int) -> list[Event]:
    """Latest first. `fleet` is the number of services."""
    members = sorted(incidents, key=lambda member: (member.opened.start, member.service))
    starts, found, at = [member.opened.start for member in members], [], 0
    while at < len(members):
        span = WITHIN * members[at].window
        together = bisect_right(starts, starts[at] + span) - at
        if together < FEWEST or together < (needed := fewest_members(fleet, span + members[at].window)):
            at += 1
            continue
        end = bisect_right(starts, starts[at + needed - 1] + span)
        own: dict[str, Member] = {}
        for member in members[at:end]:  # a service's first incident here stands for its later ones
            own[member.service] = own.get(member.service, member)._replace(firing=member.firing)
        if len(own) >= needed:
            ordered = sorted(own.values(), key=lambda m: (m.opened.onset, m.opened.start, m.service))
            found.append(Event(ordered, sorted(member.opened.paged for member in ordered)[needed - 1]))
        at = end
    return found[::-1]
