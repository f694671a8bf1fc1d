"""The metric catalogue, and its values at the time of a scrape."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, get_args

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from perfward import __version__
from perfward.detection.verdict import Verdict
from perfward.detection.window import Action
from perfward.fleet.collecting import Collecting
from perfward.fleet.fleet import Service
from perfward.fleet.silence import is_silent
from perfward.fleet.watch import Watch

Samples = Iterable[tuple[tuple[str, ...], float]]

WINDOW_STATUSES = ("normal", "anomalous", "unknown", "rejected", "duplicate", "late")


class PerService(NamedTuple):
    name: str
    help: str
    value: Callable[[Service, Verdict], float | None]


class PerDaemon(NamedTuple):
    name: str
    help: str
    labels: tuple[str, ...]
    samples: Callable[[Watch], Samples]


def _single(name: str, text: str, value: Callable[[Watch], float]) -> PerDaemon:
    return PerDaemon(name, text, (), lambda watch: [((), value(watch))])


def _total(key: str, text: str) -> PerDaemon:
    return _single(f"perfward_{key}_total", text, lambda watch: watch.totals[key])


def _per_source(name: str, text: str, value: Callable[[Collecting], float | None]) -> PerDaemon:
    def samples(watch: Watch) -> Samples:
        return [((source,), found) for source, c in watch.collecting.items() if (found := value(c)) is not None]

    return PerDaemon(name, text, ("source",), samples)


def _overdue(health: Collecting) -> float | None:
    return None if health.due is None else max(time.time() - health.due / 1000, 0.0)


COLLECTOR = (
    _per_source("perfward_collect_up", "0 if the last attempt to collect windows failed.", lambda c: c.up),
    _per_source("perfward_collect_lag_seconds", "How long the next window has been due.", _overdue),
    _per_source("perfward_collect_services", "Services in the newest collected window.", lambda c: c.services),
    _per_source("perfward_collect_failures_total", "Failed attempts to collect windows.", lambda c: c.failures),
    PerDaemon(
        "perfward_collect_windows_total",
        "Windows that were sent, or the reason why they were left out.",
        ("source", "outcome"),
        lambda w: [((n, o), count) for n, c in w.collecting.items() for o, count in list(c.windows.items())],
    ),
)

PER_SERVICE = (
    PerService("perfward_p_value", "The last window's p-value bound. Absent if unknown.", lambda _, v: v.p_value),
    PerService("perfward_throughput", "The last window's completed work per second.", lambda _, v: v.throughput),
    PerService("perfward_expected_throughput", "The throughput expected of the last window.", lambda _, v: v.expected),
    PerService("perfward_lower_throughput", "The throughput below which it is anomalous.", lambda _, v: v.lower),
    PerService("perfward_anomaly_firing", "1 while the service's alert fires.", lambda s, _: s.firing),
    PerService(
        "perfward_last_window_timestamp_seconds", "The last window's start.", lambda s, _: s.history.latest.start / 1000
    ),
    PerService("perfward_window_seconds", "The last window's length.", lambda s, _: s.history.latest.seconds),
    PerService(
        "perfward_small_p_ratio",
        "The recent share of windows outside incidents with p <= 0.05. It should stay below 0.05.",
        lambda s, _: s.history.latest.small_p,
    ),
    PerService(
        "perfward_fallback_ratio",
        "The recent share of windows judged by a pooled or assumed profile.",
        lambda s, _: s.history.latest.fallback,
    ),
)

PER_DAEMON = (
    PerDaemon(
        "perfward_unjudged",
        "1 for a service whose last window is unknown, with the reason's code.",
        ("service", "reason"),
        lambda w: [
            ((s.name, v.reason_code), 1) for s in w.services() if (v := s.history.latest.verdict) and v.p_value is None
        ],
    ),
    PerDaemon(
        "perfward_silent",
        "1 for a busy service that has suddenly had neither demand nor throughput for two windows or more.",
        ("service",),
        lambda w: [((s.name,), 1) for s in w.services() if is_silent(s.history)],
    ),
    PerDaemon(
        "perfward_windows_total",
        "Messages by outcome.",
        ("status",),
        lambda w: [((status,), w.windows[status]) for status in WINDOW_STATUSES],
    ),
    PerDaemon(
        "perfward_rejected_total",
        "Rejected messages by the reason's code.",
        ("reason",),
        lambda w: [((code,), count) for code, count in list(w.rejected.items())],
    ),
    PerDaemon(
        "perfward_corrections_total",
        "Corrections applied.",
        ("kind",),
        lambda w: [((kind,), w.corrections[kind]) for kind in get_args(Action)],
    ),
    PerDaemon(
        "perfward_lag_messages",
        "Offsets between the end of an owned input partition and what has been judged.",
        ("partition",),
        lambda w: [((str(partition),), lag) for partition, lag in list(w.lag.items())],
    ),
    PerDaemon(
        "perfward_bundle_built_timestamp_seconds",
        "When each loaded bundle was built.",
        ("bundle_id", "space", "origin"),
        lambda w: {(e.model.id, e.model.space.name, e.model.bundle.origin): e.built for e in w.catalog.entries}.items(),
    ),
    PerDaemon("perfward_build_info", "Always 1.", ("version",), lambda _: [((__version__,), 1)]),
    _single("perfward_ready", "1 when the daemon is judging its input.", lambda w: w.waiting_for is None),
    _single("perfward_config_last_reload_successful", "0 after a failed reload.", lambda w: w.reload_ok),
    _single("perfward_services", "Services watched by this daemon.", lambda w: w.count()),
    _single("perfward_max_services", "The cap on them.", lambda w: w.catalog.max_services),
    _single(
        "perfward_state_bytes", "The approximate size of their state.", lambda w: sum(s.size() for s in w.services())
    ),
    _total("state_written_bytes", "State written."),
    _total("scoring_seconds", "Time spent reading and judging messages."),
    _total("commit_seconds", "Time spent storing batches."),
    _total("commit_failures", "Batches that could not be stored."),
    _total("forwarded", "Messages passed on to the partition that owns their service."),
    _total("expired", "Services forgotten after a long silence."),
    *COLLECTOR,
)


class _WatchCollector(Collector):
    def __init__(self, watch: Watch, metrics: tuple[PerDaemon, ...] = PER_DAEMON) -> None:
        self._watch, self._metrics = watch, metrics

    def collect(self) -> Iterator[Metric]:
        for name, text, labels, samples in self._metrics:
            family = (CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily)(name, text, labels=labels)
            for values, sample in samples(self._watch):
                family.add_metric(values, sample)
            yield family


def _per_service(watch: Watch) -> bytes:
    """Written here because prometheus-client takes ten times as long, which is seconds for a large fleet.

    A service's name is printable, so backslashes and quotes are all that need escaping.
    """
    judged = [
        (service, verdict, service.name.replace("\\", "\\\\").replace('"', '\\"'))
        for service in watch.services()
        if (verdict := service.history.latest.verdict)
    ]
    lines = []
    for name, text, read in PER_SERVICE:
        lines.append(f"# HELP {name} {text}\n# TYPE {name} gauge\n")
        for service, verdict, label in judged:
            if (value := read(service, verdict)) is not None:
                lines.append(f'{name}{{service="{label}"}} {float(value)}\n')
    return "".join(lines).encode()


def collector_registry(watch: Watch) -> CollectorRegistry:
    """For a collector that runs apart from the daemon."""
    registry = CollectorRegistry(auto_describe=False)
    registry.register(_WatchCollector(watch, COLLECTOR))
    return registry


def exposition(watch: Watch) -> Callable[[], bytes]:
    registry = CollectorRegistry(auto_describe=False)
    registry.register(_WatchCollector(watch))
    ProcessCollector(registry=registry)
    return lambda: _per_service(watch) + generate_latest(registry)
