"""The layered model of disk throughput for concurrent readers (Shen, Zhong and Li 2005, equations 1 to 16).

Prefetching turns streams into requests, the scheduler merges and sorts those, and the device serves them.
Sizes are in KB of 1,024 bytes, and an MB is 1,024 KB.

>>> round(Seek(1.0546, 6.9555, 2.7539, 6.8867, 0.1171).mean(concurrency=256, span=0.5), 6)
1.326621
"""

from __future__ import annotations

import math
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import beta, betainc

Scheduler = Literal["elevator", "anticipatory", "none"]


class Seek(NamedTuple):
    """A seek over the share x of the disk takes a + b sqrt(x) ms up to x = e, and c + d x beyond."""

    a: float
    b: float
    c: float
    d: float
    e: float

    def mean(self, concurrency: float, span: float) -> float:
        """Equation 16, with its alternating sum as an incomplete beta function, which keeps its precision."""
        knee, n = min(self.e / span, 1.0), concurrency + 1
        short = math.sqrt(span) / 2 * float(beta(0.5, n) * betainc(0.5, n, knee))
        return self.a + self.b * short + self.d * span / n * math.pow(1 - knee, n)


class Device(NamedTuple):
    name: str
    transfer_mb_per_s: tuple[float, ...]  # at evenly spaced places, from the device's start to its end
    seek: Seek | None = None
    rpm: float | None = None
    access_ms: float = 0.0
    channels: int = 1

    def transfer_rate(self, span: float) -> float:
        """The mean over the first `span` of the device."""
        places = np.linspace(0, 1, len(self.transfer_mb_per_s))
        covered = np.r_[places[places < span], span]
        return float(np.trapezoid(np.interp(covered, places, self.transfer_mb_per_s), covered)) / span


class Workload(NamedTuple):
    concurrency: float
    streams: tuple[tuple[float, float], ...]  # a histogram: each length in KB, and its weight
    run_kb: float
    whole_file: bool = False
    think_ms_per_mb: float = 0.0
    span: float = 1.0
    prefetch_kb: float = 128.0  # zero when prefetching is off
    read_kb: float = 4.0  # what the application asks for at a time
    scheduler: Scheduler = "elevator"


class Prediction(NamedTuple):
    expected: float  # MB/s, as the application sees it
    request_kb: float
    useful: float  # the share of the fetched data that was asked for
    transfer_ms: float
    seek_ms: float
    wait_ms: float  # rotation and access
    idle_ms: float


def predict(device: Device, load: Workload) -> Prediction:
    depth = load.prefetch_kb or load.read_kb
    wanted = sum(size * weight for size, weight in load.streams)
    requests = sum(math.ceil(size / depth) * weight for size, weight in load.streams)
    fetched = wanted if load.whole_file or not load.prefetch_kb else requests * depth

    anticipates = load.scheduler == "anticipatory"
    size = max(fetched / requests, load.run_kb) if anticipates or load.concurrency <= 1 else fetched / requests
    idle = load.think_ms_per_mb * load.run_kb / 1024 if anticipates else 0.0

    rate = device.transfer_rate(load.span)
    transfer = size / 1024 / rate * 1000
    seek = device.seek.mean(1 if load.scheduler == "none" else load.concurrency, load.span) if device.seek else 0.0
    wait = device.access_ms + (30_000 / device.rpm if device.rpm else 0.0)
    # Channels overlap their waiting, but share the transfer rate. An idle scheduler holds back all of them.
    busy = max(transfer, (transfer + seek + wait) / min(load.concurrency, device.channels)) + idle
    # The paper assumes that the device is kept busy. Readers that think cannot take more than they have time for.
    asked = 1000 * load.concurrency / load.think_ms_per_mb if load.think_ms_per_mb else math.inf
    return Prediction(
        min(rate * transfer / busy * wanted / fetched, asked), size, wanted / fetched, transfer, seek, wait, idle
    )
