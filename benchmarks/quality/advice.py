"""How often advice is right, on measured spaces: `python -m benchmarks.quality.advice DATA`.

The bundle is built from half of a space's configurations. A service then runs steadily in one of them all,
and its advice is checked against the measured throughput of the configuration advised.
"""

from __future__ import annotations

import argparse
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.quality.recipes import recipes
from perfward.model.space import Discrete, Run, Space
from perfward.model.spelling import plain_number, tidy
from perfward.model.window import Window
from perfward.profiles.build import build_bundle
from perfward.service.advice.throughput import advise
from perfward.service.detector import Detector
from perfward.service.settings import ServiceSettings
from perfward.signals.throughput.model import Model

SERVICES, MEASURED = 300, 600


def space_of(rows: list[dict[str, str]]) -> Space:
    parameters = []
    for name in (name for name in rows[0] if name != "throughput"):
        texts = sorted({row[name] for row in rows})
        ordered = name != "release" and all(plain_number(text) is not None for text in texts)
        settings = sorted(tidy(float(text)) for text in texts) if ordered else texts
        parameters.append(Discrete(name, "workload" if name == "release" else "config", tuple(settings), ordered))
    return Space("measured", "events", tuple(parameters))


def score(rows: list[dict[str, str]]) -> Counter[str]:
    space, random = space_of(rows), np.random.default_rng(1)
    truth = {space.read(row): float(row["throughput"]) for row in rows if float(row["throughput"]) > 0}
    conditions = list(truth)
    measured = [conditions[i] for i in random.permutation(len(conditions))[: min(MEASURED, len(conditions) // 2)]]
    model = Model(build_bundle(space, [Run(c, truth[c] * random.lognormal(0, 0.02)) for c in measured]))
    counts: Counter[str] = Counter()
    for condition in (conditions[i] for i in random.integers(len(conditions), size=SERVICES)):
        detector, level, values = Detector(ServiceSettings(model)), truth[condition], space.values(condition)
        for i in range(12):
            detector.judge(Window("s", 300_000 * i, 300, level * random.lognormal(0, 0.02), condition))
        options = advise(detector).options
        nearby = (values | {p.name: s} for p in space.discrete if p.role == "config" for s in p.settings)
        if max(truth.get(space.read(other), 0) for other in nearby) > 1.5 * level:
            counts.update(["could gain 50%"] + ["of those, advised"] * bool(options))
        if options and (there := truth.get(space.read(values | options[0].change))):
            gain = 100 * (there / level - 1)
            counts.update(["advised"] + ["gained 10%"] * (gain > 10) + ["lost"] * (gain < 0))
            counts["reached the limit"] += gain >= options[0].at_least_percent
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public measurements; see docs/data.md")
    chosen = recipes(parser.parse_args().data)
    columns = "advised", "gained 10%", "reached the limit", "lost", "could gain 50%", "of those, advised"
    print("space", *columns, sep=" | ")
    for name in ("storm-sort", "world-cup", "mariadb-upgrades"):
        counts = score(chosen[name].surface)
        print(name, *(counts[column] for column in columns), sep=" | ", flush=True)


if __name__ == "__main__":
    main()
