"""A preset: queries with `$names` in them, and the space that suits their windows."""

from __future__ import annotations

import re
from typing import Literal

from msgspec import field

from perfward.bundled import bundled
from perfward.config.collect import Queries
from perfward.config.file import read_section
from perfward.config.section import Section
from perfward.errors import InputError, quoted

ABSENT = "perfward_absent"  # stands in for a metric or a label that the user does not have

_LABEL = r"[a-zA-Z_][a-zA-Z0-9_]*"
_MATCHER = rf"""{_LABEL}\s*(=|!=|=~|!~)\s*("([^"\\\n]|\\.)*"|'([^'\\\n]|\\.)*')"""
_FORMS = {
    "metric": (r"([a-zA-Z_:][a-zA-Z0-9_:]*)?", "a metric's name, with no labels"),
    "label": (f"({_LABEL})?", "a label's name"),
    "labels": (rf"{_LABEL}(\s*,\s*{_LABEL})*", "one label's name, or several with commas between"),
    "matchers": (rf"({_MATCHER}(\s*,\s*{_MATCHER})*)?", 'label matchers, like env="prod", path!="/health"'),
    "number": (r"\d+(\.\d+)?", "a number"),
    "pattern": (r".*", "a regular expression"),
}


class Name(Section, frozen=True):
    """What a user may change without writing PromQL."""

    kind: Literal["metric", "label", "labels", "matchers", "number", "pattern"]
    default: str

    def render(self, name: str, value: str) -> str:
        """The value as PromQL. It cannot be more than the one thing that it stands for."""
        if self.kind == "matchers":
            value = value.strip().removeprefix("{").removesuffix("}").strip().removesuffix(",")
        form, wanted = _FORMS[self.kind]
        if not re.fullmatch(form, value):
            raise InputError(f"{name} is {quoted(value)}; it must be {wanted}")
        if self.kind == "pattern":
            return value.replace("\\", "\\\\").replace('"', '\\"') or ABSENT
        return value or ("" if self.kind == "matchers" else ABSENT)


BUILT_IN = {"service": Name("labels", "job"), "replicas": Name("labels", "replica, prometheus_replica, __replica__")}


class Preset(Queries, frozen=True):
    unit: str = "requests"
    names: dict[str, Name] = field(default_factory=dict)
    # Pieces of PromQL, each of which may use the names and the parts before it.
    parts: dict[str, str] = field(default_factory=dict)
    # The workload's parameters that grow by adding. The others double.
    steps: dict[str, float] = field(default_factory=dict)
    spellings: tuple[str, ...] = ()  # prefixes of metrics that stand for one another; the queries use the first
    routes: str = ""  # a pattern of the histograms whose routes are added to the windows
    no_demand: str = ""  # what to do if work is completed while the demand stays at zero


def preset_names() -> list[str]:
    return sorted(path.stem for path in bundled("connectors/presets").glob("*.yaml"))


def read_preset(name: str) -> Preset:
    if name not in preset_names():
        raise InputError(f"there is no preset {quoted(name)}; choose from requests, {', '.join(preset_names())}")
    return read_section(bundled(f"connectors/presets/{name}.yaml"), Preset)
