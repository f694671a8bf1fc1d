"""The gate, on the `composed` services: at random times, one state meets each kind of release for an hour.

Every release has a cold first window, and moves latency by a few per cent. A canary takes a tenth of the requests.
It shares the service's recorded noise, and has more of its own, as another host would. One that warms up
is three times slower at first, and evenly less so for half an hour.
"""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from benchmarks.requests.recordings import Sources
from benchmarks.requests.service import Rng, Service, windows
from benchmarks.requests.suites import latencies, suite
from perfward.fleet.catalog import Catalog
from perfward.fleet.fleet import Fleet

HOUR, TIMES, CANARY, NEW = 12, 12, 0.1, "new"
KINDS = {"healthy": (1.0, 0.0), "1.5 times slower": (1.5, 0.0), "fails 5%": (1.0, 0.05)}
LATER_KINDS = {"warms up": (np.maximum(np.linspace(3, 3 - (HOUR - 1) / 3, HOUR), 1)[:, None], 0.0)}  # drawn apart
BUSY = 3000  # requests a window, which is ten a second
NOW = 2**42


class Outcome(NamedTuple):
    result: str
    windows: int
    busy: bool


def quiet_times(rng: Rng, service: Service) -> list[int]:
    """After the learning week, and with no fault, other release or gap in the hour or the two before it."""
    taken = service.excused | ~service.present | np.r_[False, np.diff(service.release) != 0]
    for fault in service.faults:
        taken[fault.first : fault.first + fault.length] = True
    free = [t for t in range(service.scored, len(taken) - HOUR) if not taken[t - 2 * HOUR : t + HOUR].any()]
    return sorted(rng.choice(free, TIMES, replace=False).tolist())


def rollout(rng: Rng, sources: Sources, service: Service, first: int, kind: str, canary: bool) -> Iterator[dict]:
    span, model, (slower, failing) = slice(first, first + HOUR), service.model, (KINDS | LATER_KINDS)[kind]
    cold = np.eye(HOUR, 1)
    count = rng.binomial(service.count[span], CANARY if canary else 1.0)
    factor = slower * np.exp(rng.normal(0, 0.03)) * rng.uniform(1.2, 2) ** cold
    if canary:
        factor *= np.exp(0.5 * model.loudness * np.roll(sources.noise, rng.integers(9999))[:HOUR, None])

    def drawn(count: np.ndarray, factor: np.ndarray | float, failing: np.ndarray | float) -> list[dict]:
        total, buckets = latencies(rng, count, model.median[span] * factor, model.shape, np.zeros((HOUR, 1)))
        errors = rng.binomial(count, np.minimum(model.odds[span] + failing, 1))
        return [w["routes"] for w in windows(Service("", service.start[span], count, errors, total, 0, buckets))]

    old = f"v{service.release[first]}"
    sides = drawn(count, factor, failing + 0.01 * cold), drawn(service.count[span] - count, 1.0, 0.0)
    for i, (own, other) in enumerate(zip(*sides, strict=True)):
        window = {"service": service.name, "start": int(service.start[first + i]), "transitional": i == 0}
        if canary:
            yield window | {"config": {"release": old}, "routes": _sum(own, other), "releases": {old: other, NEW: own}}
        else:
            yield window | {"config": {"release": NEW}, "routes": own}


def _sum(one: dict, other: dict) -> dict:
    both = {key: one[key] for key in one.keys() & other.keys()}
    return one | other | {k: _sum(x, other[k]) if isinstance(x, dict) else x + other[k] for k, x in both.items()}


def states(service: Service, times: list[int]) -> Iterator[dict[str, bytes]]:
    """What a daemon has stored of the service just before each of these windows."""
    fleet, stored, sent = Fleet(Catalog()), {}, list(windows(service))
    for time in times:
        due = sum(window["start"] < service.start[time] for window in sent)
        fleet.handle_all([json.dumps(window).encode() for window in sent[:due]], NOW)
        stored |= {part: value for _, part, value in fleet.changes()}
        del sent[:due]
        yield {part: value for part, value in stored.items() if value is not None}


def ask(name: str, stored: dict[str, bytes], hour: list[dict]) -> Outcome:
    """As a pipeline does: the first answer that is not `pending` stands."""
    fleet = Fleet(Catalog(), keep="nothing")
    fleet.restore(name, stored)
    busy = min(sum(route["count"] for route in window["routes"].values()) for window in hour) >= BUSY
    for i, window in enumerate(hour, 1):
        if (result := (fleet.handle(json.dumps(window).encode(), NOW).releases or {}).get(NEW)) in ("pass", "fail"):
            return Outcome(result, i, busy)
    return Outcome("pending", HOUR, busy)


def report(outcomes: dict[tuple[bool, str], list[Outcome]]) -> None:
    for (canary, kind), own in outcomes.items():
        shares = {result: np.mean([o.result == result for o in own]) for result in ("fail", "pass", "pending")}
        passed = np.mean([o.result == "pass" for o in own if o.busy])
        minutes = 5 * np.median([o.windows for o in own if o.result != "pending"])
        print(
            f"{'canary' if canary else 'full release'} | {kind} | {len(own)} releases |",
            ", ".join(f"{result} {share:.1%}" for result, share in shares.items()),
            f"| of busy services, pass {passed:.1%} | median {minutes:.0f} min",
        )


def run(sources: Sources, seeds: Sequence[int]) -> None:
    outcomes = defaultdict(list)
    for seed in seeds:
        rng, later = np.random.default_rng([seed, 1]), np.random.default_rng([seed, 2])
        for service in suite("composed", sources, seed):
            times = quiet_times(rng, service)
            for time, stored in zip(times, states(service, times), strict=True):
                for canary, kind in ((canary, kind) for canary in (False, True) for kind in KINDS | LATER_KINDS):
                    hour = list(rollout(rng if kind in KINDS else later, sources, service, time, kind, canary))
                    outcomes[canary, kind].append(ask(service.name, stored, hour))
    report(outcomes)
