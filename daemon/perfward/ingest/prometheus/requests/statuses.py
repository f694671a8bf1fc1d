"""Statuses that are only on a counter beside the histogram. It then gives the counts, and the histogram the times.

A convention may name the counter. Otherwise it is the one that has kept pace with the histogram over the lookback.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from perfward.errors import InputError
from perfward.ingest.prometheus.client import TooMuchError
from perfward.ingest.prometheus.reader import Labels, Rows
from perfward.ingest.prometheus.requests import naming
from perfward.ingest.prometheus.requests.counting import HistogramTally
from perfward.ingest.prometheus.requests.histograms import unlike_requests
from perfward.ingest.prometheus.requests.selection import Key, Selection
from perfward.ingest.tallies import LOOKBACK, Mask, RouteTally, added, over_last, summed
from perfward.model.arrays import Floats

PACE = 0.15  # of the requests, by which the two may differ: each loses the first requests of a new series
MOST_TRIED = 20  # counters for one histogram, the likeliest first
LONGEST_MATCHER = 500  # characters, since it is sent in an address once for each label of a status

_VAGUE = ("outcome", "result")
_NO_COUNTER = re.compile(r".*_(bucket|sum|created|info|max|bytes(_total)?|seconds(_total)?)")


def find_statuses(selection: Selection, tallies: Mapping[Key, HistogramTally]) -> None:
    """Choose each service's counter for each window, and apply it."""
    own, reader = selection.convention, selection.reader
    if named := selection.companion(own.failed):
        for tally in tallies.values():
            tally.counters[named] = np.zeros(reader.size, bool)  # it may only be late
        for key, rows in _by_service(selection, selection.increases(named), tallies).items():
            outcomes = _outcomes(selection, rows)
            there = ~np.isnan(summed(outcomes.values()))
            whole = ~np.isnan(outcomes["served"])  # and not only of failures
            _use(tallies[key], named, there & (whole | ~tallies[key].with_status), rows)
    if not (lacking := _lacking(tallies.values())) or not own.status:
        return
    jobs = reader.among("job", (labels.get("job", "") for tally in lacking.values() for labels, _ in tally.instances))
    narrowed = selection.narrowed(jobs if len(jobs) <= LONGEST_MATCHER else "")
    if not (candidates := _candidates(narrowed)):
        return
    requests = _by_service(selection, narrowed.increases(lookback=True), lacking)
    choices: dict[Key, list[tuple[tuple[int, int], str, Mask, Rows]]] = defaultdict(list)
    for metric in candidates:
        with reader.optional(f"the statuses in {metric}", InputError, TooMuchError):
            for key, rows in _by_service(selection, narrowed.increases(metric, lookback=True), requests).items():
                paced = _keeps_pace(summed(values for _, values in requests[key]), _outcomes(selection, rows))
                statuses = {naming.status_label(labels, own) for labels, _ in rows}
                if paced.any() and (places := [i for i, label in enumerate(own.status) if label in statuses]):
                    # A code says more than a `result`, and a counter by route more than one without.
                    vague = own.status[places[0]] in _VAGUE
                    choices[key].append(((vague, -len(_shared_labels(tallies[key], rows))), metric, paced, rows))
    for key, found in choices.items():
        found.sort(key=lambda choice: choice[0])
        tallies[key].counters.setdefault(found[0][1], np.zeros(reader.size, bool))  # it may only be late
        for _, metric, paced, rows in found:
            _use(tallies[key], metric, paced & ~tallies[key].with_status, rows)


def follow_statuses(selection: Selection, tallies: Mapping[Key, HistogramTally], whole: HistogramTally) -> None:
    """For parts of a service, such as a quiet canary, with the counters that were chosen for all of it."""
    for metric, windows in whole.counters.items():
        for key, rows in _by_service(selection, selection.increases(metric) if windows.any() else [], tallies).items():
            _use(tallies[key], metric, windows, rows)


def _lacking(tallies: Iterable[HistogramTally]) -> dict[Key, HistogramTally]:
    return {tally.key: tally for tally in tallies if (~np.isnan(tally.total()) & ~tally.with_status).any()}


def _candidates(selection: Selection) -> list[str]:
    """Counters with a status, by how many words they share with the histogram. A client's may keep pace too."""
    name, general = selection.histogram.name, selection.source.conventions[0]
    words, own_kind = set(re.findall("[a-z]{2,4}", name)), unlike_requests(name, general)
    found = [
        metric
        for metric in selection.reader.metrics_with(selection.convention.status, selection.only)
        if metric in selection.reader.metrics and metric != selection.count and not _NO_COUNTER.fullmatch(metric)
        if unlike_requests(metric, general) in ("", own_kind)
    ]

    def likeness(metric: str) -> tuple[bool, int, str]:
        return not metric.endswith("_total"), -len(words.intersection(re.findall("[a-z]{2,4}", metric))), metric

    return sorted(found, key=likeness)[:MOST_TRIED]


def _by_service(selection: Selection, rows: Rows, wanted: Mapping[Key, object]) -> dict[Key, Rows]:
    found: dict[Key, Rows] = defaultdict(list)
    for labels, values in rows:
        if (key := selection.key(labels)) in wanted and naming.outcome_of(labels, selection.convention) != "session":
            found[key].append((labels, values))
    return found


def _outcomes(selection: Selection, rows: Rows) -> dict[str, Floats]:
    """Where a convention has no status, its counter holds only failures."""
    own = selection.convention
    found = dict.fromkeys(("served", "failed", "refused"), np.full(selection.reader.size, np.nan))
    for labels, values in rows:
        if not own.status or any(label in labels for label in own.status):
            outcome = naming.outcome_of(labels, own) if own.status else "failed"
            found[outcome] = added(found[outcome], values)
    return found


def _keeps_pace(requests: Floats, outcomes: dict[str, Floats]) -> Mask:
    """A histogram may time a failure once, or not at all, or twice, as Django's does an exception."""
    counted, failed = summed(outcomes.values()), np.nan_to_num(outcomes["failed"])
    apart = np.min([abs(np.nan_to_num(requests) - np.nan_to_num(counted) - n * failed) for n in (-1, 0, 1)], axis=0)
    return ~np.isnan(counted) & (over_last(apart, LOOKBACK) < PACE * over_last(requests, LOOKBACK))


def _shared_labels(tally: HistogramTally, rows: Rows) -> list[str]:
    """Those of a route on which the histogram and the counter agree."""

    def values(series: Iterable[Labels], label: str) -> set[str]:
        return {labels[label].lower() for labels in series if label in labels}

    labels = naming.route_labels(tally.selection.source.names, tally.selection.convention)
    timed, counted = [own.labels for own in tally.series], [own for own, _ in rows]
    return [label for label in labels if values(timed, label) & values(counted, label)]


def _use(tally: HistogramTally, metric: str, windows: Mask, rows: Rows) -> None:
    if not (windows := windows & ~np.isnan(tally.total())).any():
        return
    tally.counters[metric], tally.with_status = windows, tally.with_status | windows
    tally.selection.reader.note("status labels", tally.selection.histogram.name, metric)
    counted: dict[str, RouteTally] = defaultdict(RouteTally)
    for name, key, values in _shares(tally, rows):
        counted[name].add(key, values)
    for name, new in counted.items():
        route = tally.routes[name]
        if "sum" in route:  # so that the mean stays
            with np.errstate(all="ignore"):
                new["sum"] = np.where(route["count"] > 0, route["sum"] * new["count"] / route["count"], route["sum"])
        route |= {key: np.where(windows, values, route.get(key, np.nan)) for key, values in new.items()}


def _shares(tally: HistogramTally, rows: Rows) -> Iterator[tuple[str, str, Floats]]:
    """What the counter does not tell apart is divided among the routes by their requests, skipped ones included."""
    names, convention, shared = tally.selection.source.names, tally.selection.convention, _shared_labels(tally, rows)
    routes = [{naming.route_of(labels, names, convention) for labels, *_ in each} for each in (tally.series, rows)]
    by_name = bool(routes[0] & routes[1] - {naming.ALL_REQUESTS})  # its label may be another

    def group_of(labels: Labels) -> tuple[str, ...]:
        if by_name:
            return (naming.route_of(labels, names, convention),)
        return tuple(labels.get(label, "").lower() for label in shared)

    timed, counted = defaultdict(list), defaultdict(list)
    for series in tally.series:
        timed[group_of(series.labels)].append(series)
    for labels, values in rows:
        counted[group_of(labels)].append((labels, values))
    for group, own in timed.items():
        outcomes, weights = _outcomes(tally.selection, counted[group]), [series.requests + 1e-9 for series in own]
        answered, total = outcomes["served"] + np.nan_to_num(outcomes["failed"]), summed(weights)
        for series, weight in zip(own, weights, strict=True):
            if series.route is not None:
                errors, refused = (outcomes[name] * weight / total for name in ("failed", "refused"))
                otherwise = np.maximum(series.requests - np.nan_to_num(refused), 0)
                yield series.route, "count", np.where(np.isnan(answered), otherwise, answered * weight / total)
                yield from ((series.route, "errors", errors), (series.route, "refused", refused))
