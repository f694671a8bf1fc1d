"""Time the notifications of outages in real time, through Prometheus and Alertmanager, beside a burn-rate rule's.

Requests are simulated. Three incidents in one fleet would be an event that notifies once for all, so each two
outages have an installation of their own, with healthy services beside them.
"""

from __future__ import annotations

import argparse
import math
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from benchmarks.outages.installation import BURN_RATES, Installation
from benchmarks.outages.services import WINDOW, Service

OUTAGE, VANISHED = 180, 300  # the limits, in seconds
SETTLING, WATCHED = 30, 420  # seconds before the first fault can begin, and after the last can


def fleets() -> list[list[Service]]:
    """The first stays healthy. The points also differ within the 15 seconds between two evaluations of the rules."""
    outages = [
        *(Service(f"fails-{point}", "fails", point, limit=OUTAGE) for point in (3, 127, 241, 285)),
        Service("fails-new-series", "fails", 69, errors=0, limit=OUTAGE),
        Service("fails-on-counter", "fails", 192, counter=True, limit=OUTAGE),
        Service("fails-four-minutes", "fails", 170, lasts=240, limit=OUTAGE),
        *(Service(f"hangs-{point}", "hangs", point, limit=OUTAGE) for point in (30, 100, 215)),
        *(Service(f"vanishes-{point}", "vanishes", point, limit=VANISHED) for point in (20, 145, 255)),
        *(Service(f"goes-down-{point}", "goes down", point, limit=VANISHED) for point in (50, 175, 285)),
    ]
    half = len(outages) // 2
    groups = [[Service(f"calm-{number}") for number in range(6)], *(outages[at::half] for at in range(half))]
    for group, point in zip(groups[1:], (100, 290), strict=False):
        group.append(Service(f"blip-{point}", "fails", point, lasts=20))
    return [[*group, Service("healthy"), Service("healthy-on-counter", counter=True)] for group in groups]


def watch(installations: list[Installation]) -> float:
    """Start the faults, and wait. Gives the queries a minute of the healthy installation, over two whole windows."""
    began, before, rate = time.time(), installations[0].queries(), None
    for installation in installations:
        for service in installation.services:
            service.schedule(began + SETTLING)
    while (elapsed := time.time() - began) < SETTLING + WINDOW + WATCHED:
        for installation in installations:
            installation.lose_pods()
        if rate is None and elapsed >= 2 * WINDOW:
            rate = 60 * (installations[0].queries() - before) / elapsed
        time.sleep(0.25)
    return rate


def report(installation: Installation) -> list[str]:
    """Print a row for each fault. Gives what went wrong, which includes any notification that no outage explains."""
    firing, wrong = [alert for alert in installation.received if alert["status"] == "firing"], []
    for service in installation.services:
        own = [alert for alert in firing if alert["labels"].get("service", "").removeprefix("shop/") == service.name]
        if service.limit:
            firing = [alert for alert in firing if alert not in own or alert["time"] < service.onset]
        pages = [(a["labels"]["alertname"], a["time"]) for a in own if a["labels"]["severity"] == "critical"]
        ours, theirs, at_once = (
            min((at - service.onset for alert, at in pages if alert == name and at >= service.onset), default=math.inf)
            for name in ("PerfwardAnomaly", *BURN_RATES)
        )
        if service.limit and ours > min(service.limit, theirs):
            wrong.append(f"{service.name} paged after {'its limit' if ours > service.limit else 'the burn rate'}")
        if service.fault:
            cells = ("none" if math.isinf(delay) else f"{delay:.0f}" for delay in (ours, theirs, at_once))
            print(service.name, service.point, service.limit or "must not", *cells, sep=" | ")
    return wrong + [f"notified: {a['labels']}" for a in firing if a["labels"]["alertname"] not in BURN_RATES]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a new folder, in which to leave the logs and the state")
    options = parser.parse_args()
    if options.keep and options.keep.exists():
        parser.error(f"{options.keep} exists")
    with ExitStack() as stack:
        folder = (options.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))).resolve()
        random = np.random.default_rng(options.seed)
        installations = [Installation(folder / str(n), own, random, stack) for n, own in enumerate(fleets())]
        for installation in installations:
            installation.wait_until_caught_up()
        print(f"Requests are simulated. Watching for {SETTLING + WINDOW + WATCHED} seconds.", flush=True)
        rate = watch(installations)
    print("Seconds from the start of a fault to its notification:")
    print("service | second of the window | limit | perfward | burn rate | burn rate with no `for`")
    wrong = [problem for installation in installations for problem in report(installation)]
    healthy = sum(not service.fault for installation in installations for service in installation.services)
    print(f"{healthy} healthy services ran beside these.")
    print(f"The collector made {rate:.1f} queries a minute for {len(installations[0].services)} healthy services.")
    if wrong:
        raise SystemExit("\n".join(wrong))


if __name__ == "__main__":
    main()
