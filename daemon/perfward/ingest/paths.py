"""Ids in paths, told by how many values a segment takes. Each window is decided by the routes that it has."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from perfward.detection.constants import BUSY
from perfward.ingest.tallies import Mask, RequestTally, RouteTally, summed
from perfward.model.arrays import Floats

ID = "{id}"
ALIKE = 10  # values with a digit that have one length, or differ only in their digits. Names of routes are not alike.
ANY = 100  # values of any form, which is more than even a large API has under one parent
STANDS_OUT = 2  # times the mean of its siblings' requests. Such a value keeps its name.

Path = tuple[str, ...]

# A number, a UUID or a hash is an id even while it is the only one.
_CERTAIN = re.compile(r"(?<=/)(\d+|(?=[^/]*\d)[0-9a-fA-F-]{8,})(?=/|$)")


def without_numbers(route: str) -> str:
    return _CERTAIN.sub(ID, route)


def pool_ids(tallies: list[RequestTally], parts: list[RequestTally]) -> None:
    """Rename routes in place, from left to right. `parts` hold the same requests, by release, and follow."""
    for tally in tallies:
        for depth in range(1, 1 + max((name.count("/") for name in tally.routes), default=0)):
            if len(tally.routes) >= ALIKE and (ids := _ids(tally, depth)):
                for own in (tally, *parts):
                    _rename(own, depth, ids)


def _ids(tally: RequestTally, depth: int) -> dict[Path, Mask]:
    """The paths whose last segment is an id, with the windows in which it is."""
    siblings: dict[tuple[Path, str | int], dict[Path, list[RouteTally]]] = defaultdict(lambda: defaultdict(list))
    for name, route in tally.routes.items():
        if len(path := tuple(name.split("/")[1 : depth + 1])) == depth and path[-1] != ID and "count" in route:
            for form in _forms(path[-1]):
                siblings[path[:-1], form][path].append(route)
    found: dict[Path, Mask] = {}
    for (_, form), paths in siblings.items():
        if len(paths) >= (least := ALIKE if form else ANY):
            counts = np.array([summed(map(_served, routes)) for routes in paths.values()])
            values = (counts >= 0).sum(0)
            most = STANDS_OUT * np.nansum(counts, axis=0) / np.maximum(values, 1) + BUSY
            for path, own in zip(paths, counts, strict=True):
                found[path] = found.get(path, False) | ((values >= least) & ~(own > most))
    return found


def _forms(segment: str) -> Iterator[str | int]:
    yield ""
    if "0" in (pattern := re.sub(r"\d+", "0", segment)):
        yield from (pattern, len(segment))


def _served(route: RouteTally) -> Floats:
    """A path that is only refused, as a scanner's are, is no value."""
    return np.where((route["count"] > 0) | np.isnan(route.get("refused", np.nan)), route["count"], np.nan)


def _rename(tally: RequestTally, depth: int, ids: dict[Path, Mask]) -> None:
    for name in list(tally.routes):
        segments = name.split("/")
        if (windows := ids.get(tuple(segments[1 : depth + 1]))) is not None and windows.any():
            own = tally.routes.pop(name)
            pooled = tally.routes.setdefault("/".join([*segments[:depth], ID, *segments[depth + 1 :]]), RouteTally())
            for key, values in own.items():
                pooled.add(key, np.where(windows, values, np.nan))
                own[key] = np.where(windows, np.nan, values)
            if not all(np.isnan(values).all() for values in own.values()):
                tally.routes[name] = own
