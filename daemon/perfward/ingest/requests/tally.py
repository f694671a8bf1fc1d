"""A route's requests over a range of windows, and their record in one of them."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from perfward.ingest.batch import RouteRecord
from perfward.ingest.requests.server import added
from perfward.model.arrays import Floats

MOST_BUCKETS = 24  # kept of a route's; more tell the detector nothing, and make windows large
UNEVEN = 0.1  # of the count; each bucket is extrapolated by itself, so one may fall this far below the one before


@dataclass
class Tally:
    """`figures` are `count`, `errors`, `refused` and `sum`. Buckets are cumulative, by bound in seconds."""

    figures: dict[str, Floats] = field(default_factory=dict)
    buckets: dict[float, Floats] = field(default_factory=dict)

    def add(self, figure: str, values: Floats) -> None:
        self.figures[figure] = added(self.figures.get(figure), values)

    def add_bucket(self, bound: float, values: Floats) -> None:
        self.buckets[bound] = added(self.buckets.get(bound), values)

    def get(self, figure: str, size: int) -> Floats:
        return np.nan_to_num(self.figures.get(figure, np.zeros(size)), posinf=0.0)

    def records(self, size: int) -> list[RouteRecord | None]:
        """By window. `increase` extrapolates to fractions, which are rounded so that ratios stay as they are."""
        exact, seconds = self.get("count", size), self.get("sum", size)
        counts = np.rint(exact)
        errors, refused = np.minimum(np.rint(self.get("errors", size)), counts), np.rint(self.get("refused", size))
        sums, buckets = (seconds * counts / np.maximum(exact, 1e-9)).tolist(), self._buckets(counts)
        whole = zip(*(figure.astype(np.int64).tolist() for figure in (counts, errors, refused)), strict=True)
        return [
            RouteRecord(count, failed, float(f"{sums[i]:.6g}") if sums[i] > 0 else None, buckets[i], turned_away)
            if count > 0 or turned_away > 0
            else None
            for i, (count, failed, turned_away) in enumerate(whole)
        ]

    def _buckets(self, counts: Floats) -> list[dict[str, int]]:
        """As shares of `+Inf`, times the count. A window in which instances disagree on the bounds has none."""
        bounds = sorted(bound for bound in self.buckets if 0 < bound < math.inf)
        if not bounds or math.inf not in self.buckets:
            return [{}] * len(counts)
        with np.errstate(all="ignore"):
            shares = np.array([self.buckets[bound] for bound in bounds]) / self.buckets[math.inf]
            rising = np.fmin(np.fmax.accumulate(shares), 1.0)
            sound = ~((rising - shares > UNEVEN) | np.isinf(shares)).any(0) & (counts > 0)
        rows = np.where(np.isnan(shares) | ~sound, -1, np.rint(rising * counts)).astype(np.int64).T.tolist()
        names, found = [f"{bound:.6g}" for bound in bounds], []
        for row in rows:
            pairs = [(name, below) for name, below in zip(names, row, strict=True) if below >= 0]
            found.append(dict(pairs[:: -(-len(pairs) // MOST_BUCKETS) or 1]))
        return found


def pooled(records: Iterable[RouteRecord]) -> RouteRecord:
    """It has a sum, and each bucket, only if all that had requests have it."""
    records = list(records)
    served = [record for record in records if record.count]
    total = RouteRecord(
        sum(r.count for r in records), sum(r.errors for r in records), None, {}, sum(r.refused for r in records)
    )
    if served and all(record.sum for record in served):
        total.sum = float(f"{sum(record.sum or 0.0 for record in served):.6g}")
    shared = [bound for first in served[:1] for bound in first.buckets if all(bound in r.buckets for r in served)]
    total.buckets = {bound: sum(record.buckets[bound] for record in served) for bound in shared}
    return total
