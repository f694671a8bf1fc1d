"""Find what a fleet calls its latency histogram and the things around it."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from perfward.config.collect import Source
from perfward.errors import InputError
from perfward.ingest import table
from perfward.ingest.client import Client
from perfward.ingest.preset_file import BUILT_IN
from perfward.ingest.recipe import make_recipe, names_of, preset_of
from perfward.model.times import HOUR

# Each in the order of preference.
SERVICE_LABELS = ("job", "service", "service_name", "app", "application", "app_kubernetes_io_name")
STATUS_LABELS = (
    *("code", "status", "status_code", "http_response_status_code", "http_status_code", "http_status"),
    *("response_code", "grpc_code", "grpc_status", "outcome", "result"),
)
RELEASE_LABELS = ("version", "service_version", "app_version", "release", "revision", "git_commit", "commit")

MAX_TRIED = 12  # metrics of one kind
COMPARED = 288  # windows over which a gauge is held against the histogram
MAX_STUCK = 0.2  # the share of a service's windows in which a gauge may be far above the histogram

_TIMING = re.compile(r"duration|latency|seconds|_time")
_SERVING = re.compile(r"http|request|rpc|server|handl")
_OTHER = re.compile(r"client|outgoing|size|bytes|^(go|jvm|python|nodejs|dotnet|process|promhttp|perfward|scrape)_")
_GAUGE = re.compile(r"in_?flight|in_?progress|active_requests|requests_active|concurrent_requests")
_NO_GAUGE = re.compile(r"(_total|_g?sum|_bucket|_max|_created|(?<!_active)(?<!_active_seconds)_count)$")
_INFO = re.compile(r"_info$|_version$")
_OWN = re.compile(r"^(prometheus|alertmanager|grafana)_")


def discover(client: Client, source: Source, window: int, since: int, until: int) -> tuple[Source, list[str]]:
    """The source with the names that it leaves open filled in, and what was found, in words."""
    search = _Search(client, source, window, since, until)
    search.histogram()
    search.labels()
    search.gauge()
    search.release()
    return replace(source, names=search.names), search.said


class _Search:
    def __init__(self, client: Client, source: Source, window: int, since: int, until: int) -> None:
        self._client, self._source, self._window, self._since, self._until = client, source, window, since, until
        self.names, self.said = dict(source.names), list[str]()
        self._metrics = [name for name in client.metric_names(since, until) if re.fullmatch(r"[\w:]+", name, re.ASCII)]
        self._filter = preset_of(source).names["filter"].render("filter", names_of(source)["filter"])
        self._by: Sequence[str] = ()
        self._services: set[tuple[str, ...]] = set()

    def histogram(self) -> None:
        counts = {name.removesuffix("_count") for name in self._metrics if name.endswith("_count")}
        histograms = sorted(counts & {name.removesuffix("_sum") for name in self._metrics if name.endswith("_sum")})
        timings = [name for name in histograms if _TIMING.search(name) and not _OTHER.search(name)]
        timings = [name for name in timings if not _GAUGE.search(name)]  # Micrometer times the open requests too
        timings.sort(key=lambda name: (bool(_OWN.match(name)), not _SERVING.search(name), len(name)))
        if given := self.names.get("histogram"):
            found = given if given in histograms else re.sub(r"_(count|sum|bucket)$", "", given)
            others = []
        else:
            reach = {name: self._reach(name) for name in timings[:MAX_TRIED] if _SERVING.search(name)}
            there = [name for name in reach if reach[name][0]]
            ranked = sorted(there, key=lambda name: (not _OWN.match(name), reach[name]), reverse=True)
            found, *others = ranked or [""]
        if found not in histograms:
            hint = f"; those there include {', '.join(timings[:8])}" if timings else ""
            what = f"{found}_count and _sum" if found else "histogram of request durations with _count and _sum"
            raise InputError(f"{self._client.url} has no {what} in that time{hint}. Pass --set histogram=NAME")
        self.names["histogram"] = found
        self._say("histogram", f"also there: {', '.join(others[:4])}" if others else "")
        if unit := re.search(r"_(?:(milliseconds|millis|ms)|(microseconds|us))$", found):
            self.names.setdefault("seconds", "0.001" if unit[1] else "0.000001")
            self._say("seconds", "the histogram's unit")

    def labels(self) -> None:
        given = re.findall(r"\w+", f"{self.names.get('service', '')} {self.names.get('status', '')}")
        rows = self._rows(self._count(self.names["histogram"]), [*SERVICE_LABELS, *STATUS_LABELS, *given])
        if not rows:
            raise InputError(f"{self.names['histogram']}_count has no series that match the filter; correct it")
        values = {label: {row.get(label, "") for row in rows} for label in {*SERVICE_LABELS, *STATUS_LABELS, *given}}
        if missing := [label for label in given if values[label] == {""}]:
            there = ", ".join(sorted(label for label, found in values.items() if found != {""}))
            raise InputError(f"{self.names['histogram']} has no label {missing[0]}; its labels include {there}")
        usable = [label for label in SERVICE_LABELS if "" not in values[label]]
        default = BUILT_IN["service"].default
        self.names.setdefault("service", max(usable, key=lambda label: len(values[label]), default=default))
        self._by = re.findall(r"\w+", self.names["service"])
        self._services = {self._service(row) for row in rows}
        self._say("service", self._share(len(self._services)).partition(" of ")[2])
        status = self.names.setdefault("status", next((label for label in STATUS_LABELS if values[label] != {""}), ""))
        if status:
            seen = sorted(values[status] - {""})
            pattern = names_of(replace(self._source, names=self.names))["failures"]
            failing = self._rows(self._count(self.names["histogram"], status, pattern), [status])
            failures = ", ".join(sorted(row.get(status, "") for row in failing)[:8]) or "none"
            self._say("status", f"failures: {failures}, among {', '.join(seen[:12])}")
        else:
            self._say("status", "every request counts as a success, so fast errors will look healthy")

    def gauge(self) -> None:
        if given := self.names.get("in_flight"):
            self._require(given, "in_flight")
        gauges = [name for name in self._metrics if _GAUGE.search(name) and not _OTHER.search(name)]
        gauges = [name for name in gauges if not _NO_GAUGE.search(name)]
        tried = list(filter(None, [given])) if given is not None else gauges[:MAX_TRIED]
        reach, note = {name: len(self._covered(self._rows(name, self._by))) for name in tried}, ""
        for name in sorted(tried if given else filter(reach.get, tried), key=lambda name: -reach[name]):
            if self._agrees(name) or given:
                self.names["in_flight"] = name
                rest = "; on the others a hang is only a silence" * (reach[name] < len(self._services))
                self._say("in_flight", self._share(reach[name]) + rest)
                return
            note = f"{name} counts more than the histogram's requests, so "
        self.names["in_flight"] = ""
        self._say("in_flight", f"{note}a hang cannot be judged, and is reported as a silence")

    def release(self) -> None:
        """Go names its info metric after the program, so several may be needed. No service may have two."""
        labels = [self.names["release"]] if self.names.get("release") else RELEASE_LABELS
        infos = [name for name in self._metrics if _INFO.search(name) and not _OTHER.search(name)]
        if (pattern := self.names.get("info")) is None:
            pattern = "|".join([*infos[:500], f"{self.names['histogram']}_count"])
        try:  # each is asked for by its name, since Google's managed Prometheus refuses a pattern there
            names = [name for name in self._metrics if re.fullmatch(pattern, name)]
        except re.error as error:
            raise InputError(f"info must be a regular expression ({error})") from None
        rows = [row | {"__name__": name} for name in names for row in self._rows(name, [*self._by, *labels])]
        best: tuple[int, str, list[str]] = 0, "", []
        for label in labels:
            by_metric = defaultdict(list)
            for row in rows:
                if row.get(label):
                    by_metric[row["__name__"]].append(row)
            covered, chosen = set[tuple[str, ...]](), []
            for name in sorted(by_metric, key=lambda name: ("build" not in name, name.endswith("_count"), name)):
                if (services := self._covered(by_metric[name])) and not services & covered:
                    covered |= services
                    chosen.append(name)
            if len(covered) > best[0]:
                best = len(covered), label, chosen
        if not best[0] and self.names.get("info"):
            raise InputError(f"no service has {pattern} with a label {' or '.join(labels)}; pass --set release=LABEL")
        self.names.setdefault("info", "|".join(best[2]))
        self._say("info", self._share(best[0]) if best[0] else "deploys will not be marked")
        if best[0]:
            self.names["release"] = best[1]
            self._say("release", "")

    def _agrees(self, gauge: str) -> bool:
        """A gauge that also counts idle connections would look like a hang."""
        source = replace(
            self._source, names=self.names | {"in_flight": gauge}, throughput="($far_above) > bool 0 or 0 * $busy"
        )
        recipe = make_recipe(source, "", self._window)
        first = max(self._since, self._until - COMPARED * self._window)
        rows = table.numbers(self._client.between(recipe.throughput, first, self._until, self._window), recipe).rows
        return all(sum(row.values()) <= MAX_STUCK * len(row) for row in rows.values())

    def _rows(self, selector: str, labels: Sequence[str]) -> list[dict[str, str]]:
        """The values that these labels take together: lately, or else at any time."""
        for span in dict.fromkeys((min(HOUR, self._until - self._since), self._until - self._since)):
            query = f"count by ({', '.join(dict.fromkeys(labels))}) (last_over_time({selector}[{span}ms]))"
            if answer := self._client.at(query, self._until):
                return [series.metric for series in answer]
        return []

    def _reach(self, histogram: str) -> tuple[int, bool]:
        """How many services have it, and whether it tells failures apart."""
        rows = self._rows(self._count(histogram), [*SERVICE_LABELS, *STATUS_LABELS])
        services = {tuple(row.get(label) for label in SERVICE_LABELS) for row in rows}
        return len(services), any(label in row for row in rows for label in STATUS_LABELS)

    def _count(self, histogram: str, status: str = "", pattern: str = "") -> str:
        failing = (
            f'{status}=~"{preset_of(self._source).names["failures"].render("failures", pattern)}", ' if status else ""
        )
        return f"{histogram}_count{{{failing}{self._filter}}}"

    def _require(self, metric: str, name: str) -> None:
        if metric not in self._metrics:
            raise InputError(f"{self._client.url} has no {metric} in that time; correct the name `{name}`")

    def _service(self, row: dict[str, str]) -> tuple[str, ...]:
        return tuple(row.get(label, "") for label in self._by)

    def _covered(self, rows: list[dict[str, str]]) -> set[tuple[str, ...]]:
        return set(map(self._service, rows)) & self._services

    def _share(self, count: int) -> str:
        return f"{count} of {len(self._services)} service{'s' * (len(self._services) != 1)}"

    def _say(self, name: str, note: str) -> None:
        self.said.append(f"{name}={self.names[name]}" + (f"  ({note})" if note else ""))
