"""Ask for one histogram's requests, and sort them by service and route."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from perfward.ingest.prometheus.client import TooMuchError
from perfward.ingest.prometheus.reader import TARGET, Labels, RangeReader, Rows, first_of
from perfward.ingest.prometheus.requests import naming
from perfward.ingest.prometheus.requests.histograms import Histogram
from perfward.ingest.prometheus.requests.naming import Outcome, Service
from perfward.ingest.prometheus.requests.source import RequestSource
from perfward.ingest.tallies import RequestTally, RouteTally, added
from perfward.model.arrays import Floats

INSTANCE = (*TARGET, "k8s_pod_name", "container")
NATIVE_BOUNDS = 2.0 ** np.arange(-10, 7)  # seconds; powers of two are bounds of a native histogram at any usual schema
_BOUND = re.compile(r"(?i)\+?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?)")


class Key(NamedTuple):
    service: Service
    replica: str  # of Prometheus
    apart: tuple[str, ...]  # the values of the labels by which the reader counts separately


@dataclass(kw_only=True)
class HistogramTally(RequestTally):
    """One service in one histogram, as one replica of Prometheus saw it."""

    histogram: Histogram
    key: Key
    instances: Rows = field(default_factory=list)  # with their scrapes in each window


class HistogramReader:
    def __init__(
        self, reader: RangeReader, source: RequestSource, histogram: Histogram, apart: Iterable[str], only: str = ""
    ) -> None:
        """Series that differ in the labels `apart` are counted separately. `only` is a matcher."""
        self._reader, self._source, self._names, self._histogram = reader, source, source.names, histogram
        self._convention = own = histogram.convention
        self._apart, self._filters = tuple(apart), (reader.matchers(own.never, "!~"), source.names["filter"], only)
        self._services = *naming.service_labels(source.names, own), *self._apart
        statuses = *own.status, *own.also_failed, *own.sessions
        self._details = *self._services, *naming.route_labels(source.names, own), *statuses
        self._found: dict[Key, HistogramTally] = {}

    def read(self) -> list[HistogramTally]:
        reader, own = self._reader, self._convention
        counts = self._range("" if self._histogram.native else own.count)
        if self._histogram.native:
            self._native(counts)
        else:
            self._classic(counts)
        if self._found:
            self._companions()
            by = reader.by((*self._services, *INSTANCE, *own.release, *self._names.labels("labels")))
            for labels, scrapes in reader.values(f"max {by} (count_over_time({counts}))", lookback=True):
                if tally := self._found.get(self._key(labels)):
                    tally.instances.append((labels, scrapes))
        return list(self._found.values())

    def _classic(self, counts: str) -> None:
        reader, name, seconds = self._reader, self._histogram.name, self._histogram.seconds
        for labels, values in self._increases(counts):
            for route, outcome in self._place(labels):
                _count(route, outcome, values)
        if not self._found:
            return
        for labels, values in self._increases(self._range(self._convention.sum)):
            for route, outcome in self._place(labels):
                if outcome != "refused":
                    route.add("sum", values * seconds)
        if f"{name}_bucket" in reader.metrics:
            with reader.optional(f"the buckets of {name}, so stalls go unseen", TooMuchError):
                for labels, values in self._increases(self._range("_bucket"), "le"):
                    for route, outcome in self._place(labels):
                        if outcome != "refused" and _BOUND.fullmatch(labels.get("le", "")):
                            route.add(float(labels["le"]) * seconds, values)
        # A restart takes a counter to near zero. One that only dips is being answered by several processes in turn.
        if reader.values(f"sum(resets({counts})) > 0"):
            dipped = f"resets({counts}) > 0 and min_over_time({counts}) > max_over_time({counts}) / 2"
            for labels, values in reader.values(f"sum {reader.by(self._details)} (increase({counts}) and {dipped})"):
                for _ in self._place(labels):
                    tally = self._found[self._key(labels)]
                    tally.from_resets = added(tally.from_resets, values)

    def _native(self, histograms: str) -> None:
        reader, seconds = self._reader, self._histogram.seconds
        for labels, series in reader.series(f"sum {reader.by(self._details)} (increase({histograms}))"):
            for route, outcome in self._place(labels) if series.histograms else ():
                times, points = zip(*series.histograms, strict=True)
                _count(route, outcome, reader.spread(times, np.array([float(point.count) for point in points])))
                if outcome == "refused":
                    continue
                sums = np.nan_to_num([float(point.sum) for point in points], nan=np.inf, posinf=np.inf)
                route.add("sum", reader.spread(times, sums * seconds))
                below = np.zeros((len(points), len(NATIVE_BOUNDS) + 1))
                for row, point in zip(below, points, strict=True):
                    uppers = np.array([float(upper) * (1 - 1e-9) for _, _, upper, _ in point.buckets]) * seconds
                    np.add.at(row, NATIVE_BOUNDS.searchsorted(uppers), [float(b[3]) for b in point.buckets])
                for bound, column in zip((*NATIVE_BOUNDS.tolist(), math.inf), below.cumsum(1).T, strict=True):
                    route.add(bound, reader.spread(times, column))

    def _companions(self) -> None:
        """Failures and time that other metrics hold. What has no route is divided among the routes by their counts."""
        reader, own, size = self._reader, self._convention, self._reader.size
        has_status = any("errors" in r for tally in self._found.values() for r in tally.routes.values())
        for figure, name in (("errors", "" if has_status else own.failed), ("sum", own.waited)):
            if not name or (metric := self._histogram.name + name if name[0] == "_" else name) not in reader.metrics:
                continue
            unplaced: dict[Key, Floats] = {}
            for labels, values in self._increases(f"{reader.selector(metric, *self._filters)}[{reader.window}]"):
                key, route = self._key(labels), naming.route_of(labels, self._names, own)
                if key not in self._found or (own.status and naming.outcome_of(labels, own) != "failed"):
                    continue
                if route in self._found[key].routes:
                    self._found[key].routes[route].add(figure, values)
                elif route == naming.ALL_REQUESTS:
                    unplaced[key] = added(unplaced.get(key), values)
            for key, values in unplaced.items():
                routes, total = self._found[key].routes.values(), self._found[key].total()
                rest = np.maximum(np.nan_to_num(values, posinf=0) - sum(r.filled(figure, size) for r in routes), 0)
                for tally in routes:
                    tally.add(figure, rest * tally.filled("count", size) / np.fmax(total, 1e-9))

    def _increases(self, counters: str, *kept: str) -> Rows:
        return self._reader.values(f"sum {self._reader.by((*self._details, *kept))} (increase({counters}))")

    def _range(self, ending: str) -> str:
        only = self._reader.matchers(self._convention.only, "=~")
        return f"{self._reader.selector(self._histogram.name + ending, only, *self._filters)}[{self._reader.window}]"

    def _key(self, labels: Labels) -> Key:
        service = naming.service_of(labels, self._names, self._convention, self._source.prefix)
        replica = first_of(labels, self._names.labels("replicas"))
        return Key(service, replica, tuple(labels.get(label, "") for label in self._apart))

    def _place(self, labels: Labels) -> Iterator[tuple[RouteTally, Outcome]]:
        """The tally that a series counts in, or nothing if it is skipped."""
        names, own, note, name = self._names, self._convention, self._reader.note, self._histogram.name
        key, route, outcome = self._key(labels), naming.route_of(labels, names, own), naming.outcome_of(labels, own)
        if not key.service.name:
            note("unnamed", "", name)
        elif names.matches("skip_services", key.service.name.removeprefix(self._source.prefix)):
            note("skipped services", "", key.service.name)
        elif names.matches("skip_routes", route):
            note("skipped routes", "", route)
        elif outcome == "session":
            note("sessions", "", route)
        else:
            statuses = [label for label in own.status if label in labels] + [own.failed] * bool(own.failed)
            note("status labels", name, *statuses)
            note("with status" if statuses else "without status", name, key.service.name)
            note("route labels", name, *(label for label in naming.route_labels(names, own) if label in labels))
            new = HistogramTally(np.zeros(self._reader.size, bool), histogram=self._histogram, key=key)
            yield self._found.setdefault(key, new).routes[route], outcome


def _count(route: RouteTally, outcome: Outcome, values: Floats) -> None:
    route.add("count", np.where(np.isnan(values), np.nan, 0.0) if outcome == "refused" else values)
    if outcome != "served":
        route.add("errors" if outcome == "failed" else "refused", values)
