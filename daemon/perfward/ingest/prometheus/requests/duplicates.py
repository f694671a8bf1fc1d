"""A pod behind several Services is scraped once for each. Its requests count once, under one name."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from itertools import permutations
from typing import NamedTuple

from perfward.ingest.prometheus.reader import Labels, RangeReader
from perfward.ingest.prometheus.requests.naming import Service
from perfward.ingest.prometheus.requests.pods import workload_of


class Duplicates(NamedTuple):
    tiers: Sequence[str] = ("",)  # matchers. A target's series count in the first tier that has any.
    aliases: dict[Service, Service] = {}  # noqa: RUF012


def find_duplicates(
    reader: RangeReader, instances: list[Labels], target: Sequence[str], service_of: Callable[[Labels], Service]
) -> Duplicates:
    """`target` names the labels that tell one address of one pod."""

    @cache
    def scraped_services() -> set[tuple[str | None, str | None]]:
        """An application, or a proxy, may have a `service` label of its own. A target's is on `up` too."""
        query = (
            "up" in reader.metrics and f"group {reader.by(('job', 'service'))} (last_over_time(up[{reader.window}]))"
        )
        return {(own.get("job"), own.get("service")) for own, _ in (reader.values(query, True) if query else ())}

    tiers, aliases = [""], dict[Service, Service]()
    for label, within in (("job", ()), ("service", ("job",))):
        targets: dict[tuple[str | None, ...], dict[str, set[Service]]] = defaultdict(lambda: defaultdict(set))
        workloads: dict[object, set[str]] = defaultdict(set)  # by the label's value, and by service
        for labels in instances:
            if {"pod", "instance", "job", label} <= labels.keys():
                targets[tuple(map(labels.get, (*target, *within)))][labels[label]].add(service := service_of(labels))
                workloads[labels[label]].add(workload_of(labels))
                workloads[service].add(workload_of(labels))
        shared = [
            scrapes
            for key, scrapes in targets.items()
            if len(scrapes) > 1 and (not within or all((key[-1], value) in scraped_services() for value in scrapes))
        ]
        if shared:
            tiers = [
                ", ".join(filter(None, (one, other)))
                for one in tiers
                for other in _tiers(reader, label, shared, workloads)
            ]
            aliases |= _aliases(shared, workloads)
    for other, service in aliases.items():
        while service in aliases:
            aliases[other] = service = aliases[service]
        reader.note("scraped twice", "", f"{other.name} (counted as {service.name})")
    return Duplicates(tiers, aliases)


def _preference(name: str, workloads: set[str]) -> tuple[int, bool, int, str]:
    """A workload's own Service comes before one that spans several, and before one such as NAME-headless."""
    return len(workloads), name not in workloads, len(name), name


def _tiers(
    reader: RangeReader, label: str, shared: list[dict[str, set[Service]]], workloads: dict[object, set[str]]
) -> list[str]:
    """No two values that share a target are in one tier."""
    rivals, tier = defaultdict[str, set[str]](set), dict[str, int]()
    for scrapes in shared:
        for value in scrapes:
            rivals[value].update(scrapes)
    for value in sorted(rivals, key=lambda value: _preference(value, workloads[value])):
        tier[value] = 1 + max(tier.get(rival, -1) for rival in rivals[value])
    later = [[value for value in tier if tier[value] == number] for number in range(1, 1 + max(tier.values()))]
    return [
        reader.among(label, (value for value in tier if tier[value]), "!~"),
        *(reader.among(label, own) for own in later),
    ]


def _aliases(shared: list[dict[str, set[Service]]], workloads: dict[object, set[str]]) -> dict[Service, Service]:
    """Names that come from the Services, for the same workloads."""

    def preference(service: Service) -> tuple[object, ...]:
        return *_preference(service.short, workloads[service]), service.name

    found: dict[Service, Service] = {}
    for scrapes in shared:
        if all(len(services) == 1 for services in scrapes.values()):
            for other, service in permutations(set().union(*scrapes.values()), 2):
                if workloads[other] == workloads[service] and preference(service) < preference(found.get(other, other)):
                    found[other] = service
    return found
