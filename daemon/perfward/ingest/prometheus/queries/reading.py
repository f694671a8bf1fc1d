"""Send a source's queries, and sort their answers into a tally for each service."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from perfward.errors import InputError, OperationError
from perfward.ingest.prometheus.queries.source import SAMPLES, VALUE, QuerySource
from perfward.ingest.prometheus.reader import RangeReader
from perfward.ingest.prometheus.requests.reading import read_requests
from perfward.ingest.tallies import Absences, Defect, Scrapes, ServiceTally, Usage, usage_of
from perfward.model.arrays import Floats
from perfward.model.space import MAX_TEXT
from perfward.model.spelling import tidy

Key = tuple[str, ...]  # the values of the labels that name a service; empty where a series has none
Series = dict[frozenset[tuple[str, str]], Floats]  # by their labels
Answer = dict[Key, Series]


def read_queries(reader: RangeReader, source: QuerySource) -> Iterator[ServiceTally]:
    naming, replicas, size = source.names.labels("service"), source.names.labels("replicas"), reader.size

    def ask(query: str, lookback: bool = False, samples: int = 1) -> Answer:
        spellings, answer = source.preset.spellings, defaultdict[Key, Series](dict)
        if len(spelled := dict.fromkeys(re.sub(rf"\b{spellings[0]}", own, query) for own in spellings)) > 1:
            query = " or ".join(f"({one})" for one in spelled)
        for labels, values in reader.values(query, lookback, samples, nan=np.nan):
            series = answer[tuple(labels.get(name, "") for name in naming)]
            own = frozenset(pair for pair in labels.items() if pair[0] not in replicas)
            series[own] = np.fmax(series.get(own, values), values)  # of several replicas, the one that saw most
        return answer

    if not (throughput := ask(source.throughput, lookback=reader.timeline.live)):
        return
    workload = {name: ask(query) for name, query in source.workload.items()}
    settings = {name: ask(setting.query, lookback=True) for name, setting in source.config.items()}
    scrapes, metrics = [ask(query, lookback=True) for query in source.scrapes], {}
    for name, query in source.metrics.items():
        with reader.optional(f"the metric {name}", InputError, OperationError):  # no verdict depends on it
            metrics[name] = ask(query, samples=SAMPLES)
    routes = {tally.name: tally for tally in read_requests(reader, source.routes)} if source.routes else {}
    for key, series in throughput.items():
        tally = ServiceTally(source.prefix + "/".join(filter(None, key)).strip(), throughput=_largest(series, size))
        if not (any(key) and 0 < len(tally.name) <= MAX_TEXT and tally.name.isprintable()):
            reason = f"the throughput has no usable {', '.join(naming)}; set the name `service`"
            tally.defects.append(Defect("no_service", reason, np.ones(size, bool)))
        tally.defects += _conflicts("throughput", series)
        for name, answer in workload.items():
            tally.workload[name] = _largest(_series_of(answer, key), size)
            tally.defects += _conflicts(name, _series_of(answer, key))
        for name, info in source.config.items():
            tally.settings[name] = _usage(_series_of(settings[name], key), info.label)
            tally.defaults[name] = info.default
        if scrapes:
            each, total, failed = (_largest(_series_of(answer, key), size) for answer in scrapes)
            # A lost instance takes its demand with it, so with a demand it does no harm to assume that it was retired.
            tally.scrapes = Scrapes(each, total, np.nan_to_num(failed) if source.demand else failed)
            none, last = np.zeros(size, bool), np.flatnonzero(each > 0).max(initial=0)
            tally.absences = Absences(failed > 0, none, bool((failed[last:] > 0).any()), none, none, none)
        tally.metrics = {name: _largest(_series_of(answer, key), size * SAMPLES) for name, answer in metrics.items()}
        if served := routes.get(tally.name):
            tally.requests, tally.labels = served.requests, served.labels
            tally.absences = served.absences
        yield tally


def _series_of(answer: Answer, service: Key) -> Series:
    """A series without some of the labels, such as a host's for its disks, serves all that agree on the rest."""
    for kept in range(2 ** len(service) - 1, 0, -1):
        if series := answer.get(tuple(value if kept >> i & 1 else "" for i, value in enumerate(service))):
            return series
    return {}


def _largest(series: Series, size: int) -> Floats:
    return np.asarray(np.fmax.reduce([np.full(size, np.nan), *series.values()]))


def _conflicts(name: str, series: Series) -> Iterator[Defect]:
    """A service's series may follow one another, or agree. If they disagree, the query lacks a sum."""
    if (table := list(series.values())) and (windows := np.fmax.reduce(table) > np.fmin.reduce(table)).any():
        present = [labels for labels, values in series.items() if not np.isnan(values[windows.argmax()])]
        differing = ", ".join(sorted({label for labels in present for label, _ in labels ^ present[0]}))
        yield Defect("ambiguous", f"{name} has several series, which differ in {differing}; sum by ($service)", windows)


def _usage(series: Series, label: str | None) -> Usage:
    texts = [(dict(labels).get(label or VALUE, "").strip(), amounts) for labels, amounts in series.items()]
    return usage_of(texts if label else [(tidy(float(text)), n) for text, n in texts if math.isfinite(float(text))])
