"""Test-bed runs, from CSV."""

from __future__ import annotations

from pathlib import Path

from perfward.errors import InputError
from perfward.formats.records import read_throughput
from perfward.formats.tables import read_table
from perfward.profiles.space import Run, Space


def read_measurements(path: Path, space: Space, decimal: str | None = None) -> list[Run]:
    numeric = {"throughput", *(p.name for p in space.continuous), *(p.name for p in space.discrete if p.numeric)}
    runs = []
    for line, cells in read_table(path, [*space.names, "throughput"], numeric, decimal=decimal):
        try:
            runs.append(Run(space.read(cells), read_throughput(cells["throughput"])))
        except InputError as error:
            raise InputError(f"{error}; correct the row or remove it").at(path, line) from None
    return runs
