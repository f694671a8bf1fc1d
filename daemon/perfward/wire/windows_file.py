"""A file of windows and corrections: JSON Lines, a JSON array, or CSV."""

from __future__ import annotations

import io
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import msgspec

from perfward.errors import InputError
from perfward.model.space import Space
from perfward.tables.delimited import MAX_BYTES, read_starts, read_table
from perfward.tables.files import read_lines, read_text
from perfward.wire import records

TABLE_SUFFIXES = (".csv", ".tsv")


def read_messages(
    path: Path, file: io.BufferedReader, spaces: list[Space], decimal: str | None = None
) -> Iterator[tuple[int, bytes]]:
    """Each record as JSON, with its line (or, in an array, its position)."""
    if path.suffix.lower() in TABLE_SUFFIXES:
        return _from_table(path, spaces, decimal)
    lines = read_lines(file, records.MAX_BYTES)
    first = list(islice(lines, 1))
    if path.is_file() and first and first[0][1].startswith(b"["):
        try:
            items = msgspec.json.decode(read_text(path, MAX_BYTES), type=list[msgspec.Raw])
        except (msgspec.DecodeError, RecursionError, InputError):
            pass  # then each line is refused, or not, on its own
        else:
            return enumerate(map(bytes, items), 1)
    return chain(first, lines)


def _from_table(path: Path, spaces: list[Space], decimal: str | None) -> Iterator[tuple[int, bytes]]:
    parameters = list(dict.fromkeys(name for space in spaces for name in space.names))
    text = {p.name for space in spaces for p in space.discrete if not p.numeric}
    numeric = {"throughput", "seconds", *parameters} - text
    optional = ["seconds", "transitional", *parameters]
    rows = read_table(path, ["service", "start", "throughput"], numeric, optional, decimal)
    read_starts(path, rows)
    for line, cells in rows:
        filled = {name: value for name, value in cells.items() if value != ""}
        config = {name: filled.pop(name) for name in parameters if name in filled}
        yield line, msgspec.json.encode({**filled, "config": config})
