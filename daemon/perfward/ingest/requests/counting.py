"""Ask for one histogram's requests, and sort them by service and route."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from perfward.ingest.client import TooMuchError
from perfward.ingest.requests import naming
from perfward.ingest.requests.histograms import Histogram
from perfward.ingest.requests.naming import Outcome, Service
from perfward.ingest.requests.recipe import RequestRecipe
from perfward.ingest.requests.server import TARGET, Labels, Server, added, first_of
from perfward.ingest.requests.tally import Tally
from perfward.model.arrays import Floats

INSTANCE = (*TARGET, "k8s_pod_name", "container")
NATIVE_BOUNDS = 2.0 ** np.arange(-10, 7)  # seconds; powers of two are bounds of a native histogram at any usual schema

Mask = NDArray[np.bool_]
Key = tuple[Service, str, tuple[str, ...]]  # with the replica of Prometheus, and the labels that are kept apart


@dataclass
class Counted:
    """One service in one histogram, as one replica of Prometheus saw it."""

    routes: dict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))
    instances: list[tuple[Labels, Floats]] = field(default_factory=list)  # with their scrapes in each window
    key: Key | None = None
    jumps: Floats | None = None  # what `increase` made of counters that fell without starting anew

    def total(self, size: int) -> Floats:
        """NaN in a window that has no series."""
        total = np.full(size, np.nan)
        for tally in self.routes.values():
            total = added(total, tally.figures["count"]) if "count" in tally.figures else total
        return total


class Part(NamedTuple):
    """One histogram's part in a service."""

    histogram: Histogram
    counted: Counted
    used: Mask  # the windows in which the service is counted by it


class Counter:
    def __init__(
        self, server: Server, recipe: RequestRecipe, histogram: Histogram, apart: tuple[str, ...] = (), only: str = ""
    ) -> None:
        """Series that differ in the labels `apart` are counted apart. `only` is a matcher."""
        self._server, self._recipe, self._histogram, self._convention = server, recipe, histogram, histogram.convention
        self._apart, self._filters = apart, (recipe.names["filter"], only)
        self._services = *naming.service_labels(recipe, self._convention), *apart
        self._details = (
            *self._services,
            *naming.route_labels(recipe, self._convention),
            *naming.status_labels(self._convention),
        )
        self._matchers = server.matchers(self._convention.only, "=~"), server.matchers(self._convention.never, "!~")
        self._found: dict[Key, Counted] = defaultdict(Counted)

    def count(self) -> dict[Key, Counted]:
        server, own = self._server, self._convention
        counts = self._range("" if self._histogram.native else own.count)
        if self._histogram.native:
            self._native(counts)
        else:
            self._classic(counts)
        if self._found:
            self._shared()
            described = *self._services, *INSTANCE, *own.release, *self._recipe.labels("labels")
            for labels, scrapes in server.values(f"max {server.by(described)} (count_over_time({counts}))", True):
                if (key := self._key(labels)) in self._found:
                    self._found[key].instances.append((labels, scrapes))
                    self._found[key].key = key
        return self._found

    def _classic(self, counts: str) -> None:
        server, by, seconds = self._server, self._server.by(self._details), self._histogram.seconds
        for labels, values in server.values(f"sum {by} (increase({counts}))"):
            for tally, outcome in self._place(labels):
                _count(tally, outcome, values)
        if not self._found:
            return
        for labels, values in server.values(f"sum {by} (increase({self._range(self._convention.sum)}))"):
            for tally, outcome in self._place(labels):
                if outcome != "refused":
                    tally.add("sum", values * seconds)
        if f"{self._histogram.name}_bucket" in server.metrics:
            try:
                self._buckets()
            except TooMuchError as error:  # even for one window
                problem = f"windows of {self._histogram.name} go without buckets, so stalls go unseen: {error}"
                server.batch.problems[f"buckets {self._histogram.name}"] = problem
        # A restart takes a counter to near zero. One that only dips is being answered by several processes in turn.
        if any(server.values(f"sum(resets({counts})) > 0")):
            dipped = f"resets({counts}) > 0 and min_over_time({counts}) > max_over_time({counts}) / 2"
            for labels, values in server.values(f"sum {by} (increase({counts}) and {dipped})"):
                for _ in self._place(labels):
                    counted = self._found[self._key(labels)]
                    counted.jumps = added(counted.jumps, values)

    def _buckets(self) -> None:
        query = f"sum {self._server.by((*self._details, 'le'))} (increase({self._range('_bucket')}))"
        for labels, values in self._server.values(query):
            for tally, outcome in self._place(labels):
                if outcome != "refused" and (bound := _number(labels.get("le", ""))) is not None:
                    tally.add_bucket(bound * self._histogram.seconds, values)

    def _native(self, histograms: str) -> None:
        server, seconds = self._server, self._histogram.seconds
        for labels, series in server.series(f"sum {server.by(self._details)} (increase({histograms}))"):
            for tally, outcome in self._place(labels) if series.histograms else ():
                times, points = zip(*series.histograms, strict=True)
                counts = server.spread(times, np.array([float(point.count) for point in points]))
                _count(tally, outcome, counts)
                if outcome == "refused":
                    continue
                sums = np.nan_to_num([float(point.sum) for point in points], nan=np.inf, posinf=np.inf)
                tally.add("sum", server.spread(times, sums * seconds))
                below = np.zeros((len(points), len(NATIVE_BOUNDS) + 1))
                for row, point in zip(below, points, strict=True):
                    uppers = [float(upper) * (1 - 1e-9) for _, _, upper, _ in point.buckets]
                    np.add.at(
                        row,
                        NATIVE_BOUNDS.searchsorted(np.array(uppers) * seconds),
                        [float(b[3]) for b in point.buckets],
                    )
                for bound, column in zip((*NATIVE_BOUNDS.tolist(), math.inf), below.cumsum(1).T, strict=True):
                    tally.add_bucket(bound, server.spread(times, column))

    def _shared(self) -> None:
        """Failures and time that other metrics hold. What they do not put down to a route is shared out."""
        server, own, size = self._server, self._convention, self._server.size
        for figure, name in (("errors", own.failed), ("sum", own.waited)):
            if not name or (metric := self._histogram.name + name if name[0] == "_" else name) not in server.metrics:
                continue
            if figure == "errors" and any(
                "errors" in t.figures for c in self._found.values() for t in c.routes.values()
            ):
                continue  # this server's histogram has a status after all
            selector = server.selector(metric, self._matchers[1], *self._filters)
            unplaced: dict[Key, Floats] = {}
            for labels, values in server.values(
                f"sum {server.by(self._details)} (increase({selector}[{server.window}]))"
            ):
                key, route = self._key(labels), naming.route_of(labels, self._recipe, own)
                if key not in self._found or (own.status and naming.outcome_of(labels, own) != "failed"):
                    continue
                if route in self._found[key].routes:
                    self._found[key].routes[route].add(figure, values)
                elif route == naming.WHOLE:
                    unplaced[key] = added(unplaced.get(key), values)
            for key, values in unplaced.items():
                tallies, total = self._found[key].routes.values(), self._found[key].total(size)
                rest = np.maximum(
                    np.nan_to_num(values, posinf=0) - sum(tally.get(figure, size) for tally in tallies), 0
                )
                for tally in tallies:
                    tally.add(figure, rest * tally.get("count", size) / np.fmax(total, 1e-9))

    def _range(self, ending: str) -> str:
        selector = self._server.selector(self._histogram.name + ending, *self._matchers, *self._filters)
        return f"{selector}[{self._server.window}]"

    def _key(self, labels: Labels) -> Key:
        service, replica = naming.service_of(labels, self._recipe, self._convention), self._recipe.labels("replicas")
        return service, first_of(labels, replica), tuple(labels.get(label, "") for label in self._apart)

    def _place(self, labels: Labels) -> Iterator[tuple[Tally, Outcome]]:
        """Where a series counts, if it does."""
        recipe, own, note, name = self._recipe, self._convention, self._server.batch.survey.note, self._histogram.name
        key, route, outcome = self._key(labels), naming.route_of(labels, recipe, own), naming.outcome_of(labels, own)
        if not key[0].name:
            note("unnamed", "", name)
        elif recipe.matches("skip_services", key[0].name.removeprefix(recipe.prefix)):
            note("skipped services", "", key[0].name)
        elif recipe.matches("skip_routes", route):
            note("skipped routes", "", route)
        elif outcome == "session":
            note("sessions", "", route)
        else:
            note(
                "status labels", name, *(label for label in own.status if label in labels), *filter(None, [own.failed])
            )
            note(
                "with status" if own.failed or any(label in labels for label in own.status) else "bare",
                name,
                key[0].name,
            )
            note("route labels", name, *(label for label in naming.route_labels(recipe, own) if label in labels))
            yield self._found[key].routes[route], outcome


def _count(tally: Tally, outcome: Outcome, values: Floats) -> None:
    tally.add("count", np.where(np.isnan(values), np.nan, 0.0) if outcome == "refused" else values)
    if outcome != "served":
        tally.add("errors" if outcome == "failed" else "refused", values)


def _number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None
