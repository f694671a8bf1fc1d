"""Why a service's samples are missing: an instance cannot be scraped, has fallen silent, or has arrived only in part.

A retired instance's series are marked stale, and Prometheus hides them at once. Those of a late one stay visible for
five minutes and grow old, as do those of a retired one that pushed its samples.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np

from perfward.errors import InputError
from perfward.ingest.prometheus.client import TooMuchError
from perfward.ingest.prometheus.reader import TARGET, Labels, RangeReader, Rows
from perfward.ingest.prometheus.requests.counting import HistogramTally
from perfward.ingest.prometheus.requests.selection import Key, Selection
from perfward.ingest.prometheus.requests.source import RequestSource
from perfward.ingest.tallies import Absences, Mask, over_last
from perfward.model.arrays import Floats
from perfward.model.times import DAY

REMEMBERED = DAY  # for which a target that fails its scrapes is still missed; a port that never served is not
SILENT = 1.5  # scrape intervals without a sample
BEHIND = 0.15  # of a window, by which an instance's requests may on average be behind its newest sample
LOOK = 60_000  # between looks at a series' age, so that none ages out of sight unseen
AGED = 230  # seconds, which the last such look has then passed

Target = tuple[str, ...]
_ADDRESS = tuple(label for label in (*TARGET, "k8s_pod_name") if label != "job")


class FailedScrapes:
    """From `up`, asked for once for all histograms."""

    def __init__(self, reader: RangeReader, source: RequestSource) -> None:
        self._scope, self._rows = source.scope, defaultdict[object, Rows](list)
        if "up" not in reader.metrics:
            return
        with reader.optional("the failed scrapes in `up`", TooMuchError):
            failed = "count_over_time($[$window]) - sum_over_time($[$window]) > 0"
            by = reader.by((*self._scope, "job", "instance"))
            for labels, values in reader.values(f"max {by} {reader.query(failed, 'up')}", True):
                self._rows[labels.get("job"), labels.get("instance")].append((labels, values))

    def of(self, instance: Labels) -> list[Floats]:
        """Addresses are used again, by other pods and in other clusters."""
        rows = self._rows.get((instance.get("job"), instance.get("instance")), ())
        return [n for own, n in rows if all(instance.get(name) == own[name] for name in self._scope if name in own)]

    def from_the_start(self) -> list[str]:
        """The addresses that may have been failing for longer than the lookback."""
        return [labels.get("instance", "") for rows in self._rows.values() for labels, n in rows if n[0] > 0]


def find_absences(selection: Selection, tallies: Mapping[Key, HistogramTally], failed: FailedScrapes) -> None:
    reader = selection.reader
    earlier, ages, lags = defaultdict[Key, Rows](list), dict[tuple[Key, Target], Floats](), dict[Key, Floats]()
    with reader.optional(f"the checks for missing samples of {selection.histogram.name}", InputError, TooMuchError):
        for row in _earlier_instances(selection, failed.from_the_start()):
            earlier[selection.key(row[0])].append(row)
        if reader.timeline.live:
            ages, lags = _ages(selection), _lags(selection, tallies)
    for key, tally in tallies.items():
        scrapes = _by_target(tally.instances)
        remembered = REMEMBERED // reader.timeline.step
        known = earlier[key] + [(own, over_last(n, remembered)) for own, n in tally.instances if failed.of(own)]
        failing = _by_target((labels, np.where(n > 0, own, 0)) for labels, n in known for own in failed.of(labels))
        own_ages = {target: ages[key, target] for target in scrapes if (key, target) in ages}
        tally.absences = _absences(reader, scrapes, failing, own_ages, lags.get(key, np.zeros(reader.size)))


def _absences(
    reader: RangeReader,
    scrapes: dict[Target, Floats],
    failing: dict[Target, Floats],
    ages: dict[Target, Floats],
    lag: Floats,
) -> Absences:
    none = np.zeros(reader.size)
    each = np.max([none, *scrapes.values()], axis=0)
    seen = np.sum([none, *scrapes.values()], axis=0) / np.maximum(each, 1)  # in instances
    failed = sum((n / np.maximum(n + scrapes.get(target, none), 1) for target, n in failing.items()), none)
    silent, onsets = none, np.zeros(reader.size, bool)
    for target, age in ages.items():
        if (onset := _onset(reader, scrapes[target], age)) is not None and not failing.get(target, none)[
            onset - 1 :
        ].any():
            onsets[onset] = True
            silent = silent + (np.arange(reader.size) >= onset) * (1 - scrapes[target] / np.maximum(each, 1))
    if onsets.any():  # new instances may have taken the place of the silent ones
        silent = np.minimum(silent, np.maximum(np.median(seen[: onsets.argmax() or 1]) - seen, 0))
    last = int(np.flatnonzero(each).max(initial=0))
    down = all(failing.get(target, none)[last:].any() for target, n in scrapes.items() if n[last])
    interval = reader.timeline.step / 1000 / max(each.max(), 1)
    unseen = (failed + silent) / np.maximum(failed + silent + seen, 1e-9)
    return Absences(failed > 0, unseen, down, onsets, lag >= 0.9 * interval)


def _onset(reader: RangeReader, scrapes: Floats, ages: Floats) -> int | None:
    """The window in which an instance fell silent for good. `ages` are those of its newest sample, at each look."""
    looks = len(ages) // reader.size
    interval = reader.timeline.step / 1000 / max(scrapes.max(), 1)
    if not (visible := np.flatnonzero(ages >= 0)).size or ages[visible[-1]] <= SILENT * interval:
        return None
    fresh = np.flatnonzero(ages <= SILENT * interval)
    return (int(fresh[-1]) + 1) // looks if fresh.size else None


def _by_target(rows: Iterable[tuple[Labels, Floats]]) -> dict[Target, Floats]:
    found: dict[Target, Floats] = {}
    for labels, values in rows:
        target = _target(labels)
        found[target] = np.fmax(found.get(target, 0.0), values)
    return found


def _target(labels: Labels) -> Target:
    return tuple(labels.get(label, "") for label in _ADDRESS)


def _earlier_instances(selection: Selection, addresses: list[str]) -> Rows:
    """With a value in the windows in which they are still remembered."""
    if not addresses:
        return []
    reader, own = selection.reader, selection.narrowed(selection.reader.among("instance", addresses))
    by = reader.by((*selection.services, *selection.source.scope, "job", *_ADDRESS))
    return reader.values(f"count {by} {own.query(f'last_over_time($[{REMEMBERED}ms])')}", lookback=True)


def _ages(selection: Selection) -> dict[tuple[Key, Target], Floats]:
    reader, found = selection.reader, dict[tuple[Key, Target], Floats]()
    query = f"time() - max {reader.by((*selection.services, *_ADDRESS))} {selection.query('timestamp($)')}"
    for labels, ages in reader.values(query, lookback=True, samples=math.ceil(reader.timeline.step / LOOK)):
        key = selection.key(labels), _target(labels)
        found[key] = np.fmin(found.get(key, ages), ages)
    return found


def _lags(selection: Selection, tallies: Mapping[Key, HistogramTally]) -> dict[Key, Floats]:
    """The seconds by which series of one instance are behind one another, where that would spoil a ratio."""
    reader, own, name, step = (
        selection.reader,
        selection.convention,
        selection.histogram.name,
        selection.reader.timeline.step,
    )
    span, by = f"{2 * step + 5 * LOOK}ms", reader.by((*selection.services, *TARGET))
    newest, queries = f"timestamp($) or 0 * count_over_time($[{span}])", []
    # A sum or a bucket against its own count
    for end in () if selection.histogram.native else (own.sum, "_bucket"):
        if name + end in reader.metrics:
            matching = f"ignoring {reader.listed(['le'])} group_left ()"
            queries.append(f"abs({selection.query(newest, name + end)} - {matching} {selection.query(newest)})")
    # Counts, such as those of successes and of failures, against the instance's newest sample
    age = f"time() - timestamp($) or max_over_time((time() - timestamp($))[{span}:{LOOK}ms]) > {AGED}"
    for metric in sorted({selection.count, *(metric for tally in tallies.values() for metric in tally.counters)}):
        rate = f"rate($[{span}])"
        rate = f"histogram_count({rate})" if selection.histogram.native and metric == selection.count else rate
        mean = (
            f"sum {by} {selection.query(f'({age}) * {rate}', metric)} / (sum {by} {selection.query(rate, metric)} > 0)"
        )
        queries.append(f"{mean} - (time() - max {by} {selection.query('timestamp($)')}) > {BEHIND * step / 1000}")
    found: dict[Key, Floats] = {}
    for query in queries:
        for labels, seconds in reader.values(f"max {reader.by(selection.services)} ({query})", nan=0.0):
            key = selection.key(labels)
            found[key] = np.fmax(found.get(key, 0.0), seconds)
    return found


def combined(parts: list[HistogramTally], counted: list[HistogramTally]) -> Absences:
    """Of a service. A window's figures are those of the histograms that count in it."""
    found = [(part.windows, part.absences) for part in counted if part.absences]
    every = [part.absences for part in counted or parts if part.absences]
    none = np.zeros_like(every[0].torn)

    def in_any(masks: Iterable[Mask]) -> Mask:
        return np.asarray(np.any([none, *masks], axis=0))

    unseen = np.max([0.0 * none, *(windows * own.unseen for windows, own in found)], axis=0)
    failing, silent = in_any(own.failing for own in every), in_any(own.silent for own in every)
    return Absences(failing, unseen, all(own.down for own in every), silent, in_any(own.torn for own in every))
