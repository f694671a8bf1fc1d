"""A service's labels: the names that it may have in Prometheus, and what the configuration adds."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache

import msgspec

from perfward.errors import quoted
from perfward.model.space import MAX_TEXT

Labels = dict[str, str]  # shared between services, and never changed in place

MAX_LABELS = 32
MAX_CHARACTERS = 1000  # of a window's names and values together, since each series of the service repeats them
PAGE = "critical"  # the severity that the rules give to a page

_PLAIN = re.compile(r"[a-zA-Z_][a-zA-Z0-9_]*")
_OF_OUR_METRICS = (
    "service signal route summary alert_description parameter change metric rank cause reason step action guard"
)
_OF_EVENTS_AND_RELEASES = "event notified_by service_severity release result"
_OF_PROMETHEUS = "job instance pod severity alertname alertstate le quantile"
_TAKEN = frozenset(f"{_OF_OUR_METRICS} {_OF_EVENTS_AND_RELEASES} {_OF_PROMETHEUS}".split())
_TAKEN_PREFIXES = ("__", "exported_")  # the rules read a service's name from `exported_service`


class Routing(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What Alertmanager can route these services' alerts by. An empty value takes a window's label away.

    `severity` replaces `critical`. A warning stays a warning.
    """

    services: tuple[str, ...] = ("*",)
    labels: Labels = {}
    severity: str | None = None

    def __post_init__(self) -> None:
        for name, value in self.labels.items():
            if name == "severity":
                raise ValueError("write severity beside labels, not among them")
            if label_name(name) != name:
                raise ValueError(f"Prometheus cannot take a label {quoted(name)} here; call it {label_name(name)}")
            if not (_is_text(name) and _is_text(value)):
                raise ValueError(f"the label {quoted(name)} must be at most {MAX_TEXT} printable characters")
        if self.severity is not None and not (self.severity and _is_text(self.severity)):
            raise ValueError(f"severity must be 1 to {MAX_TEXT} printable characters, such as warning")

    def given(self) -> Labels:
        if self.severity is None:
            return self.labels
        return self.labels | {"severity": "" if self.severity == PAGE else self.severity}


def label_name(name: str) -> str:
    """One that Prometheus takes, and that means nothing to it, to Alertmanager or to the rules."""
    name = re.sub(r"[^a-zA-Z0-9_]", "_", name)
    free = _PLAIN.fullmatch(name) and name not in _TAKEN and not name.startswith(_TAKEN_PREFIXES)
    return name if free else f"label_{name}"


def read_labels(sent: object) -> Labels | None:
    """The usable ones among a window's. Null if it says nothing about them."""
    if type(sent) is not dict:
        return None
    pairs = [(name, value if type(value) is str else _spelled(value)) for name, value in sent.items()]
    small = len(pairs) <= MAX_LABELS and sum([len(name) + len(value) for name, value in pairs]) <= MAX_CHARACTERS
    return (_usable if small else _usable.__wrapped__)(tuple(pairs))


def combined(sent: Mapping[str, str], configured: Mapping[str, str]) -> Labels:
    return {name: value for name, value in sorted({**sent, **configured}.items()) if value}


def _spelled(value: object) -> str:
    return str(value).lower() if isinstance(value, int | float) else ""


def _is_text(text: str) -> bool:
    return len(text) <= MAX_TEXT and text.isprintable()


@lru_cache(maxsize=4096)
def _usable(pairs: tuple[tuple[str, str], ...]) -> Labels:
    """Of two that come to one name, the one that was sent under it. Past the caps, the shortest."""
    found: Labels = {}
    for name, value in sorted(pairs):
        if name and value and _is_text(name) and _is_text(value):
            own = label_name(name)
            if own == name or own not in found:
                found[own] = value
    kept, room = {}, MAX_CHARACTERS
    for name, value in sorted(found.items(), key=lambda pair: len(pair[0]) + len(pair[1]))[:MAX_LABELS]:
        if (room := room - len(name) - len(value)) >= 0:
            kept[name] = value
    return kept
