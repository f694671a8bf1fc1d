"""What a source gives for a range of time: its windows, and what was left out."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from perfward.model.space import Setting

CONTEXT = 12  # earlier windows that a window may depend on
MOST_NOTED = 10_000  # names under one topic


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


class Survey(defaultdict[tuple[str, str], set[str]]):
    """The names that were found or passed over, by topic and by subject, for `init` to tell."""

    def __init__(self) -> None:
        super().__init__(set)

    def note(self, topic: str, subject: str, *names: str) -> None:
        if len(known := self[topic, subject]) < MOST_NOTED:
            known.update(names)

    def take(self, other: Survey) -> None:
        for (topic, subject), names in other.items():
            self.note(topic, subject, *names)

    def about(self, topic: str) -> dict[str, list[str]]:
        return {subject: sorted(names) for (own, subject), names in sorted(self.items()) if own == topic}


@dataclass
class Batch:
    until: int
    windows: list[Collected] = field(default_factory=list)  # by time, then by service
    seen: Counter[int] = field(default_factory=Counter)  # services that reported, by the window's end
    left_out: Counter[str] = field(default_factory=Counter)
    problems: dict[str, str] = field(default_factory=dict)  # an example of each, in words
    survey: Survey = field(default_factory=Survey)
    points: int = 0  # that its queries were answered with
