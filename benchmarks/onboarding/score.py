"""What `perfward init` printed, against the faults that were injected."""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

_LINE = re.compile(r"^  (\d{4}-\d\d-\d\dT[\d:]+Z) +(\S+) +(anomaly|silence) ", re.MULTILINE)
_ESCALATION = re.compile(r"^  \S+Z +(\S+) +anomaly .*; critical from (\S+Z)$", re.MULTILINE)
WINDOW = 300


class Fault(NamedTuple):
    service: str
    kind: str
    start: int  # epoch seconds
    end: int


class Page(NamedTuple):
    time: int
    service: str
    kind: str


def pages(output: str) -> list[Page]:
    """Pages and warnings, one for each incident: a warning that became critical is not listed again as a page."""
    escalations = set(_ESCALATION.findall(output))
    lines = (line for line in _LINE.findall(output) if (line[1], line[0]) not in escalations)
    return sorted(Page(int(datetime.fromisoformat(t).timestamp()), *rest) for t, *rest in lines)


def match(found: Sequence[Page], faults: Sequence[Fault]) -> tuple[dict[Fault, Page], list[Page]]:
    """A fault is caught by the first page while it lasts. Every other page is false."""
    caught: dict[Fault, Page] = {}
    for fault in faults:
        during = [p for p in found if p.service == fault.service and fault.start - WINDOW < p.time < fault.end]
        if during:
            caught[fault] = min(during)
    return caught, [page for page in found if page not in caught.values()]
