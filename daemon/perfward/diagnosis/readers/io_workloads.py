"""The I/O model's inputs from a table of measurements, and that table again with `expected`."""

from __future__ import annotations

import csv
import io
import math
from collections.abc import Mapping, Sequence

from perfward.diagnosis.io_model import Scheduler, Workload
from perfward.errors import InputError, located, quoted
from perfward.model.arrays import Floats
from perfward.model.space import SWITCH
from perfward.model.spelling import fold_name, marked_number, to_number
from perfward.tables.columns import Columns
from perfward.tables.delimited import spreadsheet_text

_RANGES = {
    "concurrency": (1, 1e6),
    "stream_kb": (1e-3, 1e12),
    "run_kb": (1e-3, 1e12),
    "think_ms_per_mb": (0, 1e9),
    "think_ms": (0, 1e9),
    "span": (1e-9, 1),
    "prefetch_kb": (0, 1e9),
    "read_kb": (1e-3, 1e9),
}
INPUTS = (*_RANGES, "whole_file", "prefetch", "direct_io", "scheduler")
_ALSO = {"prefetch_kb": ("read_ahead_kb",), "prefetch": ("prefetching",)}
_KB = {"b": 2.0**-10} | {p + end: 1024.0**power for power, p in enumerate("kmg") for end in ("", "b", "ib")}
_MS = {"ns": 1e-6, "us": 1e-3, "\u00b5s": 1e-3, "ms": 1.0, "s": 1e3}
_UNITS = {  # by the end of an input's name. The model's KB has 1,024 bytes, however it is spelled.
    "_kb": _KB,
    "_ms": _MS,
    "_ms_per_mb": _MS | {"ms/mb": 1.0},
    "span": {"%": 0.01},
    "concurrency": {"k": 1e3},
    "throughput": {f"{unit}/s": size / 1024 for unit, size in _KB.items()},
}
_SWITCH = SWITCH | {"enabled": True, "disabled": False, "1": True, "0": False}
_SCHEDULERS: dict[str, Scheduler] = {
    "elevator": "elevator",
    "deadline": "elevator",
    "mq-deadline": "elevator",
    "anticipatory": "anticipatory",
    "bfq": "anticipatory",
    "none": "none",
    "noop": "none",
    "kyber": "none",
}


def read_workloads(table: Columns, constants: Sequence[str]) -> tuple[list[Workload], list[str]]:
    """Each row's workload, and the headings that were used. A constant, `NAME=VALUE`, stands in for a column."""
    headings = {name: found for name in INPUTS if (found := table.find(name, *_ALSO.get(name, ())))}
    fixed: dict[str, object] = {}
    for constant in constants:
        name, equals, value = constant.partition("=")
        if not equals or (name := fold_name(name)) not in INPUTS:
            raise InputError(f"--set {quoted(constant)} must be NAME=VALUE, with one of {', '.join(INPUTS)}")
        if name in headings:
            raise table.error(f"has a column for {name}; remove it, or remove --set {name}")
        fixed[name] = value.strip()
    with located("--set"):
        _workload({"concurrency": 1.0, "stream_kb": 1e12} | fixed)
    for name in ("concurrency", "stream_kb"):
        if name not in headings and name not in fixed:
            raise table.error(f"no column for {name}; add one, or pass --set {name}=VALUE")
    numeric = [h for name, h in headings.items() if name in _RANGES and not any(":" in c for c in table.cells[h])]
    numbers = {h: in_model_units(table, h, name) for name, h in headings.items() if h in numeric}
    workloads = []
    for row in range(len(table.lines)):
        cells: dict[str, object] = {
            name: float(numbers[h][row]) if h in numbers and math.isfinite(numbers[h][row]) else table.cells[h][row]
            for name, h in headings.items()
        }
        try:
            workloads.append(_workload(cells | fixed))
        except InputError as error:
            raise table.error(f"{error}; correct the row or remove it", row) from None
    return workloads, list(headings.values())


def in_model_units(table: Columns, heading: str, name: str) -> Floats:
    """The column for the input `name`, or for `throughput`."""
    numbers, units = table.amounts([heading], required=True)[heading]
    known = {"": 1.0} | next((sizes for end, sizes in _UNITS.items() if name.endswith(end)), {})
    spelled = [unit.replace("b/s", "bit/s").lower() for unit in units]
    for row, unit in enumerate(spelled):
        if unit not in known:
            cell = quoted(table.cells[heading][row])
            raise table.error(f"{heading} {cell} is in a unit that the model does not take; convert it", row)
    return numbers * [known[unit] for unit in spelled] if units else numbers


def with_expected(table: Columns, expected: Sequence[float], decimal: str | None) -> bytes:
    """The table with its own delimiter and decimal mark. An earlier `expected` column is replaced."""
    kept = {heading: cells for heading, cells in table.cells.items() if heading != table.find("expected")}
    delimiter = table.header.delimiter
    commas = any("," in c and marked_number(c, ".") is None and marked_number(c, ",") for c in _every(kept))
    mark = decimal or ("," if commas else ".")
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator="\n")
    writer.writerow([*(spreadsheet_text(table.spelled[heading]) for heading in kept), "expected"])
    for *cells, value in zip(*kept.values(), expected, strict=True):
        safe = [c if marked_number(c, mark) is not None else spreadsheet_text(c) for c in cells]
        writer.writerow([*safe, f"{value:.6f}".replace(".", mark)])  # six places cannot be read as thousands
    return text.getvalue().encode()


def _every(columns: Mapping[str, list[str]]) -> set[str]:
    return set().union(*columns.values())


def _workload(cells: Mapping[str, object]) -> Workload:
    def number(name: str, value: object) -> float:
        low, high = _RANGES[name]
        if not low <= (amount := to_number(value, name)) <= high:
            raise InputError(f"{name} must be from {low:g} to {high:g}, not {amount:g}")
        return amount

    def switch(name: str, default: str) -> bool:
        if (state := _SWITCH.get(str(cells.get(name, default)).lower())) is None:
            raise InputError(f"{name} must be true or false, or enabled or disabled, not {quoted(cells[name])}")
        return state

    lengths = cells["stream_kb"]
    bins: Sequence[tuple[object, object]] = [(lengths, 1)]
    if isinstance(lengths, str) and lengths:
        bins = [part.partition(":")[::2] for part in lengths.split()]
    streams = tuple((number("stream_kb", kb), number("stream_kb", share or 1)) for kb, share in bins)
    mean = sum(size * weight for size, weight in streams) / sum(weight for _, weight in streams)
    given = {name: number(name, cells[name]) for name in _RANGES if name in cells and name != "stream_kb"}
    if (scheduler := _SCHEDULERS.get(str(cells.get("scheduler", "elevator")).lower())) is None:
        raise InputError(f"scheduler {quoted(cells['scheduler'])} is none of {', '.join(_SCHEDULERS)}")
    usual = Workload(given["concurrency"], streams, min(given.get("run_kb", mean), mean))
    prefetches = switch("prefetch", "enabled") and not switch("direct_io", "off")
    return usual._replace(
        whole_file=switch("whole_file", "false"),
        think_ms_per_mb=given.get("think_ms_per_mb", given.get("think_ms", 0) * 1024 / usual.run_kb),
        span=given.get("span", usual.span),
        prefetch_kb=given.get("prefetch_kb", usual.prefetch_kb) if prefetches else 0.0,
        read_kb=given.get("read_kb", usual.read_kb),
        scheduler=scheduler,
    )
