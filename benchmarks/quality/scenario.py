"""Write a four-week scenario: a measured surface, measured noise and load, and injected faults.

A scenario's folder gets space.yaml, the offline input (measurements.csv, or history.jsonl where the
service has no test bed), windows.jsonl and faults.csv.

A fault removes a share of completed work. One-window blips are not faults and must not page. A history
has unlabelled faults of its own. A system's last releases are missing from its space and its test bed,
as future releases are. The seed also picks where noise and load start.
"""

from __future__ import annotations

import csv
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

DAY = 288
WINDOWS = 28 * DAY
WARM_UP = 3 * DAY
EPOCH = datetime(2026, 1, 5, tzinfo=UTC)
PAIRS_PER_PARAMETER = 120
DEPTHS = (0.15, 0.2, 0.3, 0.5)

Setting = int | float | str
Condition = dict[str, Setting]


@dataclass(frozen=True)
class Recipe:
    """What a scenario is made of. `surface` has a column per parameter, then throughput."""

    surface: list[dict[str, str]]
    noise: np.ndarray
    workload: tuple[str, ...] = ()
    load: np.ndarray | None = None  # offered load per window; None is a closed loop
    releases: str | None = None  # an ordered parameter that only moves forward
    production_scale: float = 1.0  # production capacity over test-bed capacity
    test_bed: bool = True


@dataclass
class System:
    """A measured configuration space that answers with a noisy throughput."""

    recipe: Recipe
    levels: dict[str, list[Setting]] = field(init=False)
    capacity: dict[tuple[Setting, ...], float] = field(init=False)

    def __post_init__(self) -> None:
        names = [name for name in self.recipe.surface[0] if name != "throughput"]
        self.capacity = {
            tuple(self._parse(name, row[name]) for name in names): float(row["throughput"])
            for row in self.recipe.surface
        }
        self.levels = {}
        for i, name in enumerate(names):
            seen = list(dict.fromkeys(key[i] for key in self.capacity))
            self.levels[name] = seen if name == self.recipe.releases else sorted(seen)

    def _parse(self, name: str, text: str) -> Setting:
        return int(text) if text.isdigit() and name != self.recipe.releases else text

    def listed(self, name: str) -> list[Setting]:
        """The settings known when the space was written."""
        levels = self.levels[name]
        return levels[: len(levels) * 3 // 4] if name == self.recipe.releases else levels

    def ordered(self, name: str) -> bool:
        return name == self.recipe.releases or not isinstance(self.levels[name][0], str)

    def key(self, condition: Condition) -> tuple[Setting, ...]:
        return tuple(condition[name] for name in self.levels)

    def random_condition(self, rng: np.random.Generator) -> Condition:
        keys = list(self.capacity)
        return dict(zip(self.levels, keys[rng.integers(len(keys))], strict=True))

    def neighbour(self, condition: Condition, name: str, rng: np.random.Generator) -> Condition:
        levels = self.levels[name]
        at = levels.index(condition[name])
        reach = (at - 1, at + 1) if self.ordered(name) else range(len(levels))
        options = [{**condition, name: levels[i]} for i in reach if i != at and 0 <= i < len(levels)]
        options = [option for option in options if self.key(option) in self.capacity]
        return options[rng.integers(len(options))] if options else condition

    def throughput(self, condition: Condition, noise: float, scale: float, rng: np.random.Generator) -> float:
        capacity = self.capacity[self.key(condition)] * noise * scale
        if "arrival_rate" not in condition:
            return capacity
        offered = float(condition["arrival_rate"])
        served = (offered**-6 + capacity**-6) ** (-1 / 6)  # a soft knee at saturation
        return served * float(np.exp(rng.normal(0, 0.01)))


def stretch(series: np.ndarray, length: int, rng: np.random.Generator) -> np.ndarray:
    """A stretch from a random start, extended by reflection, which adds no jump."""
    start = rng.integers(len(series))
    return np.pad(series, (0, length), mode="reflect")[start : start + length]


def offered_load(system: System, length: int, rng: np.random.Generator) -> np.ndarray | None:
    """Scale the trace so that its busiest tenth saturates a typical configuration."""
    if system.recipe.load is None:
        return None
    load = stretch(system.recipe.load, length, rng)
    typical = np.median(list(system.capacity.values())) * system.recipe.production_scale
    return np.round(load * typical / np.quantile(load, 0.9), 1)


def measurements(system: System, rng: np.random.Generator) -> Iterator[Condition]:
    """Test-bed rows: pairs that differ in one parameter, and repeats of one condition."""
    noise = stretch(system.recipe.noise, 2 * DAY, rng)  # a test bed sees only a short stretch
    noise = noise / np.median(noise)
    load = offered_load(system, WINDOWS, rng)
    changes = [*system.levels, *(["arrival_rate"] if load is not None else []), None]
    for name in changes:
        for _ in range(PAIRS_PER_PARAMETER):
            first = system.random_condition(rng)
            if load is not None:
                low, high = np.log(np.quantile(load, [0.01, 0.99]))
                first["arrival_rate"] = round(float(np.exp(rng.uniform(low, high))), 1)
            if name is None:
                second = first
            elif name == "arrival_rate":
                second = {**first, name: 2 * first[name]}
            else:
                second = system.neighbour(first, name, rng)
            if any(c[n] not in system.listed(n) for c in (first, second) for n in system.levels):
                continue
            for condition in (first, second):
                measured = system.throughput(condition, rng.choice(noise), 1.0, rng)
                yield {**condition, "throughput": round(measured, 2)}


def conditions(system: System, length: int, rng: np.random.Generator) -> list[Condition]:
    """About two configuration changes a day and one workload change an hour."""
    recipe = system.recipe
    tunable = [n for n in system.levels if n not in recipe.workload and n != recipe.releases]
    current = system.random_condition(rng)
    timeline = []
    for i in range(length):
        if recipe.releases:
            releases = system.levels[recipe.releases]
            current = {**current, recipe.releases: releases[i * len(releases) // length]}
        if rng.random() < 2 / DAY:
            for name in rng.choice(tunable, rng.integers(1, 3), replace=False):
                current = system.neighbour(current, str(name), rng)
        if recipe.workload and rng.random() < 1 / 12:
            current = system.neighbour(current, str(rng.choice(recipe.workload)), rng)
        timeline.append(current)
    return timeline


def faults(system: System, timeline: list[Condition], rng: np.random.Generator) -> list[tuple[int, int, str, float]]:
    """(first window, length, kind, depth). A deploy starts with a configuration change."""
    config = [name for name in system.levels if name not in system.recipe.workload]
    deploys = [i for i in range(WARM_UP, WINDOWS) if any(timeline[i][n] != timeline[i - 1][n] for n in config)]
    busy = np.zeros(WINDOWS + DAY, dtype=bool)
    busy[WINDOWS - 12 :] = True
    placed = []
    for kind, count in (("leak", 2), ("deploy", 8), ("dip", 30)):
        for n in range(count):
            for _ in range(1000):
                first = rng.choice(deploys) if kind == "deploy" else rng.integers(WARM_UP, WINDOWS)
                length = 144 if kind == "leak" else int(rng.choice((4, 12, 48)))
                if not busy[first - 12 : first + length + 12].any():
                    busy[first : first + length] = True
                    depth = 0.4 if kind == "leak" else DEPTHS[n % len(DEPTHS)]
                    placed.append((int(first), length, kind, depth))
                    break
    return sorted(placed)


def timestamp(index: int) -> str:
    return (EPOCH + timedelta(minutes=5 * index)).strftime("%Y-%m-%dT%H:%M:%SZ")


def space_text(name: str, system: System) -> str:
    lines = [f"name: {name}", "unit: requests", "parameters:"]
    for parameter in system.levels:
        levels = system.listed(parameter)
        role = "workload" if parameter in system.recipe.workload else "config"
        kind = "levels" if system.ordered(parameter) else "choices"
        lines.append(f"  {parameter}: {{role: {role}, {kind}: {json.dumps(levels)}}}")
    if system.recipe.load is not None:
        lines.append("  arrival_rate: {role: workload, factor: 2, demand: true}")
    return "\n".join(lines) + "\n"


def write(name: str, recipe: Recipe, out: Path, seed: int) -> None:
    rng = np.random.default_rng(seed)
    system = System(recipe)
    out.mkdir(parents=True, exist_ok=True)
    (out / "space.yaml").write_text(space_text(name, system))

    history = 0 if recipe.test_bed else 7 * DAY
    length = history + WINDOWS
    timeline = conditions(system, length, rng)
    if (load := offered_load(system, length, rng)) is not None:
        timeline = [{**c, "arrival_rate": float(x)} for c, x in zip(timeline, load, strict=True)]
    health = np.ones(length)
    health[rng.integers(length, size=20)] = 0.75  # blips
    for first in rng.integers(history, size=4) if history else ():
        health[first : min(first + 12, history)] = 0.7
    injected = faults(system, timeline[history:], rng)
    for first, span, kind, depth in injected:
        loss = np.linspace(0, depth, span) if kind == "leak" else depth
        health[history + first : history + first + span] = 1 - loss

    noise = stretch(recipe.noise / np.median(recipe.noise), length, rng)
    workload = {*recipe.workload, "arrival_rate"}
    lines = []
    for i, condition in enumerate(timeline):
        served = system.throughput(condition, noise[i], recipe.production_scale, rng) * health[i]
        window = {
            "service": name,
            "start": timestamp(i - history),
            "throughput": round(served, 2),
            "config": {k: v for k, v in condition.items() if k not in workload},
            "workload": {k: v for k, v in condition.items() if k in workload},
        }
        lines.append(json.dumps(window) + "\n")
    (out / "windows.jsonl").write_text("".join(lines[history:]))

    if recipe.test_bed:
        rows = list(measurements(system, rng))
        with (out / "measurements.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows)
    else:
        (out / "history.jsonl").write_text("".join(lines[:history]))
    (out / "faults.csv").write_text(
        "start,windows,kind,depth\n"
        + "".join(f"{timestamp(first)},{n},{kind},{depth}\n" for first, n, kind, depth in injected)
    )
