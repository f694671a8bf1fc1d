"""A query's answer by service and by time."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Generic, TypeVar

from perfward.ingest.client import Series
from perfward.ingest.recipe import VALUE, Recipe

T = TypeVar("T")
Key = tuple[str, ...]  # the values of the labels that name a service; empty where a series has none
Labels = Mapping[str, str]


class Table(Generic[T]):
    def __init__(self) -> None:
        self.rows: dict[Key, dict[int, T]] = {}
        self.clashes: dict[tuple[Key, int], tuple[Labels, Labels]] = {}  # two series that disagree

    def key_for(self, service: Key) -> Key:
        """A series without some of the labels, such as a host's for its disks, serves all that agree on the rest."""
        if service in self.rows:
            return service
        if len(service) > 1:
            for kept in range(2 ** len(service) - 2, 0, -1):
                if (key := tuple(value if kept >> i & 1 else "" for i, value in enumerate(service))) in self.rows:
                    return key
        return service

    def row(self, service: Key) -> dict[int, T]:
        return self.rows.get(self.key_for(service), {})


def numbers(answer: Iterable[Series], recipe: Recipe) -> Table[float]:
    """Several series may follow one another, agree, or be replicas, of which the largest counts. Others clash."""
    table: Table[float] = Table()
    owners: dict[Key, dict[int, Labels]] = {}
    for series in answer:
        key = _key(series, recipe)
        labels = {name: value for name, value in series.metric.items() if name not in recipe.replicas}
        row, owner = table.rows.setdefault(key, {}), owners.setdefault(key, {})
        for seconds, text in series.values:
            if text == "NaN":
                continue
            time, value = round(1000 * seconds), float(text)
            if time not in row:
                row[time], owner[time] = value, labels
            elif value != row[time]:
                row[time] = max(value, row[time])
                if labels != owner[time]:
                    table.clashes[key, time] = labels, owner[time]
    return table


def settings(answer: Iterable[Series], recipe: Recipe, label: str) -> Table[list[str]]:
    """The values that were live, with the one in most use first."""
    use: dict[tuple[Key, int], dict[str, float]] = {}
    for series in answer:
        setting = series.metric.get(label, "").strip()
        if setting and (label != VALUE or math.isfinite(float(setting))):
            key = _key(series, recipe)
            for seconds, text in series.values:
                use.setdefault((key, round(1000 * seconds)), {})[setting] = float(text)
    table: Table[list[str]] = Table()
    for (key, time), live in use.items():
        table.rows.setdefault(key, {})[time] = sorted(sorted(live), key=live.__getitem__, reverse=True)
    return table


def _key(series: Series, recipe: Recipe) -> Key:
    return tuple(series.metric.get(label, "") for label in recipe.labels)
