"""Read every request histogram, and join them and their context into a tally for each service."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby

import numpy as np

from perfward.ingest.prometheus.client import TooMuchError
from perfward.ingest.prometheus.reader import RangeReader
from perfward.ingest.prometheus.requests.absences import FailedScrapes, combined, find_absences
from perfward.ingest.prometheus.requests.context import KubernetesContext
from perfward.ingest.prometheus.requests.counting import HistogramReader, HistogramTally
from perfward.ingest.prometheus.requests.histograms import find_histograms
from perfward.ingest.prometheus.requests.releases import split_by_release
from perfward.ingest.prometheus.requests.selection import Selection
from perfward.ingest.prometheus.requests.source import RequestSource
from perfward.ingest.prometheus.requests.statuses import find_statuses
from perfward.ingest.tallies import Mask, Scrapes, ServiceTally

_BACKEND = re.compile(r"(.+?)[-._](?:pnum-)?(?:\d+|https?|web|grpc)(?:@.*)?")  # with a port, and Traefik's provider


def read_requests(reader: RangeReader, source: RequestSource) -> Iterator[ServiceTally]:
    found: dict[str, list[HistogramTally]] = defaultdict(list)
    failed = FailedScrapes(reader, source)
    for histogram in find_histograms(reader, source):
        with reader.optional(f"the histogram {histogram.name}", TooMuchError):  # even for a single window
            selection, instances = Selection(reader, source, histogram).instances()
            if tallies := HistogramReader(selection).read(instances) if instances else None:
                find_statuses(selection, tallies)
                find_absences(selection, tallies, failed)
                for key, counts in tallies.items():
                    found[key.service.name].append(counts)
    if not found:
        return
    if not source.names["service"]:
        _merge_proxied(found)
    context = KubernetesContext(reader, source)
    for name, histograms in sorted(found.items()):
        counted = _count_once(reader, histograms)
        if not counted and any(part.series for part in histograms):  # it serves only health checks
            continue
        for labels, _ in (instance for part in histograms for instance in part.instances):
            reader.note("targets", labels.get("job", ""), labels.get("instance", ""))
        scrapes = [own for part in counted or histograms for _, own in part.instances]
        tally = ServiceTally(name, list(counted), scrapes=Scrapes(np.fmax.reduce([np.zeros(reader.size), *scrapes])))
        tally.absences = combined(histograms, counted)
        origin = context.describe(tally, histograms)
        service, releases = histograms[0].key.service, tally.settings.get("release", {})
        for part in counted:
            for release, requests in split_by_release(context, service, origin, releases, part).items():
                tally.releases.setdefault(release, []).append(requests)
        yield tally


def _merge_proxied(found: dict[str, list[HistogramTally]]) -> None:
    """A proxy's `shop/cart` and a service's own `cart` are one service if there is no other `cart`; and the reverse.

    So are its own `shop/cart` and a gateway's `shop-cart-80@kubernetes` or `shop.cart.80`.
    """
    by_short_name = defaultdict(list)
    for first, *_ in found.values():
        service = first.key.service
        if (
            first.selection.convention.proxy
            and not service.namespace
            and (backend := _BACKEND.fullmatch(service.short))
        ):
            by_short_name[re.sub("[._]", "-", backend[1])].append(first)
        elif service.namespace:
            by_short_name[f"{service.namespace}-{service.short}"].append(first)
        by_short_name[service.short.partition("@")[0]].append(first)
    for pair in by_short_name.values():
        if len(pair) == 2 and all(counts.key.service.name in found for counts in pair):
            own, other = sorted(pair, key=lambda counts: counts.selection.histogram.rank)
            one_has_namespace = bool(own.key.service.namespace) != bool(other.key.service.namespace)
            if other.selection.convention.proxy and (one_has_namespace or "@" in other.key.service.short):
                found[own.key.service.name] += found.pop(other.key.service.name)


def _count_once(reader: RangeReader, histograms: list[HistogramTally]) -> list[HistogramTally]:
    """In each window, use the best histogram of each protocol, from the replica of Prometheus that saw most."""
    taken: dict[str, Mask] = defaultdict(lambda: np.zeros(reader.size, bool))
    name, ranked = (
        histograms[0].key.service.name,
        sorted(histograms, key=lambda counts: counts.selection.histogram.rank),
    )
    for histogram, group in groupby(ranked, lambda counts: counts.selection.histogram):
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
                known = (counts.windows & counts.with_status).any()
                reader.note("with status" if known else "without status", histogram.name, name)
    return [counts for counts in ranked if counts.windows.any()]
