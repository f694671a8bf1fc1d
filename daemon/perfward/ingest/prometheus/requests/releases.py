"""Each release's own requests, in the windows in which a service runs several.

Those windows are few, so only they are asked for again, instance by instance.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress

import numpy as np

from perfward.ingest.prometheus.client import TooMuchError
from perfward.ingest.prometheus.presets import Names
from perfward.ingest.prometheus.reader import RangeReader
from perfward.ingest.prometheus.requests.context import FROM_IMAGE, FROM_LABELS, PRIMARY, KubernetesContext, is_sidecar
from perfward.ingest.prometheus.requests.counting import HistogramReader, HistogramTally
from perfward.ingest.prometheus.requests.naming import Service, service_labels, variant_of
from perfward.ingest.prometheus.requests.pods import workload_of
from perfward.ingest.prometheus.requests.selection import INSTANCE
from perfward.ingest.prometheus.requests.source import RequestSource
from perfward.ingest.prometheus.requests.statuses import follow_statuses
from perfward.ingest.tallies import LOOKBACK, Mask, RequestTally, Usage
from perfward.model.space import MAX_TEXT

Running = dict[str, Mask]  # the windows in which an instance ran each release


def split_by_release(
    context: KubernetesContext, service: Service, origin: str, usage: Usage, part: HistogramTally
) -> dict[str, RequestTally]:
    """`usage` is that of the service's releases. A Flagger canary is listed even if it completes no request."""
    reader, source = context.reader, context.source
    canaries = _flagger_canaries(source.names, part)
    if not (stretches := list(_overlaps(usage, origin, part, canaries))):
        return {}
    each = [(context.releases_of(service, origin, part, labels, n), n) for labels, n in part.instances]
    running = [{str(name): (use > 0) & (scrapes > 0) for name, use in own.items()} for own, scrapes in each]
    running = _rename_canaries(running, canaries) if any(canaries) else running
    found: dict[str, RequestTally] = defaultdict(lambda: RequestTally(np.zeros(reader.size, bool)))
    for first, last in stretches:
        span = np.zeros(reader.size, bool)
        span[first : last + 1] = True
        with reader.optional("the routes of each release", TooMuchError):
            for release, instance, windows in _instances(reader.during(first, last), source, part, running, span):
                found[release].add(instance, windows)
            for release, live in (pair for own in compress(running, canaries) for pair in own.items()):
                found[release].windows |= live & span
    for tally in found.values():
        for route in tally.routes.values():
            tally.windows |= np.maximum(route.filled("count", reader.size), route.filled("refused", reader.size)) > 0.5
    return found


def _flagger_canaries(names: Names, part: HistogramTally) -> list[bool]:
    """For each instance, whether it is of NAME or NAME-canary, while others are of NAME-primary."""
    convention, instances = part.selection.convention, [labels for labels, _ in part.instances]
    called = [("" if convention.proxy else workload_of(own), variant_of(own, names, convention)) for own in instances]
    stems = {name.removesuffix(PRIMARY) for own in called for name in own if name.endswith(PRIMARY)}
    if not (stems and names.matches("variants", PRIMARY)):
        return [False] * len(instances)
    primary = [any(name.endswith(PRIMARY) for name in own) for own in called]
    # A primary pod is also behind the Service NAME, and may be scraped under that name too.
    addresses = set() if convention.proxy else {labels.get("instance") for labels in compress(instances, primary)}
    return [
        not own and (workload or name).removesuffix("-canary") in stems and labels.get("instance") not in addresses
        for labels, (workload, name), own in zip(instances, called, primary, strict=True)
    ]


def _overlaps(usage: Usage, origin: str, part: HistogramTally, canaries: list[bool]) -> Iterator[tuple[int, int]]:
    """The first and last window of each stretch with several releases. A gateway's instances say nothing of them."""
    several = np.zeros_like(part.windows)
    in_its_pods = origin == FROM_IMAGE and all(is_sidecar(labels, part) for labels, _ in part.instances)
    if len(usage) > 1 and (origin == FROM_LABELS or in_its_pods or not part.selection.convention.proxy):
        several = (np.array(list(usage.values())) > 0).sum(0) > 1
    if any(canaries):
        live = np.array([scrapes for _, scrapes in part.instances]) > 0
        several |= live[canaries].any(0) & live[np.logical_not(canaries)].any(0)
    several &= part.windows
    several[:LOOKBACK] = False
    edges = np.flatnonzero(np.diff(several, prepend=False, append=False)).tolist()
    return ((first, end - 1) for first, end in zip(edges[::2], edges[1::2], strict=True))


def _rename_canaries(running: list[Running], canaries: list[bool]) -> list[Running]:
    """A canary of the primary's own release, as when only its configuration differs, gets a name of its own."""
    primary = [own for own, canary in zip(running, canaries, strict=True) if not canary]
    renamed: dict[str, Mask] = {}
    for release in {release for own in compress(running, canaries) for release in own}:
        live = np.any([own[release] for own in compress(running, canaries) if release in own], axis=0)
        differs = np.any([~live, *(mask for own in primary for name, mask in own.items() if name != release)], axis=0)
        own_name = live & differs
        for i in range(1, len(live)):  # it keeps its name while the primary is promoted to the same release
            own_name[i] |= live[i] & own_name[i - 1]
        renamed[release] = ~own_name

    def split(own: Running) -> Running:
        suffixed = {f"{name[: MAX_TEXT - 9]} (canary)": mask & renamed[name] for name, mask in own.items()}
        return {name: mask & ~renamed[name] for name, mask in own.items()} | suffixed

    return [split(own) if canary else own for own, canary in zip(running, canaries, strict=True)]


def _instances(
    reader: RangeReader, source: RequestSource, part: HistogramTally, running: list[Running], span: Mask
) -> Iterator[tuple[str, RequestTally, Mask]]:
    """Each release with an instance's requests, and the windows of `span` in which they count for that release."""
    convention = part.selection.convention
    apart = *INSTANCE, *convention.release, *service_labels(source.names, convention)
    scraped = {
        tuple(labels.get(name, "") for name in apart): (labels, scrapes, live)
        for (labels, scrapes), live in zip(part.instances, running, strict=True)
    }
    addresses = {labels.get("instance", "") for labels, n, _ in scraped.values() if not np.isnan(n[span]).all()}
    selection = replace(part.selection, reader=reader, apart=apart, only=reader.among("instance", addresses))
    tallies = HistogramReader(selection).read([])
    follow_statuses(selection, tallies, part)
    shares: list[tuple[str, RequestTally, Mask, Mask]] = []
    for instance in tallies.values():
        if instance.key._replace(apart=()) == part.key and instance.key.apart in scraped:
            _, scrapes, live = scraped[instance.key.apart]
            alone = np.sum(list(live.values()), axis=0) == 1  # not in the window in which it was upgraded in place
            warm = ~np.isnan(np.roll(scrapes, 1))
            shares += [(release, instance, mask & alone, mask & alone & warm) for release, mask in live.items()]
    for release, requests, live_in, warm_in in shares:
        # An instance's first window is a cold start, so it counts only while its release has no warm instance.
        any_warm = np.any([warm for other, _, _, warm in shares if other == release], axis=0)
        yield release, requests, (warm_in | (live_in & ~any_warm)) & span
