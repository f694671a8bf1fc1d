"""How each stack names its request metrics. They are data, in `connectors/conventions`."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path

from msgspec import field
from msgspec.structs import asdict, replace

from perfward.bundled import bundled
from perfward.config.file import read_section
from perfward.config.section import Section
from perfward.errors import InputError, quoted

LabelNames = tuple[str, ...]
_UNSET = ("",)  # a list that the file leaves to any.yaml


class Convention(Section, frozen=True):
    title: str
    rank: int = 40
    proxy: bool = False
    histograms: dict[str, float] = field(default_factory=dict)  # with the seconds in one unit
    prefixes: LabelNames = ()
    like: str = ""
    unlike: dict[str, str] = field(default_factory=dict)
    # The ends of metrics' names. `failed` and `waited` may also be whole names.
    count: str = "_count"
    sum: str = "_sum"
    mean: str = ""  # a gauge, in place of `sum`
    failed: str = ""
    waited: str = ""
    # Patterns, by label
    only: dict[str, str] = field(default_factory=dict)
    never: dict[str, str] = field(default_factory=dict)
    also_failed: dict[str, str] = field(default_factory=dict)
    sessions: dict[str, str] = field(default_factory=dict)
    cluster: LabelNames = _UNSET
    environment: LabelNames = _UNSET
    namespace: LabelNames = _UNSET
    service: LabelNames = _UNSET
    method: LabelNames = _UNSET
    route: LabelNames = _UNSET
    release: LabelNames = _UNSET
    status: LabelNames = _UNSET
    successes: str = ""
    failures: str = ""
    refusals: str = ""

    def __post_init__(self) -> None:
        by_label = self.unlike, self.only, self.never, self.also_failed, self.sessions
        for pattern in (
            self.like,
            self.successes,
            self.failures,
            self.refusals,
            *(p for own in by_label for p in own.values()),
        ):
            try:
                re.compile(pattern)
            except re.error as error:
                raise ValueError(f"{quoted(pattern)} is not a regular expression ({error})") from None


class InstanceMetric(Section, frozen=True):
    metric: str  # a pattern
    query: str = "avg_over_time($[$window])"


class ContextMetrics(Section, frozen=True):
    info: str
    release: LabelNames
    sidecars: str
    settings: dict[str, InstanceMetric]
    metrics: dict[str, InstanceMetric]


@cache
def shipped_conventions() -> list[Convention]:
    folder = bundled("connectors/conventions")
    others = (path for path in sorted(folder.glob("[!_]*.yaml")) if path.stem != "any")
    return [_general(), *map(read_convention, others)]


@cache
def context_metrics() -> ContextMetrics:
    return read_section(bundled("connectors/conventions/_context.yaml"), ContextMetrics)


def read_convention(path: Path) -> Convention:
    """With what it leaves out taken from the general one."""
    own, general = read_section(path, Convention), _general()
    if not own.histograms:
        raise InputError("names no `histograms`; list each with the seconds in one of its units").at(path)
    left = {name: getattr(general, name) for name, value in asdict(own).items() if value == _UNSET}
    left |= {name: getattr(own, name) or getattr(general, name) for name in ("successes", "failures", "refusals")}
    if own.failures or own.status != _UNSET:  # whoever names the label knows what its other values mean
        left["successes"] = own.successes or ".+"
    return replace(
        own, **left, also_failed=general.also_failed | own.also_failed, sessions=general.sessions | own.sessions
    )


@cache
def _general() -> Convention:
    return read_section(bundled("connectors/conventions/any.yaml"), Convention)
