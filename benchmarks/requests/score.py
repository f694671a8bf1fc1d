"""Score alerts against the injected faults. A page is a window in which `firing` turns true."""

from __future__ import annotations

from collections import Counter

import numpy as np

from benchmarks.requests.service import WEEK, Service

GRACE = 6  # windows after a fault's end in which a still-firing alert is not held against it


def onsets(firing: np.ndarray) -> np.ndarray:
    return firing & ~np.r_[False, firing[:-1]]


def score(services: list[Service], alerts: list[np.ndarray]) -> dict[str, object]:
    """A fault is caught by its first page. Any other page is false, a second one for the same fault too."""
    placed, caught = Counter[str](), Counter[str]()
    delays, false_pages, healthy_windows, healthy_firing = [], 0, 0, 0
    for service, firing in zip(services, alerts, strict=True):
        pages = onsets(firing)
        counted = np.arange(len(firing)) >= service.scored
        if service.excused is not None:
            counted &= ~service.excused
        healthy = counted.copy()
        false_pages += int(pages[counted].sum())
        for fault in service.faults:
            span = slice(fault.first, fault.first + fault.length)
            healthy[fault.first : span.stop + GRACE] = False
            placed[fault.kind] += 1
            if pages[span].any():
                caught[fault.kind] += 1
                false_pages -= 1
                if fault.kind != "leak":
                    delays.append(int(pages[span].argmax()))
        healthy_windows += int(healthy.sum())
        healthy_firing += int(firing[healthy].sum())
    result: dict[str, object] = {
        "service_weeks": round(healthy_windows / WEEK, 1),
        "false_pages": false_pages,
        "false_pages_per_week": round(false_pages * WEEK / healthy_windows, 3),
        "healthy_time_firing": round(healthy_firing / healthy_windows, 4),
    }
    if placed:
        result |= {
            "faults": placed.total(),
            "recall": round(caught.total() / placed.total(), 3),
            "f1": round(2 * caught.total() / (caught.total() + placed.total() + false_pages), 3),
            "median_delay_windows": float(np.median(delays)) if delays else None,
            "recall_by_kind": {kind: round(caught[kind] / n, 2) for kind, n in sorted(placed.items())},
        }
    return result
