"""Series with known answers, and their collection from a Prometheus that holds them."""

from contextlib import closing

import msgspec
import numpy as np

from perfward.config.collect import Collect
from perfward.ingest.client import Client
from perfward.ingest.plan import load_plan
from perfward.ingest.windows import fetch
from tests.support.prometheus import series

T0, WINDOW, WINDOWS = 1_767_571_200, 300, 40
TIMES = np.arange(T0 - 3600 + 7, T0 + WINDOWS * WINDOW, 15)
NAMES = {"histogram": "api_request_duration_seconds", "in_flight": "api_requests_in_flight", "info": ".*_build_info"}
ALWAYS = np.ones(len(TIMES), bool)


def during(first, last):
    """In windows."""
    return (T0 + first * WINDOW < TIMES) & (T0 + last * WINDOW > TIMES)


def instance(job, rate=100, errors=0, latency=0.05, gauge=5, seen=ALWAYS, up=ALWAYS, restart=None, version="1", **more):
    """`seen` is where it is a target, and `up` where its scrapes work."""
    labels, scraped = {"job": job, "instance": f"{job}:1", **more}, seen & up
    yield series("up", labels, TIMES[seen], up[seen].astype(int))
    for code, count, each in (("200", rate, latency), ("503", errors, 0.001)):
        for part, amounts in (("count", count), ("sum", count * each)):
            total = 1e4 * np.max(amounts) + np.cumsum(15.0 * amounts * ALWAYS)
            if restart is not None:
                total = np.where(after := during(restart, WINDOWS), total - total[~after][-1], total)
            yield series(f"{NAMES['histogram']}_{part}", labels | {"code": code}, TIMES[scraped], total[scraped])
    if gauge is not None:
        yield series(NAMES["in_flight"], labels, TIMES[scraped], (gauge * ALWAYS)[scraped])
    if version:
        name = "second_build_info" if job == "steady" else "api_build_info"
        yield series(name, labels | {"version": version}, TIMES[scraped], scraped[scraped].astype(int))


def history():
    fault = during(10, 14)
    yield from instance("steady", version="1.10")
    yield from instance("restarted", restart=10.5, version=None)
    yield from instance("slow", latency=np.where(fault, 0.0625, 0.05))
    yield from instance("failing", rate=np.where(fault, 60, 100), errors=np.where(fault, 40, 0))
    yield from instance("dead", rate=np.where(fault, 0, 100), errors=np.where(fault, 100, 0))
    yield from instance("hung", rate=np.where(fault, 0, 100), gauge=np.where(fault, 201, 5))
    yield from instance("silent", rate=np.where(fault, 0, 100), gauge=None)
    yield from instance("unscraped", up=~during(10.8, 14.8))
    for job, second in (("half-seen", {"up": ~fault}), ("scaled-down", {"seen": during(-12, 10)})):
        yield from instance(job)
        yield from instance(job, instance=f"{job}:2", **second)
    yield from instance("deployed", seen=during(-12, 12.5))
    yield from instance("deployed", seen=during(10.5, WINDOWS), version="2", instance="deployed:2")
    for replica in "ab":
        yield from instance("replicated", prometheus_replica=replica)
    yield from instance('odd "name" $window')
    for number in range(2):  # every two minutes, and with no `up`
        kept = TIMES[::8][: None if number else 58]
        yield series("rare_total", {"job": "rare", "instance": str(number)}, kept, 50 * (kept - TIMES[0]))
    yield series("api_threads", {"job": "steady"}, TIMES, np.where(during(20.5, WINDOWS), 16, 32))
    yield series("active_requests", {"job": "steady"}, TIMES, 900 * ALWAYS)  # idle connections
    for part in ("count", "sum"):
        yield series(f"api_requests_active_seconds_{part}", {"job": "other"}, TIMES, 0 * TIMES)
        yield series(f"rpc_latency_milliseconds_{part}", {"job": "all", "app": "a", "grpc_code": "OK"}, TIMES, TIMES)
        yield series(
            f"rpc_latency_milliseconds_{part}", {"job": "all", "app": "b", "grpc_code": "Internal"}, TIMES, TIMES
        )


def plan_for(url, source=None, **settings):
    sources = [source or {"preset": "histogram", "names": NAMES}]
    return load_plan(msgspec.convert({"url": url, "sources": sources, **settings}, Collect))


def collect(url, source=None, first=0, last=WINDOWS, **settings):
    plan = plan_for(url, source, **settings)
    with closing(Client(plan.settings)) as client:
        return fetch(client, plan.recipes[0], 1000 * (T0 + first * WINDOW), 1000 * (T0 + last * WINDOW))
