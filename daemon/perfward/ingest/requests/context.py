"""What else is known about a service: its release, replicas and limits, its labels, and diagnostic metrics."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from perfward.errors import InputError, OperationError
from perfward.ingest.requests.conventions import Reading, context
from perfward.ingest.requests.naming import Service
from perfward.ingest.requests.recipe import RequestRecipe
from perfward.ingest.requests.server import TARGET, Labels, Server, added, first_of
from perfward.model.arrays import Floats
from perfward.model.settings import read_setting
from perfward.model.space import MAX_TEXT, Setting

Uses = dict[Setting, Floats]  # each value of a setting, with how much it was in use in each window
Instances = list[tuple[Labels, Floats]]
Workload = tuple[str, str, str]  # cluster, namespace and name
Rows = list[tuple[Labels, Floats]]

# A pod's name is its workload's, and then a ReplicaSet's hash and five characters, or those alone, or an ordinal.
_POD = "(.+?)(?:(?:-[a-z0-9]{4,10})?-[a-z0-9]{5}|-[0-9]+)"
_STRICT_POD = "(.+?)(?:(?:-[bcdfghjklmnpqrstvwxz2456789]{4,10})?-[bcdfghjklmnpqrstvwxz2456789]{5}|-[0-9]+)"
_NAMESPACE = ("exported_namespace", "namespace")
_REPLICAS = (
    ("kube_deployment_spec_replicas", "deployment"),
    ("kube_deployment_status_replicas", "deployment"),
    ("kube_statefulset_replicas", "statefulset"),
)
LABELLED, TAGGED = "the requests' labels", "the image's tag"
PRIMARY = "-primary"  # Flagger runs NAME-primary, and NAME beside it during a rollout


@dataclass
class Described:
    settings: dict[str, Uses] = field(default_factory=dict)
    labels: dict[str, Uses] = field(default_factory=dict)
    metrics: dict[str, Floats] = field(default_factory=dict)
    release_source: str = ""  # an info metric, `LABELLED` or `TAGGED`


class Surroundings:
    """Each metric is asked for once, for all services."""

    def __init__(self, server: Server, recipe: RequestRecipe) -> None:
        self._server, self._recipe, self._context = server, recipe, context()
        self._clusters = recipe.conventions[0].cluster
        self._environments = recipe.conventions[0].environment
        self._releases = recipe.labels("release") if "release" in recipe.given else self._context.release
        pattern = recipe.names["info"] if "info" in recipe.given else self._context.info
        infos = sorted(self._matching(pattern), key=lambda name: ("build" not in name, name))
        self._infos = {
            name: self._by_instance(f"count_over_time({server.selector(name)}[{server.window}])", "sum", self._releases)
            for name in infos
        }
        self._images = self._by_workload("kube_pod_container_info", "count_over_time({})", "sum", "image")
        self._limits = self._by_workload("kube_pod_container_resource_limits", "max_over_time({})", "max", "resource")
        self._replicas = [self._of_objects(metric, label, ()) for metric, label in _REPLICAS]
        wanted = [f"label_{label}" for label in recipe.labels("labels")]
        self._namespaces = self._of_objects("kube_namespace_labels", "", wanted)
        self._settings = {name: self._read(reading, "max") for name, reading in self._context.settings.items()}
        readings = dict(self._context.metrics)
        if recipe.names["in_flight"]:
            readings["in_flight"] = Reading(recipe.names["in_flight"])
        self._metrics: dict[str, dict[object, Rows]] = {}
        for name in (*readings, *recipe.metrics):
            try:
                own = recipe.metrics.get(name, "").replace("$window", server.window)
                self._metrics[name] = self._by_instance(own, "sum") if own else self._read(readings[name], "sum")
            except (InputError, OperationError) as error:  # no verdict depends on it
                server.batch.problems[f"metric {name}"] = f"windows go without the metric {name}: {error}"

    def describe(self, service: Service, instances: Instances, own: Instances, labelled: dict[str, Uses]) -> Described:
        """`own` are the instances that are the service itself, and `labelled` is what its series' labels say."""
        found = Described(labels={name: uses for name, uses in labelled.items() if name != "release"})
        pods = (_pod(labels) for labels, _ in own)
        names = sorted({_workload(pod) for pod in pods if pod}) or self._workloads_named(service)
        workloads = [(service.cluster, service.namespace, name) for name in names]
        containers = [labels.get("container", "") for labels, _ in own] + names
        releases = {
            **{name: self._uses(self._of(rows, own), self._releases) for name, rows in self._infos.items()},
            LABELLED: labelled.get("release", {}),
            TAGGED: self._tags(self._main(self._among(self._images, workloads), containers)),
        }
        for source, uses in releases.items():
            if uses:
                found.settings["release"], found.release_source = uses, source
                self._server.batch.survey.note("release", source, service.name)
                break
        for labels, values in self._main(self._among(self._limits, workloads), containers):
            if labels.get("resource") in ("cpu", "memory"):
                _merge(found.settings.setdefault(f"{labels['resource']}_limit", {}), _levels(values))
        if rows := next(filter(None, (self._among(table, workloads) for table in self._replicas)), None):
            found.settings["replicas"] = _levels(_sum(values for _, values in rows))
        for name, table in self._settings.items():
            if rows := self._of(table, own):
                found.settings[name] = _levels(np.fmax.reduce([values for _, values in rows]))
        for name in self._recipe.labels("labels"):
            rows = self._among(self._namespaces, [(service.cluster, service.namespace, "")])
            found.labels[name] = found.labels.get(name) or self._uses(rows, (f"label_{name}",))
        for name, table in self._metrics.items():
            if rows := self._of(table, own):
                found.metrics[name] = np.fmax.reduce([values for _, values in rows])  # of the worst instance
        self._server.batch.survey.note("settings", "", *found.settings.keys() - {"release"})
        return found

    def releases_of_workload(self, service: Service, name: str) -> Uses:
        return self._tags(self._main(self._among(self._images, [(service.cluster, service.namespace, name)]), [name]))

    def _workloads_named(self, service: Service) -> list[str]:
        is_one = self._recipe.matches("variants", PRIMARY)
        return [service.short, service.short + PRIMARY] if is_one else [service.short]

    def releases_of(self, service: Service, source: str, labels: Labels, scrapes: Floats) -> Uses:
        """Those that one of the service's instances ran, by an info metric or by its pod's image."""
        if source != TAGGED:
            return self._uses(self._of(self._infos[source], [(labels, scrapes)]), self._releases)
        rows = self._among(self._pod_images, [(service.cluster, service.namespace, pod := _pod(labels))])
        return self._tags(self._main(rows, [labels.get("container", ""), _workload(pod)]))

    @cached_property
    def _pod_images(self) -> dict[Workload, Rows]:
        server, table = self._server, defaultdict[Workload, Rows](list)
        by = server.by(
            (*self._clusters, *_NAMESPACE, "pod", "exported_pod", "container", "exported_container", "image")
        )
        query = f"sum {by} (count_over_time({server.selector('kube_pod_container_info')}[{server.window}]))"
        for labels, values in server.values(query):
            table[self._place(labels, "exported_pod" if "exported_pod" in labels else "pod")].append((labels, values))
        return table

    def _matching(self, pattern: str) -> list[str]:
        return [name for name in self._server.metrics if pattern and re.fullmatch(pattern, name)]

    def _read(self, reading: Reading, how: str) -> dict[object, Rows]:
        query, table = reading.query.replace("$window", self._server.window), dict[object, Rows]()
        for name in self._matching(reading.metric):
            table |= self._by_instance(query.replace("$", self._server.selector(name)), how)
        return table

    def _by_instance(self, query: str, how: str, more: Iterable[str] = ()) -> dict[object, Rows]:
        """By target, and also by pod, for what the kubelet reports."""
        server, table = self._server, defaultdict[object, Rows](list)
        by = server.by((*self._clusters, *self._environments, *TARGET, *more, *self._recipe.labels("replicas")))
        for labels, values in server.values(f"{how} {by} ({query})", context=True):
            for key in _keys(labels):
                table[self._scope(labels), key].append((labels, values))
        return table

    def _by_workload(self, metric: str, function: str, how: str, label: str) -> dict[Workload, Rows]:
        server, table = self._server, defaultdict[Workload, Rows](list)
        if metric in server.metrics:
            query = function.format(f"{server.selector(metric)}[{server.window}]")
            for source, pattern in (("pod", _POD), ("pod", _STRICT_POD), ("exported_pod", _STRICT_POD)):
                query = f'label_replace({query}, "perfward_workload", "$1", "{source}", "{pattern}")'
            by = server.by((*self._clusters, *_NAMESPACE, "container", "exported_container", label))
            for labels, values in server.values(f"{how} {by[:-1]}, perfward_workload) ({query})", context=True):
                table[self._place(labels, "perfward_workload")].append((labels, values))
        return table

    def _of_objects(self, metric: str, label: str, more: Iterable[str]) -> dict[Workload, Rows]:
        server, table = self._server, defaultdict[Workload, Rows](list)
        if metric in server.metrics:
            by = server.by((*self._clusters, *_NAMESPACE, label, *more))
            query = f"max {by} (last_over_time({server.selector(metric)}[{server.window}]))"
            for labels, values in server.values(query, context=True):
                table[self._place(labels, label)].append((labels, values))
        return table

    def _place(self, labels: Labels, label: str) -> Workload:
        return first_of(labels, self._clusters), first_of(labels, _NAMESPACE), labels.get(label, "")

    @staticmethod
    def _among(table: dict[Workload, Rows], workloads: list[Workload]) -> Rows:
        """A service may carry a cluster's name that kube-state-metrics does not."""
        return [row for key in workloads for row in table.get(key) or table.get(("", *key[1:])) or ()]

    def _scope(self, labels: Labels) -> tuple[str, str]:
        return first_of(labels, self._clusters), first_of(labels, self._environments)

    def _of(self, table: dict[object, Rows], instances: Instances) -> Rows:
        """Only while the instance is the service's, since addresses are used again, and in other clusters too."""
        found = []
        for own, scrapes in instances:
            scope = self._scope(own)
            keys = ((wider, key) for key in _keys(own) for wider in (scope, (scope[0], ""), ("", "")))
            rows = next(filter(None, map(table.get, keys)), [])
            found += [(labels, np.where(np.isnan(scrapes), np.nan, values)) for labels, values in rows]
        return found

    def _main(self, rows: Rows, preferred: list[str]) -> Rows:
        """Those of the service's own container."""

        def container(labels: Labels) -> str:
            return first_of(labels, ("exported_container", "container"))

        names = sorted({container(labels) for labels, _ in rows})
        own = [name for name in names if not re.fullmatch(self._context.sidecars, name)] or names
        chosen = min(own, key=lambda name: name not in preferred, default="")
        return [(labels, values) for labels, values in rows if container(labels) == chosen]

    @staticmethod
    def _uses(rows: Rows, labels: Iterable[str]) -> Uses:
        return uses_of((first_of(own, labels), values) for own, values in rows)

    @staticmethod
    def _tags(rows: Rows) -> Uses:
        def tag(image: str) -> str:
            name, _, digest = image.rpartition("/")[2].partition("@")
            return name.partition(":")[2] or digest.partition(":")[2][:12]

        return uses_of((tag(labels.get("image", "")), values) for labels, values in rows)


def uses_of(pairs: Iterable[tuple[str, Floats]]) -> Uses:
    uses: Uses = {}
    for text, values in pairs:
        if text and text.isprintable() and not np.isnan(values).all():
            uses[text[:MAX_TEXT]] = added(uses.get(text[:MAX_TEXT]), values)
    return uses


def _levels(values: Floats) -> Uses:
    seen = np.unique(values[np.isfinite(values)]).tolist()
    return {read_setting("", level): np.where(values == level, 1.0, np.nan) for level in seen}


def _merge(uses: Uses, more: Uses) -> None:
    uses.update({value: added(uses.get(value), use) for value, use in more.items()})


def _sum(rows: Iterable[Floats]) -> Floats:
    total = None
    for values in rows:
        total = added(total, values)
    assert total is not None
    return total


def _keys(labels: Labels) -> Iterator[object]:
    """Behind a collector that is scraped, the target and the pod are the collector's."""
    yield tuple(map(labels.get, TARGET[:5]))
    if "pod" in labels and "exported_job" not in labels:
        yield labels.get("namespace"), labels["pod"]


def _pod(labels: Labels) -> str:
    return labels.get("k8s_pod_name") or ("" if "exported_job" in labels else labels.get("pod", ""))


def workload_of(labels: Labels) -> str:
    return _workload(_pod(labels))


def _workload(pod: str) -> str:
    return match[1] if (match := re.fullmatch(_STRICT_POD, pod) or re.fullmatch(_POD, pod)) else pod
