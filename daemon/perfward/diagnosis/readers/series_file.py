"""Series from CSV, and the recorded changes of a system that their changepoints are matched to."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import islice, pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from perfward.diagnosis.series import Recorded, Series
from perfward.errors import InputError, located, quoted
from perfward.model.spelling import tidy
from perfward.model.times import read_time, timestamp
from perfward.tables.columns import Columns
from perfward.tables.files import open_input
from perfward.wire import records
from perfward.wire.windows_file import read_messages

Times = NDArray[np.int64]
Rows = NDArray[np.intp]


def read_series(
    path: Path, names: Sequence[str], by: str | None, decimal: str | None = None
) -> tuple[list[Series], bool, list[str]]:
    """The series, whether their times are dates rather than rows, and notes for the user."""
    table = Columns(path, [*names, *filter(None, [by])], decimal)
    group = table.need(by) if by else None
    chosen = list(dict.fromkeys(heading for name in names for heading in table.need_all(name)))
    clocks = [heading for heading in table.time_columns() if heading not in (*chosen, group) and len(table.cells) > 1]
    columns = table.numbers(chosen or [h for h in table.cells if h not in (*clocks, group)], required=bool(chosen))
    groups: dict[str, list[int]] = defaultdict(list)
    for row, name in enumerate(table.cells[group] if group else ()):
        groups[name].append(row)
    members = {name: np.array(rows) for name, rows in groups.items()} or {"": np.arange(len(table.lines))}

    notes: list[str] = []
    times = None
    clock = next((h for h in clocks if h != table.times_of_day() and not table.dates(h).are_counts), None)
    if clock := clock or table.times_of_day():
        try:
            times = table.times(clock)
            ordered = {label: _in_time_order(table, clock, times, rows) for label, rows in members.items()}
        except InputError as error:
            times = None
            notes.append(f"The rows are taken in their order, without times: {error}")
        else:
            if any((ordered[label] != rows).any() for label, rows in members.items()):
                notes.append(f"{path}: the rows were sorted by {clock}, and are counted in that order.")
            if table.dates(clock).are_day_numbers:
                first = f"{table.cells[clock][0]} is {timestamp(int(times[0]))}"
                notes.append(f"{path}: {clock} is read as a spreadsheet's day numbers: {first}.")
            members = ordered
    unused = [heading for heading in clocks if heading not in (clock, table.times_of_day())]
    table.passed_over |= dict.fromkeys(unused, "it looks like a time or a row's number; --column makes it a series")

    series = []
    for label, rows in members.items():
        for heading, values in columns.items():
            if len(filled := np.flatnonzero(np.isfinite(values[rows]))):
                name = heading if not group else label if len(columns) == 1 else f"{label} {heading}"
                at = filled if times is None else times[rows][filled]
                series.append(Series(name, label or table.spelled[heading], values[rows][filled], filled, at))
    if not series:
        causes = "".join(f" ({heading}: {cause})" for heading, cause in islice(table.passed_over.items(), 4))
        wanted = f" for {quoted(names[0])}" if names else causes
        raise table.error(f"has no numbers{wanted}; give a column of numbers")
    return series, times is not None, notes + ([] if chosen else table.notes())


def _in_time_order(table: Columns, clock: str, times: Times, rows: Rows) -> Rows:
    """Load testers write a row when its request ends, and some exports put the newest first."""
    steps = np.diff(times[rows])
    if (steps >= 0).all():
        return rows
    if (steps < 0).sum() > 2 * (steps > 0).sum():
        rows, steps = rows[::-1], -steps[::-1]
    # Times that start over and repeat are several series, one below the other. Sorting would shuffle them together.
    if -2 * steps.min() >= np.ptp(times[rows]) and len(np.unique(times[rows])) <= 0.75 * len(rows):
        raise table.error(f"{clock} goes back and repeats; pass --by to split the rows", int(rows[steps.argmin() + 1]))
    return rows[np.argsort(times[rows], kind="stable")]


def read_recorded(path: Path, dated: bool) -> list[Recorded]:
    """From CSV, or from windows, where each change of a service's `config` is one."""
    if path.suffix.lower() in (".jsonl", ".ndjson", ".json"):
        if not dated:
            raise InputError("has times, but the series have none; give them a `time` column").at(path)
        return _from_windows(path)
    table = Columns(path)
    text = table.cells[table.need("change", "description", "text", "note", "event", "message")]
    scope = table.cells[heading] if (heading := table.find("series", "service")) else [""] * len(text)
    if dated:
        times = table.times(next(iter(table.time_columns()), None) or table.need("time")).tolist()
    else:
        if (heading := table.find("index", "row")) is None:
            raise table.error("needs an `index` column, since the series have no times")
        rows = table.numbers([heading], required=True)[heading]
        if len(bad := np.flatnonzero(~(np.abs(rows) < 1e15))):
            raise table.error(f"{heading} must be a row's number; correct the row or remove it", int(bad[0]))
        times = rows.astype(np.int64).tolist()
    return sorted(map(Recorded, times, text, scope))


def _from_windows(path: Path) -> list[Recorded]:
    configs: dict[str, dict[int, records.Fields]] = defaultdict(dict)
    with open_input(path) as file:
        for line, message in read_messages(path, file, []):
            with located(path, line):
                record = records.read_fields(message)
                if isinstance(config := record.get("config"), dict):
                    config = {name: tidy(v) if isinstance(v, float) else v for name, v in config.items()}
                    configs[record["service"]].setdefault(read_time(record.get("start"), "start"), config)
    found = []
    for service, windows in configs.items():
        for (_, old), (time, new) in pairwise(sorted(windows.items())):
            changed = [name for name in old | new if str(old.get(name)) != str(new.get(name))]
            if text := ", ".join(f"{name} {old.get(name, 'unset')} to {new.get(name, 'unset')}" for name in changed):
                found.append(Recorded(time, text, service))
    return sorted(found)
