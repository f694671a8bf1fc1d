"""Ask for one histogram's requests, and sort them by service and route."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from perfward.ingest.prometheus.client import TooMuchError
from perfward.ingest.prometheus.reader import Labels, Rows
from perfward.ingest.prometheus.requests import naming, native
from perfward.ingest.prometheus.requests.naming import Outcome
from perfward.ingest.prometheus.requests.selection import Key, Selection
from perfward.ingest.tallies import Absences, Mask, RequestTally, RouteTally, added
from perfward.model.arrays import Floats

_BOUND = re.compile(r"(?i)\+?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?)")


class Counted(NamedTuple):
    labels: Labels
    route: str | None  # null if it is skipped
    requests: Floats


@dataclass(kw_only=True)
class HistogramTally(RequestTally):
    """One service in one histogram, as one replica of Prometheus saw it."""

    selection: Selection
    key: Key
    with_status: Mask
    series: list[Counted] = field(default_factory=list)
    instances: Rows = field(default_factory=list)  # with their scrapes in each window
    counters: dict[str, Mask] = field(default_factory=dict)  # that give its statuses, with the windows in which they do
    absences: Absences | None = None


class HistogramReader:
    def __init__(self, selection: Selection) -> None:
        self._selection, self._reader, self._histogram = selection, selection.reader, selection.histogram
        self._found: dict[Key, HistogramTally] = {}

    def read(self, instances: Rows) -> dict[Key, HistogramTally]:
        """A service that has instances only in the lookback gets a tally too, since it may be late."""
        for labels, scrapes in instances:
            if tally := self._tally(labels):
                tally.instances.append((labels, scrapes))
        if self._histogram.native:
            self._native()
        else:
            self._classic()
        if self._found and (waited := self._selection.companion(self._selection.convention.waited)):
            self._add_waiting(waited)
        return self._found

    def _classic(self) -> None:
        selection, reader, name = self._selection, self._reader, self._histogram.name
        for labels, values in selection.increases():
            self._count(labels, values)
        if not any(tally.routes for tally in self._found.values()):
            return
        for labels, values in self._sums():
            for route in self._timed(labels):
                route.add("sum", values * self._histogram.seconds)
        if f"{name}_bucket" in reader.metrics:
            with reader.optional(f"the buckets of {name}, so stalls go unseen", TooMuchError):
                for labels, values in selection.increases(f"{name}_bucket", "le"):
                    for route in self._timed(labels) if _BOUND.fullmatch(labels.get("le", "")) else ():
                        route.add(float(labels["le"]) * self._histogram.seconds, values)
        # A restart takes a counter to near zero. One that only dips is being answered by several processes in turn.
        if reader.values(f"sum{selection.query('resets($[$window])')} > 0"):
            dipped = "resets($[$window]) > 0 and min_over_time($[$window]) > max_over_time($[$window]) / 2"
            query = selection.query(f"increase($[$window]) and {dipped}")
            for labels, values in reader.values(f"sum {reader.by(selection.details)} {query}"):
                if (tally := self._found.get(selection.key(labels))) and self._route(labels)[0] is not None:
                    tally.from_resets = added(tally.from_resets, values)

    def _sums(self) -> Rows:
        selection, reader, own = self._selection, self._reader, self._selection.convention
        if not own.mean:
            return selection.increases(self._histogram.name + own.sum)
        mean = selection.query("avg_over_time($[$window])", selection.companion(own.mean))
        each = f"{selection.query('increase($[$window])')} * ignoring {reader.listed(own.status)} group_left () {mean}"
        return reader.values(f"sum {reader.by(selection.details)} ({each})")

    def _native(self) -> None:
        selection, reader, seconds = self._selection, self._reader, self._histogram.seconds
        query = f"sum {reader.by(selection.details)} {selection.query('increase($[$window])')}"
        timed: dict[Key, list[tuple[RouteTally, native.Points]]] = {}
        for labels, series in reader.series(query):
            if points := series.histograms:
                times = [time for time, _ in points]
                self._count(labels, reader.spread(times, np.array([float(own.count) for _, own in points])))
                for route in self._timed(labels):
                    sums = np.nan_to_num([float(own.sum) for _, own in points], nan=np.inf, posinf=np.inf)
                    route.add("sum", reader.spread(times, sums * seconds))
                    timed.setdefault(selection.key(labels), []).append((route, points))
        for own in timed.values():
            native.add_buckets(reader, own, seconds)

    def _add_waiting(self, metric: str) -> None:
        """Time that a listener has beyond its routes' own is divided among them by their counts."""
        size, totals = self._reader.size, dict[Key, Floats]()
        for labels, values in self._selection.increases(metric):
            key = self._selection.key(labels)
            totals[key] = added(totals.get(key), values)
        for key in totals.keys() & self._found.keys():
            routes, requests = self._found[key].routes.values(), np.fmax(self._found[key].total(), 1e-9)
            rest = np.maximum(np.nan_to_num(totals[key], posinf=0) - sum(r.filled("sum", size) for r in routes), 0)
            for route in routes:
                route.add("sum", rest * route.filled("count", size) / requests)

    def _tally(self, labels: Labels) -> HistogramTally | None:
        """Null if the service is skipped."""
        source, note, key = self._selection.source, self._reader.note, self._selection.key(labels)
        if key in self._found:
            return self._found[key]
        if not key.service.name:
            note("unnamed", "", self._histogram.name)
        elif source.names.matches("skip_services", key.service.name.removeprefix(source.prefix)):
            note("skipped services", "", key.service.name)
        else:
            none = np.zeros(self._reader.size, bool)
            self._found[key] = HistogramTally(none, selection=self._selection, key=key, with_status=none.copy())
        return self._found.get(key)

    def _route(self, labels: Labels) -> tuple[str | None, Outcome]:
        """The route is null if it is skipped."""
        names, own = self._selection.source.names, self._selection.convention
        route, outcome = naming.route_of(labels, names, own), naming.outcome_of(labels, own)
        if skipped := names.matches("skip_routes", route):
            self._reader.note("skipped routes", "", route)
        return None if skipped or outcome == "session" else route, outcome

    def _count(self, labels: Labels, values: Floats) -> None:
        if (tally := self._tally(labels)) is None:
            return
        (name, outcome), own, note = self._route(labels), self._selection.convention, self._reader.note
        if outcome != "session":
            tally.series.append(Counted(labels, name, values))
        elif (values > 0).any():
            note("sessions", "", naming.route_of(labels, self._selection.source.names, own))
        if name is None:
            return
        route = tally.routes[name]
        route.add("count", np.where(np.isnan(values), np.nan, 0.0) if outcome == "refused" else values)
        if outcome != "served":
            route.add("errors" if outcome == "failed" else "refused", values)
        if status := naming.status_label(labels, own):
            tally.with_status |= ~np.isnan(values)
            note("status labels", self._histogram.name, status)
        routing = naming.route_labels(self._selection.source.names, own)
        note("route labels", self._histogram.name, *(label for label in routing if label in labels))

    def _timed(self, labels: Labels) -> Iterator[RouteTally]:
        """The route whose time a series counts in, if any."""
        (name, outcome), tally = self._route(labels), self._found.get(self._selection.key(labels))
        if tally is not None and name is not None and outcome != "refused":
            yield tally.routes[name]
