"""One service under a small space, fed window by window through the same admission as the daemon's."""

import numpy as np

from perfward.detection.policy import Policy
from perfward.fleet.catalog import Catalog, Entry
from perfward.fleet.fleet import Fleet
from perfward.model.space import Continuous, Discrete, Run, Space
from perfward.model.times import DAY
from perfward.profiles.build import build_bundle
from perfward.signals.throughput.model import Model
from tests.support.simulated import EPOCH, WINDOW, as_line

NOW = EPOCH + 400 * DAY
RELEASES = ("1.0", "1.1", "1.2")
PARAMETERS = (
    Discrete("threads", "config", (16, 32, 64, 128), ordered=True),
    Discrete("release", "config", RELEASES, ordered=True),
    Continuous("arrival_rate", "workload", 2.0, geometric=True, demand=True),
)
SPACE = Space("small", "requests", PARAMETERS)
USUAL = {"threads": 64, "release": "1.0"}


def served(offered, threads=64):
    return (offered**-6 + (100 * threads**0.5) ** -6) ** (-1 / 6) if offered else 0.0


def small_model(space=SPACE, loads=(50, 100, 200, 400, 800, 1600), repeats=2):
    random = np.random.default_rng(0)
    rows = [
        {"threads": threads, "release": release, "arrival_rate": load, "zone": "a"}
        for threads in (16, 32, 64, 128)
        for release in RELEASES
        for load in loads * repeats
    ]
    noisy = [served(row["arrival_rate"], row["threads"]) * np.exp(random.normal(0, 0.015)) for row in rows]
    return Model(build_bundle(space, [Run(space.read(row), value) for row, value in zip(rows, noisy, strict=True)]))


class Single:
    def __init__(self, model, seed=1, **policy):
        self.fleet = Fleet(Catalog((Entry(model, Policy(**policy)),)))
        self.random, self.index = np.random.default_rng(seed), 0

    def message(self, **record):
        return self.fleet.handle(as_line({"service": "s"} | record), NOW)

    def window(self, throughput, offered=400.0, config=None, **more):
        self.index += 1
        record = {"start": self.time(self.index - 1), "config": USUAL | (config or {})}
        return self.message(**record | {"throughput": throughput, "workload": {"arrival_rate": offered}} | more)

    def run(self, count, health=1.0, offered=400.0, config=None, noise=0.015, **more):
        level = served(offered, (USUAL | (config or {}))["threads"]) * health
        return [
            self.window(level * np.exp(self.random.normal(0, noise)), offered, config, **more) for _ in range(count)
        ]

    @staticmethod
    def time(index):
        return EPOCH + index * WINDOW


def firing(verdicts):
    return [verdict.firing for verdict in verdicts]


def pages(verdicts):
    return len({verdict.incident_id for verdict in verdicts} - {None})
