"""A `requests` source of the configuration, with its names checked."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from perfward.config.collect import Source
from perfward.errors import InputError, quoted
from perfward.ingest.preset_file import BUILT_IN, Name
from perfward.ingest.requests.conventions import Convention, read_convention, shipped

PRESET = "requests"
_PROBES = r"health(z|[_-]?check)?|livez?|liveness|readyz?|readiness|startupz?|ping"
_OWN = r"/actuator.*|/-/.*|/q/(health|metrics).*|/metrics/?|/prometheus"
_RPC = r"grpc\.(health|reflection)\..*"
NAMES = {
    "histogram": Name("pattern", ""),
    "also": Name("pattern", ""),
    "skip": Name("pattern", ""),
    "seconds": Name("number", ""),
    "filter": Name("matchers", ""),
    "service": Name("labels", ""),
    "skip_services": Name("pattern", r"(.*/)?(kube-system/.*|apiserver|etcd|kubelet|coredns|prometheus|alertmanager)"),
    "variants": Name("pattern", "-primary|-canary"),
    "route": Name("labels", ""),
    "skip_routes": Name("pattern", rf"(?i)(\S+ )?({_OWN}|(/api|/_\w*)?/({_PROBES})(/live|/ready)?/?)|{_RPC}"),
    "status": Name("label", ""),
    "failures": Name("pattern", ""),
    "in_flight": Name("metric", ""),
    "info": Name("pattern", ""),
    "release": Name("label", ""),
    "labels": Name("labels", "team, owner"),
    "replicas": BUILT_IN["replicas"],
}


@dataclass(frozen=True)
class RequestRecipe:
    name: str
    window: int  # milliseconds
    prefix: str
    names: dict[str, str]  # all of `NAMES`
    given: frozenset[str]  # those that the user set, if only to nothing
    conventions: tuple[Convention, ...]  # the general one is first
    metrics: dict[str, str]  # the user's diagnostic ones, by instance

    @property
    def nothing_found(self) -> str:
        chosen = [f"`{name}`" for name in ("histogram", "filter", "service", "skip") if self.names[name]]
        remedy = f"Check the names {', '.join(chosen)}" if chosen else "Name one with --set histogram=NAME"
        return f"No histogram of request durations has two scrapes in a window. {remedy}, or lengthen the window"

    def labels(self, name: str) -> tuple[str, ...]:
        return tuple(re.findall(r"\w+", self.names[name]))

    def matches(self, name: str, text: str) -> bool:
        return bool(self.names[name] and re.fullmatch(self.names[name], text))


def make_request_recipe(source: Source, name: str, window: int) -> RequestRecipe:
    if source.throughput or source.workload or source.demand or source.config or source.scraped:
        raise InputError("the preset `requests` takes no queries but `metrics`; give them a source of their own")
    names = {key: known.default for key, known in NAMES.items()}
    for key, value in source.names.items():
        if key not in NAMES:
            raise InputError(f"there is no name {quoted(key)} to set; the names are {', '.join(NAMES)}")
        rendered = NAMES[key].render(key, value) if value else ""
        names[key] = rendered if NAMES[key].kind == "matchers" else value
        try:
            re.compile(value if NAMES[key].kind == "pattern" else "")
        except re.error as error:
            raise InputError(f"{key} is {quoted(value)}; it must be a regular expression ({error})") from None
    names["histogram"] = re.sub(r"_(count|sum|bucket)$", "", names["histogram"])
    general, *others = shipped().values()
    own = [read_convention(Path(file)) for file in source.convention_files]
    conventions = tuple(_overridden(convention, source.names) for convention in (general, *own, *others))
    return RequestRecipe(name, window, source.prefix, names, frozenset(source.names), conventions, source.metrics)


def _overridden(convention: Convention, names: dict[str, str]) -> Convention:
    def labels(name: str) -> tuple[str, ...]:
        return tuple(re.findall(r"\w+", names[name]))

    if "status" in names:
        convention = replace(convention, status=labels("status"), also_failed={})
    if "failures" in names:
        convention = replace(convention, failures=names["failures"], also_failed={})
    if "release" in names:
        convention = replace(convention, release=labels("release"))
    return convention
