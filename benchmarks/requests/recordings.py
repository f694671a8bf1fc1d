"""Public recordings of services, of traffic and of request mixes. docs/data.md credits them."""

from __future__ import annotations

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.requests.service import DAY, WEEK, Service


@dataclass
class Sources:
    recordings: list[Service]
    mixes: list[np.ndarray]  # requests by window and client
    loads: list[np.ndarray]
    noise: np.ndarray  # of log latency


def table(path: Path) -> list[dict[str, str]]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def runs(mask: np.ndarray, length: int) -> np.ndarray:
    """The windows that lie in a run of at least this length."""
    return np.convolve(sliding_window_view(mask, length).all(1), np.ones(length)) > 0


def around(mask: np.ndarray) -> np.ndarray:
    """From three windows before to six after."""
    return np.convolve(mask, np.ones(10))[3:-6] > 0


def against_the_hour(values: np.ndarray, start: np.ndarray) -> np.ndarray:
    logs, hours = np.log(np.maximum(values, 1e-9)), start // 3600 % 24
    return logs - np.array([np.median(logs[hours == h]) if (hours == h).any() else 0 for h in range(24)])[hours]


def recordings(rows: list[dict[str, str]], scored: int) -> list[Service]:
    """Rows have service, start, count, errors, sum and perhaps route. Trouble is model-labelled, by the rule below."""
    services = []
    for name in dict.fromkeys(row["service"] for row in rows):
        own = [row for row in rows if row["service"] == name]
        start, at = np.unique([int(row["start"]) for row in own], return_inverse=True)
        routes, route = np.unique([row.get("route", "") for row in own], return_inverse=True)
        count, errors, total = (np.zeros((len(start), len(routes))) for _ in range(3))
        for array, key in ((count, "count"), (errors, "errors"), (total, "sum")):
            np.add.at(array, (at, route), [float(row[key]) for row in own])
        n, failed = count.sum(1), errors.sum(1)
        slow = against_the_hour(total.sum(1) / np.maximum(n, 1), start)
        trouble = runs(slow > np.log(2.5), 3) | runs(slow > np.log(2), 6) | ((failed >= 20) & (failed >= 0.01 * n))
        trouble |= runs(against_the_hour(n, start) < np.log(0.5), 2) & (np.median(n) > 500)
        trouble |= np.convolve(np.median(sliding_window_view(slow, 24), 1) > np.log(1.5), np.ones(24)) > 0
        excused = around(trouble)
        services.append(Service(name, start, count.astype(int), errors.astype(int), total, scored, excused=excused))
    return services


def latency_noise(service: Service) -> np.ndarray:
    return against_the_hour(service.total.sum(1) / service.count.sum(1), service.start)[~service.excused]


def read_sources(data: Path) -> Sources:
    apm = recordings(table(data / "apm-collector.csv"), WEEK)
    clients = table(data / "llm-client-mix.csv")
    mixes = [
        np.array([[float(row[f"c{i}"]) for i in range(8)] for row in clients if row["model"] == model]).repeat(2, 0)
        for model in ("m-small", "m-large")
    ]
    world_cup = np.array([float(row["requests"]) for row in table(data / "worldcup98-load.csv")])
    loads = [apm[0].count.sum(1).astype(float), world_cup]
    return Sources(apm + recordings(table(data / "petshop-healthy.csv"), DAY), mixes, loads, latency_noise(apm[0]))
