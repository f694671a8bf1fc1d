"""Join the histograms and what surrounds them into request windows.

As for any source, a window depends only on what Prometheus holds for it and for the `CONTEXT` windows before it.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from perfward.errors import quoted
from perfward.ingest.batch import CONTEXT, Batch, Collected, Record, RouteRecord
from perfward.ingest.client import Client, TooMuchError
from perfward.ingest.requests.context import Described, Surroundings, Uses, uses_of
from perfward.ingest.requests.counting import Counted, Counter, Mask, Part
from perfward.ingest.requests.histograms import Histogram, find_histograms
from perfward.ingest.requests.naming import Service
from perfward.ingest.requests.recipe import RequestRecipe
from perfward.ingest.requests.releases import ByRelease, by_release, main_release
from perfward.ingest.requests.server import Server, first_of
from perfward.ingest.requests.tally import pooled
from perfward.model.routes import POOLED
from perfward.model.space import Setting
from perfward.model.times import timestamp

MOST_ROUTES = 64  # in one window, twice what the detector tracks; the others are pooled
FIRST_BATCH, LONGEST_BATCH = 12, 288  # windows
BATCH_POINTS = 300_000  # about 100 MB while they are read
WHOLE, HALF = 0.7, 0.4  # of the usual number of scrapes: below these a window is transitional, and left out

_WHY = {
    "not_scraped": "most of the window's scrapes are missing",
    "resets": "its counters are reset again and again without starting from zero, as when several worker processes "
    "answer scrapes in turn; use the client library's multiprocess mode, or scrape each worker",
}


def request_batches(client: Client, recipe: RequestRecipe, since: int, until: int) -> Iterator[Batch]:
    """In pieces whose answers fit in memory, however long the range is."""
    size = FIRST_BATCH
    while since < until:
        batch = fetch_requests(client, recipe, since, min(since + size * recipe.window, until))
        yield batch
        since, size = batch.until, max(min(size * BATCH_POINTS // (batch.points or 1), 4 * size, LONGEST_BATCH), 1)


def fetch_requests(client: Client, recipe: RequestRecipe, since: int, until: int) -> Batch:
    batch = Batch(until)
    server = Server(client, recipe.window, since, batch)
    found: dict[str, list[tuple[Service, Histogram, Counted]]] = defaultdict(list)
    for histogram in find_histograms(server, recipe):
        try:
            for (service, *_), counted in Counter(server, recipe, histogram).count().items():
                found[service.name].append((service, histogram, counted))
        except TooMuchError as error:  # even for one window. The other services need not go unwatched for that.
            batch.problems[f"histogram {histogram.name}"] = f"{histogram.name} is passed over: {error}"
    if found:
        _join_unscoped(found, recipe)
        surroundings = Surroundings(server, recipe)
        for name, sources in sorted(found.items()):
            parts = _once(sources, server)
            service = next(service for service, _, _ in sources if service.name == name)
            described = _describe(surroundings, recipe, service, sources)
            _add_windows(
                server, service, parts, described, by_release(server, recipe, surroundings, service, described, parts)
            )
    batch.windows.sort(key=lambda window: (window.start, window.record.service))
    return batch


def _join_unscoped(found: dict[str, list[tuple[Service, Histogram, Counted]]], recipe: RequestRecipe) -> None:
    """A proxy's `shop/cart` is the service `cart`, if that has no namespace and there is no other; and the reverse."""
    by_short = defaultdict(list)
    for name, sources in found.items():
        by_short[sources[0][0].short].append(name)
    for names in by_short.values() if not recipe.names["service"] else ():
        if len(names) == 2:
            own, other = sorted(names, key=lambda name: found[name][0][1].rank)
            if found[other][0][1].convention.proxy and bool(found[own][0][0].namespace) != bool(
                found[other][0][0].namespace
            ):
                found[own] += found.pop(other)


def _once(sources: list[tuple[Service, Histogram, Counted]], server: Server) -> list[Part]:
    """In each window, the best histogram of each protocol, from the replica that saw most."""
    taken: dict[str, Mask] = defaultdict(lambda: np.zeros(server.size, bool))
    by_histogram: dict[object, list[tuple[Histogram, Counted]]] = defaultdict(list)
    for _, histogram, counted in sorted(sources, key=lambda source: source[1].rank):
        by_histogram[histogram.rank].append((histogram, counted))
    parts = []
    for replicas in by_histogram.values():
        protocol = replicas[0][0].protocol
        free = ~(taken["http"] | taken["rpc"] | taken["all"] if protocol == "all" else taken[protocol] | taken["all"])
        totals = np.nan_to_num([counted.total(server.size) for _, counted in replicas], nan=-1.0)
        for number, (histogram, counted) in enumerate(replicas):
            there = (totals.argmax(0) == number) & (totals[number] >= 0)
            if (there & ~free).any():
                server.batch.survey.note("counted once", histogram.name, sources[0][0].name)
            if (used := there & free).any():
                parts.append(Part(histogram, counted, used))
                taken[protocol] = taken[protocol] | used
                server.batch.survey.note(
                    "services", f"{histogram.name} ({histogram.convention.title})", sources[0][0].name
                )
    return parts


def _describe(
    surroundings: Surroundings,
    recipe: RequestRecipe,
    service: Service,
    sources: list[tuple[Service, Histogram, Counted]],
) -> Described:
    every = [(h.convention, labels, scrapes) for _, h, counted in sources for labels, scrapes in counted.instances]
    labelled = {name: uses_of((labels.get(name, ""), n) for _, labels, n in every) for name in recipe.labels("labels")}
    labelled["release"] = uses_of((first_of(labels, own.release), n) for own, labels, n in every)
    instances = [(labels, scrapes) for _, labels, scrapes in every]
    return surroundings.describe(
        service, instances, [(labels, n) for own, labels, n in every if not own.proxy], labelled
    )


def _add_windows(
    server: Server, service: Service, parts: list[Part], described: Described, releases: dict[int, ByRelease]
) -> None:
    batch, size = server.batch, server.size
    routes: list[dict[str, RouteRecord] | None] = [None] * size
    jumpy, scrapes = np.zeros(size, bool), np.zeros(size)
    for _, counted, used in parts:
        places = np.flatnonzero(used).tolist()
        for i in places:
            routes[i] = routes[i] or {}
        for name, tally in sorted(counted.routes.items()):
            records = tally.records(size)
            for i in places:
                if (route := records[i]) and (own := routes[i]) is not None:
                    own[name] = pooled((own[name], route)) if name in own else route
        if counted.jumps is not None:
            jumpy |= used & (counted.jumps > counted.total(size) / 2)
        scrapes = np.fmax.reduce([scrapes, *(own for _, own in counted.instances)])
    usual = np.r_[np.zeros(CONTEXT), np.median(sliding_window_view(scrapes, CONTEXT)[:-1], axis=1)]
    settings = {name: _in_use(uses, size) for name, uses in described.settings.items()}
    labels = {name: _in_use(uses, size)[0] for name, uses in described.labels.items() if uses}
    fixed = {name: value for name in ("cluster", "environment", "namespace") if (value := getattr(service, name))}
    running = described.settings.get("release", {})
    for i, own in enumerate(routes):
        if own is None:
            continue
        start = server.end(i) - server.step
        batch.seen[server.end(i)] += 1
        if code := "resets" if jumpy[i] else "not_scraped" if scrapes[i] < HALF * usual[i] else "":
            batch.left_out[code] += 1
            batch.problems.setdefault(code, f"{quoted(service.name)} at {timestamp(start)}: {_WHY[code]}")
            continue
        record = Record(service.name, timestamp(start), server.step // 1000, routes=_capped(own))
        record.config = {name: value for name, (values, _) in settings.items() if (value := values[i]) is not None}
        split = releases.get(i)
        if len(running) > 1 and (release := main_release(running, split, i)) is not None:
            record.config["release"] = release
        if split and len(split) > 1:
            record.releases = {name: _capped(own) for name, own in split.items()}
        changing = any(changes[i] for name, (_, changes) in settings.items() if name != "replicas")
        record.transitional = bool(changing or scrapes[i] < min(WHOLE * usual[i], usual[i] - 1) or not scrapes[i - 1])
        record.labels = fixed | {name: str(values[i]) for name, values in labels.items() if values[i] is not None}
        record.metrics = {
            name: [float(f"{row[i]:.4g}")] for name, row in described.metrics.items() if math.isfinite(row[i])
        }
        batch.windows.append(Collected(start, record))


def _in_use(uses: Uses, size: int) -> tuple[list[Setting | None], Mask]:
    """By window, the value in most use, and whether one came or went. One that is briefly absent still holds."""
    values = sorted(uses, key=str, reverse=True)
    use = np.nan_to_num([uses[value] for value in values] or [np.zeros(size)])
    live = use > 0
    known = use.sum(0) > 0
    last = np.maximum.accumulate(np.where(known, np.arange(size), -size))
    chosen = use.argmax(0).tolist()
    found = [values[chosen[at]] if at >= 0 and i - at <= CONTEXT else None for i, at in enumerate(last.tolist())]
    return found, np.r_[False, (live[:, 1:] != live[:, :-1]).any(0) & known[1:] & known[:-1]]


def _capped(routes: dict[str, RouteRecord]) -> dict[str, RouteRecord]:
    if len(routes) <= MOST_ROUTES:
        return routes
    names = sorted(routes.keys() - {POOLED}, key=lambda name: (-routes[name].count, name))
    kept = {name: routes.pop(name) for name in names[: MOST_ROUTES - 1]}
    return kept | {POOLED: pooled(routes.values())}
