"""Which public measurements make up each scenario. docs/data.md says where they come from."""

from __future__ import annotations

import csv
from pathlib import Path

import numpy as np

from benchmarks.quality.scenario import Recipe


def recipes(data: Path, crossed: bool = False) -> dict[str, Recipe]:
    """`crossed` pairs the same systems with other noise, load and sizes."""

    def table(name: str) -> list[dict[str, str]]:
        with (data / name).open(newline="") as file:
            return list(csv.DictReader(file))

    sort, count, mariadb = map(table, ("storm-rolling-sort.csv", "storm-word-count.csv", "mariadb-releases.csv"))
    machines = table("azure-postgres-noise.csv")
    noise = {name: np.array([float(row[name]) for row in machines]) for name in machines[0]}
    load = np.array([float(row["requests"]) for row in table("worldcup98-load.csv")])
    if crossed:
        return {
            "word-count-closed": Recipe(count, noise["read_write_vm0"], workload=("heap",), production_scale=2),
            "mariadb-load": Recipe(
                mariadb, noise["read_only_vm1"], load=load, releases="release", production_scale=0.6
            ),
            "sort-load": Recipe(sort, noise["read_only_vm0"], load=load[::-1]),
            "mariadb-history": Recipe(mariadb, noise["read_only_vm1"] ** 1.5, releases="release", test_bed=False),
        }
    return {
        "storm-sort": Recipe(sort, noise["read_only_vm0"], workload=("emit_freq", "message_size")),
        "mariadb-upgrades": Recipe(mariadb, noise["read_write_vm1"], releases="release", production_scale=0.6),
        "world-cup": Recipe(count, noise["read_only_vm1"], load=load),
        "no-test-bed": Recipe(count, noise["read_write_vm0"], load=load[::-1], test_bed=False),
    }
