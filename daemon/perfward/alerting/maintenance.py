"""Declared maintenance, once or again and again. Times are those of the windows."""

from __future__ import annotations

from perfward.errors import InputError
from perfward.model.times import DAY, timestamp

Span = tuple[int | None, int]  # since, until
Recurring = tuple[int, int, int]  # its first since and until, and every how long
MOST = 128  # declared for one service at a time, since they are stored with each of its windows


def check_room(declared: int) -> None:
    if declared >= MOST:
        remedy = "end them with --end, and use --every for one that recurs"
        raise InputError(f"the service has {MOST} maintenances declared already; {remedy}", "too_large")


def covers(spans: list[Span], recurring: list[Recurring], start: int, end: int) -> bool:
    """Whether any of them touches the window from `start` to `end`."""
    for since, until, every in recurring:
        if since < end and start < until + (end - 1 - since) // every * every:
            return True
    return any((since is None or since < end) and start < until for since, until in spans)


def worded(since: int | None, until: int, every: int | None) -> str:
    text = f"no window is judged {'' if since is None else f'from {timestamp(since)} '}until {timestamp(until)}"
    if every is None:
        return text
    period = {DAY: "day", 7 * DAY: "week"}.get(every, f"{every / 3_600_000:g} hours")
    return f"{text}, and so every {period}"
