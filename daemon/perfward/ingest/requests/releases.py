"""Each release's own routes, in the windows in which a service runs several.

Those windows are few, so only they are asked for again, instance by instance.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import compress

import numpy as np

from perfward.ingest.batch import CONTEXT, RouteRecord
from perfward.ingest.client import TooMuchError
from perfward.ingest.requests.context import (
    LABELLED,
    PRIMARY,
    TAGGED,
    Described,
    Surroundings,
    Uses,
    uses_of,
    workload_of,
)
from perfward.ingest.requests.counting import INSTANCE, Counted, Counter, Mask, Part
from perfward.ingest.requests.naming import Service, service_labels, variant_of
from perfward.ingest.requests.recipe import RequestRecipe
from perfward.ingest.requests.server import Labels, Server, first_of
from perfward.ingest.requests.tally import Tally, pooled
from perfward.model.arrays import Floats
from perfward.model.space import MAX_TEXT, Setting

MOST_RELEASES = 4  # in one window, the busiest, which keeps it under the limit on a message
FAIR = 0.29  # of the busiest release's requests. That is 22% of both, which lies between two usual weights.
UNNAMED = "(unnamed)"

Running = dict[str, Mask]  # the windows in which an instance ran each release
Routes = dict[str, RouteRecord]
ByRelease = dict[str, Routes]


def by_release(
    server: Server, recipe: RequestRecipe, around: Surroundings, service: Service, about: Described, parts: list[Part]
) -> dict[int, ByRelease]:
    """By window, and the busiest release first. A Flagger canary that completes no request has no routes."""
    found: dict[int, ByRelease] = defaultdict(dict)
    for part in parts:
        canaries = _flagger_canaries(recipe, part)
        if not (stretches := list(_overlaps(about, part, canaries))):
            continue
        running = [
            {str(release): _live(use) & _live(scrapes) for release, use in uses.items()}
            for labels, scrapes in part.counted.instances
            for uses in [_releases_of(recipe, around, service, about, part, labels, scrapes)]
        ]
        running = _told_apart(running, canaries) if any(canaries) else running
        for first, last in stretches:
            try:
                tallies = _tallies(server, recipe, part, running, slice(first, last + 1))
            except TooMuchError as error:
                server.batch.problems["releases"] = f"the releases of {service.name} are not told apart: {error}"
                continue
            for (release, route), tally in sorted(tallies.items()):
                for i, record in enumerate(tally.records(last + 1 - first), first):
                    if record:
                        own = found[i].setdefault(release, {})
                        own[route] = pooled((own[route], record)) if route in own else record
            for release, live in (pair for own in compress(running, canaries) for pair in own.items()):
                for i in compress(range(first, last + 1), live[first:]):
                    found[i].setdefault(release, {})
    return {key: dict(sorted(own.items(), key=lambda x: -_count(x[1]))[:MOST_RELEASES]) for key, own in found.items()}


def main_release(uses: Uses, split: ByRelease | None, window: int) -> Setting | None:
    """Of several with a fair share, the one that has run longest. So an even split does not flip by chance."""
    shares = {release: float(np.nan_to_num(use[window])) for release, use in uses.items()}
    if split:  # by requests, since a canary may have as many instances
        shares = {release: _count(split.get(str(release), {})) for release in uses}
    if not (most := max(shares.values(), default=0)):
        return None
    fair = (release for release, share in shares.items() if share > FAIR * most)
    return min(fair, key=lambda release: (-_live(uses[release][window - CONTEXT : window]).sum(), str(release)))


def _flagger_canaries(recipe: RequestRecipe, part: Part) -> list[bool]:
    """For each instance, whether it is of NAME or NAME-canary, while others are of NAME-primary."""
    convention, instances = part.histogram.convention, [labels for labels, _ in part.counted.instances]
    names = [
        ("" if convention.proxy else workload_of(labels), variant_of(labels, recipe, convention))
        for labels in instances
    ]
    stems = {name.removesuffix(PRIMARY) for own in names for name in own if name.endswith(PRIMARY)}
    if not (stems and recipe.matches("variants", PRIMARY)):
        return [False] * len(instances)
    primary = [any(name.endswith(PRIMARY) for name in own) for own in names]
    # A primary pod is also behind the Service NAME, and may be scraped under that name too.
    addresses = set() if convention.proxy else {labels.get("instance") for labels in compress(instances, primary)}
    return [
        not own and (workload or name).removesuffix("-canary") in stems and labels.get("instance") not in addresses
        for labels, (workload, name), own in zip(instances, names, primary, strict=True)
    ]


def _overlaps(about: Described, part: Part, canaries: list[bool]) -> Iterator[tuple[int, int]]:
    """The first and last window of each stretch with several releases. A proxy's own instances say nothing of them."""
    uses, several = about.settings.get("release", {}), np.zeros_like(part.used)
    if len(uses) > 1 and (about.release_source == LABELLED or not part.histogram.convention.proxy):
        several = _live(np.array(list(uses.values()))).sum(0) > 1
    if any(canaries):
        live = _live(np.array([scrapes for _, scrapes in part.counted.instances]))
        several |= live[canaries].any(0) & live[np.logical_not(canaries)].any(0)
    several &= part.used
    several[:CONTEXT] = False
    if several.any():
        edges = np.flatnonzero(np.diff(several, prepend=False, append=False)).tolist()
        yield from ((first, end - 1) for first, end in zip(edges[::2], edges[1::2], strict=True))


def _releases_of(
    recipe: RequestRecipe,
    around: Surroundings,
    service: Service,
    about: Described,
    part: Part,
    labels: Labels,
    scrapes: Floats,
) -> Uses:
    """Of one instance."""
    convention = part.histogram.convention
    if about.release_source == LABELLED:
        return uses_of([(first_of(labels, convention.release), scrapes)])
    if about.release_source == TAGGED and convention.proxy:
        return around.releases_of_workload(service, variant_of(labels, recipe, convention))
    if about.release_source and not convention.proxy:
        return around.releases_of(service, about.release_source, labels, scrapes)
    return {UNNAMED: scrapes}


def _told_apart(running: list[Running], canaries: list[bool]) -> list[Running]:
    """A canary of the primary's own release, as when only its configuration differs, gets a name of its own."""
    primary = [own for own, canary in zip(running, canaries, strict=True) if not canary]
    renamed: dict[str, Mask] = {}
    for release in {release for own in compress(running, canaries) for release in own}:
        live = np.any([own[release] for own in compress(running, canaries) if release in own], axis=0)
        differs = np.any([~live, *(mask for own in primary for name, mask in own.items() if name != release)], axis=0)
        own_name = live & differs
        for i in range(1, len(live)):  # which it keeps while the primary is promoted to it
            own_name[i] |= live[i] & own_name[i - 1]
        renamed[release] = ~own_name

    def split(own: Running) -> Running:
        suffixed = {f"{name[: MAX_TEXT - 9]} (canary)": mask & renamed[name] for name, mask in own.items()}
        return {name: mask & ~renamed[name] for name, mask in own.items()} | suffixed

    return [split(own) if canary else own for own, canary in zip(running, canaries, strict=True)]


def _tallies(
    server: Server, recipe: RequestRecipe, part: Part, running: list[Running], span: slice
) -> dict[tuple[str, str], Tally]:
    """By release and route, over the windows of `span`. `running` is by instance."""
    convention, server = part.histogram.convention, server.during(span.start, span.stop - 1)
    apart = *INSTANCE, *convention.release, *service_labels(recipe, convention)
    scraped = {
        tuple(labels.get(name, "") for name in apart): (labels, scrapes, live)
        for (labels, scrapes), live in zip(part.counted.instances, running, strict=True)
    }
    addresses = {labels.get("instance", "") for labels, n, _ in scraped.values() if not np.isnan(n[span]).all()}
    only = server.matchers({"instance": "|".join(map(re.escape, sorted(addresses)))}, "=~")
    shares: list[tuple[str, Counted, Mask, Mask]] = []
    for (own, replica, key), counted in Counter(server, recipe, part.histogram, apart, only).count().items():
        if (own, replica, ()) != part.counted.key or key not in scraped:
            continue
        _, scrapes, live = scraped[key]
        alone = np.sum(list(live.values()), axis=0) == 1  # not in the window in which it was upgraded in place
        warm = ~np.isnan(np.roll(scrapes, 1))
        shares += [(release, counted, mask & alone, mask & alone & warm) for release, mask in live.items()]
    tallies: dict[tuple[str, str], Tally] = defaultdict(Tally)
    for release, counted, live_in, warm_in in shares:
        # An instance's first window is a cold start, so it counts only while its release has no warm one.
        any_warm = np.any([warm for other, _, _, warm in shares if other == release], axis=0)
        counts = (warm_in | (live_in & ~any_warm))[span]
        for route, tally in counted.routes.items():
            for figure, values in tally.figures.items():
                tallies[release, route].add(figure, np.where(counts, values[span], np.nan))
            for bound, values in tally.buckets.items():
                tallies[release, route].add_bucket(bound, np.where(counts, values[span], np.nan))
    return tallies


def _count(routes: Routes) -> int:
    return sum(route.count + route.refused for route in routes.values())


def _live(use: Floats) -> Mask:
    live: Mask = np.nan_to_num(use) > 0
    return live
