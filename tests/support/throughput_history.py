"""What a Prometheus would have scraped from a simulated fleet, with restarts, deploys and failed scrapes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter

from benchmarks.onboarding.score import Fault
from tests.support.prometheus import series

SCRAPE = 60  # seconds
DAY = 1440  # scrapes
NOISE, MEMORY = 0.02, 0.96  # of latency and of load; from one scrape to the next
HISTOGRAM = "shop_http_server_duration_seconds"

Floats = NDArray[np.float64]


def name(number: int) -> str:
    return f"service-{number:02}"


def fleet(seed: int, end: int, days: int, services: int, faults: Sequence[Fault]) -> Iterator[str]:
    """As lines of OpenMetrics. A slowdown adds 25% to latency, in a hang nothing ends, and errors are 30%, in 1 ms."""
    times = np.arange(end - days * DAY * SCRAPE, end, SCRAPE)
    outage = int(np.random.default_rng(seed).integers(len(times)))  # of Prometheus itself
    for number in range(services):
        own = [fault for fault in faults if fault.service == name(number)]
        yield from _service(np.random.default_rng([seed, number]), number, times, own, outage)


def _service(
    random: np.random.Generator, number: int, times: NDArray[np.int64], faults: list[Fault], outage: int
) -> Iterator[str]:
    n, days = len(times), len(times) / DAY
    peak, base = 3 * 1000 ** random.random(), 0.005 * 80 ** random.random()  # requests a second, and seconds
    night, crowding = random.uniform(0.15, 0.5), random.uniform(0, 0.3)
    day = (np.arange(n) / DAY + random.random() / 4) % 7
    load = (night + (1 - night) * np.sin(np.pi * day) ** 2) * (1 - 0.2 * np.clip(1.5 - abs(day - 5.5), 0, 1))
    load *= np.exp(_noise(random, n))
    latency = base * np.exp(_noise(random, n)) / (1 - crowding * load)
    deploys = np.sort(random.integers(n, size=random.poisson(days / 2.5)))
    speeds = np.exp(np.cumsum(np.r_[0, random.normal(0, 0.02, len(deploys))]))  # of each release
    during = {kind: np.zeros(n, bool) for kind in ("slowdown", "hang", "errors")}
    for fault in faults:
        during[fault.kind] |= (times > fault.start) & (times <= fault.end)
    instances = 2 if number % 4 == 3 else 1
    for instance in range(instances):
        rollout = deploys + 7 * instance  # one instance after the other
        release = np.searchsorted(rollout, np.arange(n), side="right")
        mean = latency * speeds[release] * np.where(during["slowdown"], 1.25, 1)
        arrivals = random.poisson(peak * load * SCRAPE / instances)
        ended = np.where(during["hang"], 0, arrivals)
        failed = random.binomial(ended, np.where(during["errors"], 0.3, 0.002))
        spent = random.gamma(ended - failed, mean)
        # A process starts anew at each deploy, after a hang, and now and then.
        starts = np.zeros(n, bool)
        starts[np.r_[rollout[rollout < n], random.integers(n, size=random.poisson(days / 4))]] = True
        starts[1:] |= during["hang"][:-1] & ~during["hang"][1:]
        scraped = ~starts
        for first in random.integers(n, size=random.poisson(days / 3)):
            scraped[first : first + random.integers(2, 40)] = False
        watching = (np.arange(n) < outage) | (np.arange(n) >= outage + 47)
        scraped &= watching
        target = {"job": name(number), "instance": f"10.0.{number}.{instance}:8080"}
        when = times[scraped].tolist()
        yield series("up", target, times[watching].tolist(), scraped[watching].astype(int).tolist())
        for code, count, total in (("200", ended - failed, spent), ("500", failed, failed / 1000)):
            for part, values in (("count", count), ("sum", total)):
                counter = _counter(values, starts)[scraped].round(4).tolist()
                yield series(f"{HISTOGRAM}_{part}", target | {"status": code}, when, counter)
        for version in np.unique(release[scraped]):
            live = times[scraped & (release == version)].tolist()
            yield series("shop_build_info", target | {"version": f"{number}.{version}.0"}, live, [1] * len(live))


def _noise(random: np.random.Generator, n: int) -> Floats:
    return np.asarray(lfilter([1], [1, -MEMORY], random.normal(0, NOISE * np.sqrt(1 - MEMORY**2), n)))


def _counter(values: Floats, starts: NDArray[np.bool_]) -> Floats:
    total = np.cumsum(values)
    return total - np.maximum.accumulate(np.where(starts, total, 0))
