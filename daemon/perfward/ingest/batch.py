"""The windows of a range of time, and what was left out."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from perfward.model.space import Setting


class RouteRecord(msgspec.Struct, omit_defaults=True, gc=False):
    count: int
    errors: int = 0
    sum: float | None = None
    buckets: dict[str, int] = {}
    refused: int = 0


class Record(msgspec.Struct, omit_defaults=True, gc=False):
    """A window in the public JSON format."""

    service: str
    start: str
    seconds: int
    throughput: float | None = None
    config: dict[str, Setting] = {}
    workload: dict[str, float] = {}
    metrics: dict[str, list[float]] = {}
    transitional: bool = False
    labels: dict[str, str] = {}
    routes: dict[str, RouteRecord] | None = None
    releases: dict[str, dict[str, RouteRecord]] | None = None


class Collected(NamedTuple):
    start: int
    record: Record


@dataclass
class Batch:
    until: int
    windows: list[Collected] = field(default_factory=list)  # by time, then by service
    seen: Counter[int] = field(default_factory=Counter)  # services that reported, by the window's end
    left_out: Counter[str] = field(default_factory=Counter)
    problems: dict[str, str] = field(default_factory=dict)  # an example of each, in words
