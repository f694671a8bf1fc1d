"""From a source in the configuration to the PromQL that is sent."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from perfward.config.collect import Info, Source
from perfward.errors import InputError, quoted
from perfward.ingest.batch import CONTEXT
from perfward.ingest.preset_file import ABSENT, BUILT_IN, Name, Preset, read_preset
from perfward.ingest.requests.recipe import RequestRecipe, make_request_recipe

SAMPLES = 5  # of a diagnostic metric in one window
VALUE = "perfward_value"  # the label that carries a setting which is a metric's value
NO_DEMAND = (
    "There is no demand signal, so a drop in traffic will look like a fault. Unless the system is always saturated, "
    "add arrivals or concurrency under `workload`, and name it in `demand`."
)

_NAME = re.compile(r"\$(?:\{([a-z_]\w*)\}|([a-z_]\w*))")
_NAMES = re.compile(r'\{__name__=~"([\w:|]+)"\}')
_SELECTOR = re.compile(r"""\s*([\w:]+)?\s*(\{([^{}"']|"([^"\\]|\\.)*"|'([^'\\]|\\.)*')*\})?\s*""")


class Setting(NamedTuple):
    """`query` gives a series for each value that was live in a window. The one in most use has the largest result."""

    query: str
    label: str
    default: str | None


class Scrapes(NamedTuple):
    """Queries for the number of a service's scrapes in a window."""

    each: str  # of one instance, on average
    total: str
    failed: str


@dataclass(frozen=True)
class Recipe:
    name: str
    preset: Preset
    window: int  # milliseconds
    prefix: str
    labels: tuple[str, ...]  # their values, with slashes between, name a service
    replicas: tuple[str, ...]
    throughput: str
    workload: dict[str, str]
    demand: str | None
    config: dict[str, Setting]
    metrics: dict[str, str]
    scrapes: Scrapes | None
    routes: RequestRecipe | None

    @property
    def nothing_found(self) -> str:
        remedy = "Check the names of the metrics, and that a window holds several scrapes."
        return f"{remedy} This finds nothing: {self.throughput}"


def preset_of(source: Source) -> Preset:
    return read_preset(source.preset) if source.preset else Preset()


def names_of(source: Source) -> dict[str, str]:
    """The source's own, over the defaults."""
    return {name: known.default for name, known in (BUILT_IN | preset_of(source).names).items()} | source.names


def make_recipe(source: Source, name: str, window: int) -> Recipe:
    preset = preset_of(source)
    values = _values(source, preset, window)
    labels, replicas = (tuple(re.findall(r"\w+", values[key])) for key in ("service", "replicas"))
    workload = {key: _render(query, values) for key, query in (preset.workload | source.workload).items()}
    demand = preset.demand if source.demand is None else source.demand or None
    if demand is not None and demand not in workload:
        raise InputError(f"demand is {quoted(demand)}, which is not under `workload`; give it a query there")
    config = {key: _setting(info, values, window) for key, info in (preset.config | source.config).items()}
    if both := sorted(set(workload) & set(config)):
        raise InputError(f"{quoted(both[0])} is under both `config` and `workload`; rename one")
    scraped = source.scraped or preset.scraped
    scrapes = _scrapes(_render(scraped, values), labels, window) if scraped else None
    shared = {key: value for key, value in names_of(source).items() if key in ("service", "filter", "replicas")}
    routes = Source(preset="requests", names=shared | {"histogram": preset.routes}, prefix=source.prefix)

    def either(query: str) -> str:
        spelled = dict.fromkeys(re.sub(rf"\b{preset.spellings[0]}", other, query) for other in preset.spellings)
        return " or ".join(f"({one})" for one in spelled) if len(spelled) > 1 else query

    return Recipe(
        name,
        preset,
        window,
        source.prefix,
        labels,
        replicas,
        either(_render(source.throughput or preset.throughput or "", values)),
        {key: either(query) for key, query in workload.items()},
        demand,
        {key: own._replace(query=either(own.query)) for key, own in config.items() if ABSENT not in own.query},
        {key: either(_render(query, values)) for key, query in (preset.metrics | source.metrics).items()},
        scrapes and Scrapes(*map(either, scrapes)),
        make_request_recipe(routes, name, window) if preset.routes else None,
    )


def _values(source: Source, preset: Preset, window: int) -> dict[str, str]:
    known, values = BUILT_IN | preset.names, {"window": f"{window // 1000}s"}
    for name, value in names_of(source).items():
        if name not in known:
            raise InputError(f"there is no name {quoted(name)} to set; the names are {', '.join(known)}")
        values[name] = known[name].render(name, value)
    for name, part in preset.parts.items():
        values[name] = _render(part, values)
    return values


def _render(query: str, values: Mapping[str, str]) -> str:
    """`$1` and a `$` that ends a regular expression are left as they are."""

    def value(match: re.Match[str]) -> str:
        if (name := match[1] or match[2]) not in values:
            raise InputError(f"a query uses ${name}, which stands for nothing; use ${', $'.join(values)}")
        return values[name]

    return _NAME.sub(value, query)


def _setting(info: Info, values: Mapping[str, str], window: int) -> Setting:
    query, by = _render(info.query, values), values["service"]
    if _SELECTOR.fullmatch(query):
        span = f"{query}[{values['window']}]"
    else:
        span = f"({query})[{values['window']}:{window // SAMPLES}ms]"
    but = f" unless on (job, instance) ({_render(info.unless, values)})" if info.unless else ""
    if info.label is not None:
        label = Name("label", "").render("label", _render(info.label, values))
        # Google's managed Prometheus refuses a pattern for the name, so plain names are asked for one by one.
        spans = (
            [f"{name}[{values['window']}]" for name in names[1].split("|")]
            if (names := _NAMES.fullmatch(query))
            else [span]
        )
        each = (f"sum by ({by}, {label}) (count_over_time({one}){but})" for one in spans)
        return Setting(" or ".join(each), label, info.default)
    last, least, most = (
        f'count_values by ({by}) ("{VALUE}", {f}_over_time({span}){but})' for f in ("last", "min", "max")
    )
    return Setting(f"{last} or 0 * {least} or 0 * {most}", VALUE, info.default)


def _scrapes(selector: str, labels: tuple[str, ...], step: int) -> Scrapes:
    if not _SELECTOR.fullmatch(selector):
        raise InputError('scraped must be one metric with its matchers, such as requests_total{job="shop"}')
    window, by, instances = f"{step // 1000}s", ", ".join(labels), ", ".join(dict.fromkeys((*labels, "instance")))
    each, total = (
        f"{f} by ({by}) (max by ({instances}) (count_over_time({selector}[{window}])))" for f in ("avg", "sum")
    )
    # `up` may lack the service's labels, so it is joined to the instances that the service has lately had.
    lost = f"min by (job, instance) (count_over_time(up[{window}]) - sum_over_time(up[{window}]))"
    targets = ", ".join(dict.fromkeys((*labels, "job", "instance")))
    lately = f"group by ({targets}) (last_over_time({selector}[{(CONTEXT + 1) * step // 1000}s]))"
    failed = f"sum by ({by}) ({lately} * on (job, instance) group_left () {lost})"
    return Scrapes(each, total, failed)
