"""Cumulative buckets from native histograms, whose answers list only the buckets that hold requests."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from perfward.ingest.prometheus.client import NativeHistogram
from perfward.ingest.prometheus.reader import RangeReader
from perfward.ingest.tallies import RouteTally

Points = list[tuple[float, NativeHistogram]]
POWERS = range(-10, 7)  # of two, for about a millisecond to a minute; they are bounds at any usual schema
FINEST = 256  # exponential buckets to a doubling


def add_buckets(reader: RangeReader, series: list[tuple[RouteTally, Points]], seconds: float) -> None:
    """Of one service. Custom bounds are kept as they are: in each window, those that any of its series shows."""
    edges: dict[float, set[tuple[float, float]]] = defaultdict(set)
    for time, histogram in (point for _, points in series for point in points):
        edges[time].update((float(lower), float(upper)) for _, lower, upper, _ in histogram.buckets)
    grid = [2.0 ** (power - round(math.log2(seconds))) for power in POWERS]
    bounds = {time: grid if _is_exponential(own) else _custom(own) for time, own in edges.items()}
    for route, points in series:
        columns: dict[float, dict[float, float]] = defaultdict(dict)
        for time, histogram in points:
            own = [*bounds[time], math.inf]
            places = np.searchsorted(own, [float(upper) * (1 - 1e-9) for _, _, upper, _ in histogram.buckets])
            counts = np.bincount(places.astype(int), [float(count) for *_, count in histogram.buckets], len(own))
            for bound, below in zip(own, counts.cumsum().tolist(), strict=True):
                columns[bound][time] = below
        for bound, column in columns.items():
            route.add(bound * seconds, reader.spread(column, np.array([*column.values()])))


def _custom(buckets: Iterable[tuple[float, float]]) -> list[float]:
    return sorted({edge for bucket in buckets for edge in bucket if 0 < edge < math.inf})


def _is_exponential(buckets: Iterable[tuple[float, float]]) -> bool:
    """Each bucket is a whole number of the finest steps from 1, and at most a doubling wide."""

    def fits(lower: float, upper: float) -> bool:
        if lower == -math.inf or upper == math.inf or lower <= 0:
            return math.isfinite(upper - lower) and lower < 0  # the bucket around zero, or one below it
        steps = FINEST * np.log2([lower, upper])
        return bool(np.allclose(steps, np.rint(steps), rtol=0, atol=1e-6) and upper <= 2.000001 * lower)

    return all(fits(*bucket) for bucket in buckets)
