"""Incidents that open together in several services are one event, which should notify once.

An incident that becomes critical counts as opening again, so it pages, alone or with those that do so with it.
Events are a pure function of each service's last few incidents, so every worker finds the same ones.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from msgspec.structs import replace

from perfward.model.times import DAY, timestamp
from perfward.model.verdict import Severity
from perfward.service.summary import Opened, Summary

FEWEST = 3  # services; in a fleet of hundreds, two often coincide by chance
WITHIN = 2  # windows of the first, since a smaller effect takes that much longer to confirm
USUAL_RATE = 0.25 / (7 * DAY)  # incidents of one service: the budget of false pages, and as many real ones again
CHANCE = 0.01  # that so many unrelated incidents follow one, at that rate
CHANGED_WITHIN = 6  # windows before the event
SENT_AFTER = 30_000  # milliseconds by which an alert is taken to have been notified: Alertmanager's `group_wait`
STAYS_OPEN = "The alert stays open for a day, in case the trouble returns."

Voice = Literal["event", "own"]


class Member(NamedTuple):
    service: str
    opened: Opened
    window: int  # its length
    firing: bool
    paged: bool  # whether it became critical here
    alerts: Mapping[Severity, int]  # its active alerts that began here, and when, by the daemon's clock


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

    @property
    def active(self) -> bool:
        """Also while its warnings have subsided, and may return."""
        return any(member.firing or member.alerts for member in self.members)

    @property
    def critical(self) -> list[str]:
        """The members that it pages for now."""
        return [member.service for member in self.members if "critical" in member.alerts]

    def changes(self) -> list[Change]:
        """Of its members' configuration, as it began."""
        return sorted(
            Change(change.time, member.service, change.text)
            for member in self.members
            for change in member.opened.changes
            if change.time >= self.start - CHANGED_WITHIN * member.window
        )

    def as_of(self, is_current: Callable[[str], bool]) -> Event:
        """A service that has stopped, or is behind, has an open incident and yet no alert."""
        members = [m if is_current(m.service) else m._replace(firing=False, alerts={}) for m in self.members]
        return self._replace(members=members)

    def voices(self, severity: Severity | None = None) -> dict[str, Voice]:
        """Which alert notifies for each member: the event's, or its own if that did before there was one.

        With no `severity`, for rules that know of none: of each member whose incident opened here, and fires.
        """
        if severity is None:
            began = {m.service: m.opened.paged for m in self.members if m.firing and m.opened.is_first}
        else:
            began = {m.service: m.alerts[severity] for m in self.members if severity in m.alerts}
        return {name: "own" if time < self.formed - SENT_AFTER else "event" for name, time in began.items()}

    def summary(self) -> str:
        names, changes, critical = self.names, self.changes(), self.critical
        changed = "; ".join(f"{change.service}: {change.text}" for change in changes[:3])
        sentences = [f"{len(names)} services went wrong together, first {names[0]}, then {_listed(names[1:], 7)}."]
        if 0 < len(critical) < len(names):
            sentences.append(f"Critical: {_listed(critical, 8)}.")
        sentences.append(f"Changed then: {changed}." if changes else "None of them changed its configuration then.")
        if self.active and not self.firing:
            sentences.append(f"All have subsided. {STAYS_OPEN}")
        return " ".join(sentences)


def _listed(names: list[str], most: int) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)


def members_of(
    name: str, opened: Sequence[Opened], seconds: float, firing: bool, alerts: Collection[Severity] = ()
) -> list[Member]:
    """From a service's openings and turns, oldest first. `firing` and `alerts` are of its last incident."""
    window, opened = round(1000 * seconds), [own for own in opened if own.kind != "returned"]
    first = max((i for i, own in enumerate(opened) if own.is_first), default=0)
    began = {"warning": first, "critical": len(opened) - 1}
    return [
        Member(
            name,
            own if own.is_first else replace(own, onset=max(own.onset, own.start - WITHIN * window)),
            window,
            firing and i >= first,
            own.is_page,
            {severity: own.paged for severity in alerts if began[severity] == i},
        )
        for i, own in enumerate(opened)
    ]


class RecentIncidents:
    """Those of some services. One thread updates them, and any may read `members`."""

    def __init__(self) -> None:
        self.members: dict[str, list[Member]] = {}
        self.version = object()  # another one after each change

    def update(self, name: str, service: Summary | None) -> None:
        members = []
        if service is not None and (opened := service.latest.opened):
            members = members_of(name, opened, service.latest.seconds, service.firing, service.alerts(None))
        if members != self.members.get(name, []):
            if members:
                self.members[name] = members
            else:
                del self.members[name]
            self.version = object()


def present_events(members: Sequence[Member], fleet: int) -> list[Event]:
    """Latest first: those that fire, and those of the last days."""
    starts = [member.opened.start for member in members]
    since = min([max(starts, default=0) - 2 * DAY, *(m.opened.start for m in members if m.firing or m.alerts)]) - DAY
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
        together: dict[str, int] = {}  # each service's first start
        for member in members[at : bisect_right(starts, starts[at] + span)]:
            together.setdefault(member.service, member.opened.start)
        if len(together) < FEWEST or len(together) < (needed := fewest_members(fleet, span + members[at].window)):
            at += 1
            continue
        end = bisect_right(starts, list(together.values())[needed - 1] + span)
        own: dict[str, Member] = {}
        for member in members[at:end]:  # a service's first opening here stands for its later ones
            first = own.get(member.service, member)
            paged, alerts = first.paged or member.paged, {**first.alerts, **member.alerts}
            own[member.service] = first._replace(firing=member.firing, paged=paged, alerts=alerts)
        ordered = sorted(own.values(), key=lambda m: (m.opened.onset, m.opened.start, m.service))
        found.append(Event(ordered, sorted(member.opened.paged for member in ordered)[needed - 1]))
        at = end
    return found[::-1]
