"""Read every request histogram, and join them and their context into a tally for each service."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby

import numpy as np

from perfward.ingest.prometheus.client import TooMuchError
from perfward.ingest.prometheus.reader import RangeReader
from perfward.ingest.prometheus.requests.context import KubernetesContext
from perfward.ingest.prometheus.requests.counting import HistogramReader, HistogramTally
from perfward.ingest.prometheus.requests.histograms import find_histograms
from perfward.ingest.prometheus.requests.releases import split_by_release
from perfward.ingest.prometheus.requests.source import RequestSource
from perfward.ingest.tallies import Mask, Scrapes, ServiceTally


def read_requests(reader: RangeReader, source: RequestSource) -> Iterator[ServiceTally]:
    found: dict[str, list[HistogramTally]] = defaultdict(list)
    for histogram in find_histograms(reader, source):
        with reader.optional(f"the histogram {histogram.name}", TooMuchError):  # even for a single window
            for counts in HistogramReader(reader, source, histogram, apart=()).read():
                found[counts.key.service.name].append(counts)
    if not found:
        return
    if not source.names["service"]:
        _merge_proxied(found)
    context = KubernetesContext(reader, source)
    for name, histograms in sorted(found.items()):
        counted = _count_once(reader, histograms)
        scrapes = np.fmax.reduce([np.zeros(reader.size), *(own for part in counted for _, own in part.instances)])
        tally = ServiceTally(name, list(counted), scrapes=Scrapes(scrapes))
        origin = context.describe(tally, histograms)
        service, releases = histograms[0].key.service, tally.settings.get("release", {})
        for part in counted:
            for release, requests in split_by_release(context, service, origin, releases, part).items():
                tally.releases.setdefault(release, []).append(requests)
        yield tally


def _merge_proxied(found: dict[str, list[HistogramTally]]) -> None:
    """A proxy's `shop/cart` and a service's own `cart` are one service if there is no other `cart`; and the reverse."""
    by_short_name = defaultdict(list)
    for first, *_ in found.values():
        by_short_name[first.key.service.short].append(first)
    for pair in by_short_name.values():
        if len(pair) == 2:
            own, other = sorted(pair, key=lambda counts: counts.histogram.rank)
            one_has_namespace = bool(own.key.service.namespace) != bool(other.key.service.namespace)
            if other.histogram.convention.proxy and one_has_namespace:
                found[own.key.service.name] += found.pop(other.key.service.name)


def _count_once(reader: RangeReader, histograms: list[HistogramTally]) -> list[HistogramTally]:
    """In each window, use the best histogram of each protocol, from the replica of Prometheus that saw most."""
    taken: dict[str, Mask] = defaultdict(lambda: np.zeros(reader.size, bool))
    name, ranked = histograms[0].key.service.name, sorted(histograms, key=lambda counts: counts.histogram.rank)
    for histogram, group in groupby(ranked, lambda counts: counts.histogram):
        protocol, replicas = histogram.protocol, list(group)
        free = ~(taken["http"] | taken["rpc"] | taken["all"] if protocol == "all" else taken[protocol] | taken["all"])
        totals = np.nan_to_num([counts.total() for counts in replicas], nan=-1.0)
        for number, counts in enumerate(replicas):
            present = (totals.argmax(0) == number) & (totals[number] >= 0)
            counts.windows = present & free
            taken[protocol] |= counts.windows
            if (present & ~free).any():
                reader.note("counted once", histogram.name, name)
            if counts.windows.any():
                reader.note("services", f"{histogram.name} ({histogram.convention.title})", name)
    return [counts for counts in ranked if counts.windows.any()]
