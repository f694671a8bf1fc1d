"""What a daemon is watching, and its running totals: all that pages and metrics read.

One thread changes it. Others read it without a lock, and see each service as it was last stored.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from operator import itemgetter
from typing import NamedTuple

from perfward.fleet.audit import Published
from perfward.fleet.catalog import Catalog
from perfward.fleet.collecting import Collecting
from perfward.fleet.coordination import Coordination
from perfward.fleet.fleet import Fleet, counted, other_unit, terms_for
from perfward.fleet.mirror import Mirror
from perfward.model.labels import Labels, combined
from perfward.model.verdict import Verdict
from perfward.service.snapshot import ServiceSnapshot
from perfward.wire.outcomes import SET_ASIDE, AuditEntry, Misplaced, Outcome, Refusal

_TOTALS = "forwarded expired scoring_seconds commit_seconds commit_failures state_written_bytes set_aside lost_messages"


class LastSeen(NamedTuple):
    """A partition as this daemon left it. It stands in until the partition is read again."""

    snapshots: dict[str, ServiceSnapshot]
    published_audit: Published


class DaemonStatus:
    def __init__(self, catalog: Catalog, note: str = "", clock: Callable[[], int] | None = None) -> None:
        """`clock` gives epoch milliseconds. A replay has none, and nothing in it is old."""
        self.clock = clock
        self.catalog = catalog
        self.note = note  # shown on every page
        self.url = ""  # at which people reach the pages
        self.fleets: dict[int, Fleet] = {}  # by partition
        self.mirrors: dict[int, Mirror | LastSeen] = {}  # of the other partitions
        self.gaps: Callable[[], str | None] = lambda: None  # the back end's answer to `unseen`
        self.waiting_for: str | None = "starting"  # null once ready
        self.reload_ok = True
        self.lag: dict[int, int] = {}
        self.collecting: dict[str, Collecting] = {}  # by source; the collector's thread changes these
        self.coordination: Coordination | None = None  # once a service's mode lets perfward act
        self.windows: Counter[str] = Counter()
        self.rejected: Counter[str] = Counter()
        self.corrections: Counter[str] = Counter()
        self.totals: dict[str, float] = dict.fromkeys(_TOTALS.split(), 0.0)

    def now(self) -> int:
        assert self.clock is not None
        return self.clock()

    def services(self) -> list[ServiceSnapshot]:
        return self._present(_snapshots(list(self.fleets.values())))

    def whole_fleet(self) -> list[ServiceSnapshot]:
        """For pages and events. `services` has only this daemon's own.

        In a large fleet, another worker's services come without the older windows of their charts. `find` has those.
        """
        return self._present(_snapshots(self._views()))

    def unseen(self) -> str | None:
        """Which part of the fleet `whole_fleet` lacks at present, in a sentence."""
        return self.gaps()

    def count(self) -> int:
        """The services that the cap applies to, with those of a batch that is under way."""
        return counted(list(self.fleets.values()), self.catalog)

    def state_bytes(self) -> int:
        """An estimate, from the state in memory."""
        return sum(service.size() for fleet in list(self.fleets.values()) for service in list(fleet.services.values()))

    def find(self, name: str) -> ServiceSnapshot | None:
        """Any service of the fleet. It may wait for the broker, so call it in a thread."""
        for view in self._views():
            if (service := view.snapshots.get(name)) is not None:
                return self._present([view.in_full(service) if isinstance(view, Mirror) else service])[0]
        return None

    def glance(self, name: str) -> ServiceSnapshot | None:
        """As `whole_fleet` has it. This never waits."""
        return next((self._present([own])[0] for view in self._views() if (own := view.snapshots.get(name))), None)

    def labels(self, name: str) -> Labels:
        if (service := self.glance(name)) is not None:
            return service.labels()
        return combined(self.coordination.labels.get(name, {}) if self.coordination else {}, self.catalog.labels(name))

    def audit(self, name: str | None = None) -> list[tuple[str, AuditEntry]]:
        """Oldest first, each with a key that sorts so."""
        views = [view.published_audit for view in self._views()]
        trails = [trail for view in views for trail in (list(view.values()) if name is None else [view.get(name, {})])]
        keyed = {f"{e.time} {number:012} {e.service}": e for trail in trails for number, e in trail.copy().items()}
        return sorted(keyed.items(), key=itemgetter(0))

    def _present(self, services: list[ServiceSnapshot]) -> list[ServiceSnapshot]:
        if self.clock is None:
            return services
        now = self.clock()
        return [service.as_of(now) if service.firing else service for service in services]

    def _views(self) -> Iterable[Fleet | Mirror | LastSeen]:
        views: dict[int, Fleet | Mirror | LastSeen] = {**self.mirrors, **self.fleets}
        return views.values()

    def check_units(self, catalog: Catalog) -> None:
        """Before a reload."""
        firing = ((s.name, s.terms.model.space.unit) for s in _snapshots(self._views()) if s.firing and s.terms.model)
        for name, unit in firing:
            if (terms := terms_for(catalog, name, True)) and terms.model and terms.model.space.unit != unit:
                raise other_unit(name, unit, terms.model.space.unit)

    def use(self, catalog: Catalog) -> None:
        self.catalog = catalog
        for fleet in self.fleets.values():
            fleet.use(catalog)

    def tally(self, outcomes: Iterable[Outcome]) -> None:
        """Count what has been stored."""
        for outcome in outcomes:
            if isinstance(outcome, Verdict | Refusal):
                self.windows[outcome.status] += 1
                if isinstance(outcome, Refusal) and outcome.status == "rejected":
                    self.rejected[outcome.reason_code] += 1
                    self.totals["set_aside"] += outcome.reason_code == SET_ASIDE
            elif isinstance(outcome, Misplaced):
                self.totals["forwarded"] += 1
            else:
                self.corrections[outcome.kind] += 1


def _snapshots(views: Iterable[Fleet | Mirror | LastSeen]) -> list[ServiceSnapshot]:
    return [service for view in views for service in list(view.snapshots.values())]
