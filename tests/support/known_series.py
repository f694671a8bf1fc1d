"""Series with known answers, and their collection from a Prometheus that holds them."""

import re
from collections import Counter
from contextlib import closing

import msgspec
import numpy as np
import yaml

from perfward.config.collect import Collect
from perfward.ingest.batch import Batch
from perfward.ingest.plan import load_plan
from perfward.ingest.prometheus.client import Client
from tests.support.processes import ROOT
from tests.support.prometheus import series

T0, WINDOW, WINDOWS = 1_767_571_200, 300, 40
TIMES = np.arange(T0 - 3600 + 7, T0 + WINDOWS * WINDOW, 15)
HISTOGRAM, GAUGE = "api_request_duration_seconds", "api_requests_in_flight"
MANUAL = (ROOT / "docs/prometheus.md").read_text()
EXAMPLES = re.findall(r"```yaml\n(collect:.*?)```", MANUAL, re.DOTALL)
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
            yield series(f"{HISTOGRAM}_{part}", labels | {"code": code}, TIMES[scraped], total[scraped])
    if gauge is not None:
        yield series(GAUGE, labels, TIMES[scraped], (gauge * ALWAYS)[scraped])
    if version:
        yield series("api_build_info", labels | {"version": version}, TIMES[scraped], scraped[scraped].astype(int))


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
    for number, last in enumerate((10, WINDOWS)):  # their `up` lacks the label `app`
        lines = instance("pods", app="shop", seen=during(-12, last), instance=f"pod-{number}")
        yield from (piece.replace(',app="shop"', "") if piece.startswith("up{") else piece for piece in lines)
    yield from instance("staged", env="prod")
    yield from instance("staged", rate=1, version="2", env="staging", instance="staged:2")
    for device, reads in (("sda", 200), ("sdb", 50), ("loop0", 1)):
        disk = {"job": "node", "instance": "host", "device": device}
        yield series("node_disk_io_now", disk, TIMES, 0 * TIMES)
        for name, rate in (
            ("reads_completed", reads),
            ("read_bytes", 4096 * reads),
            ("read_time_seconds", reads / 100),
        ):
            yield series(f"node_disk_{name}_total", disk, TIMES, rate * (TIMES - TIMES[0]))
        for name in ("writes_completed", "written_bytes", "write_time_seconds"):
            yield series(f"node_disk_{name}_total", disk, TIMES, 0 * TIMES)
    yield series("node_uname_info", {"job": "node", "instance": "host", "release": "6.1"}, TIMES, 1 * ALWAYS)


def documented_source(histogram, status="code", info="api_build_info"):
    """The manual's source for concurrency from a histogram, with these names."""
    text = EXAMPLES[1].replace("http_request_duration_seconds", histogram).replace("app_build_info", info)
    return yaml.safe_load(text.replace("code!~", f"{status}!~"))["collect"]["sources"][0]


def plan_for(url, source=None, **settings):
    sources = [source or documented_source(HISTOGRAM)]
    return load_plan(msgspec.convert({"url": url, "sources": sources, **settings}, Collect))


def collect(url, source=None, first=0, last=WINDOWS, **settings):
    """All of the range's batches as one."""
    plan, whole = plan_for(url, source, **settings), Batch(1000 * (T0 + first * WINDOW), 1000 * (T0 + last * WINDOW))
    with closing(Client(plan.settings)) as client:
        for batch in plan.collect(client, plan.sources[0], whole.since, whole.until, live=False):
            whole.windows += batch.windows
            whole.left_out += batch.left_out
            whole.problems |= batch.problems
    return whole


def codes(batch):
    return Counter(own.code for own in batch.left_out)


def reason(batch, code):
    return next(own.reason for own in batch.left_out if own.code == code)
