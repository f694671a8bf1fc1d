"""The live collector: from a scrape to an alert, and through the failure of everything around it."""

import json
import signal
import sys
import time
from contextlib import contextmanager
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise
from threading import Thread

import numpy as np
import pytest

from benchmarks.onboarding.cluster import Cluster
from perfward.model.space import Condition, Continuous, Run, Space
from perfward.profiles.build import build_bundle
from perfward.profiles.bundle_file import write_bundle
from tests.support.kafka import Deployment, by_service
from tests.support.known_series import documented_source
from tests.support.processes import HTTP, ROOT, Process, eventually, free_port
from tests.support.prometheus import Prometheus, scraping, series

SERVICES = [f"s{number}" for number in range(8)]
SOURCE = documented_source("http_request_duration_seconds") | {"config": {}}
SPEEDY = {"window": "1s", "delay": "0.5s", "sources": [SOURCE]}


@pytest.fixture(scope="module")
def concurrency_bundle(tmp_path_factory):
    space = Space("histogram", "requests", (Continuous("concurrency", "workload", 2.0, True, True),))
    noise = np.random.default_rng(1).normal(1, 0.01, 200)
    runs = [Run(Condition((), (2.0 ** (i % 10),)), 100 * 2 ** (i % 10) * noise[i]) for i in range(200)]
    write_bundle(path := tmp_path_factory.mktemp("bundle") / "b", build_bundle(space, runs), 0)
    return path


@contextmanager
def exporter():
    """A service that completes 2,000 requests a second while `state` lets it, each in 10 ms."""
    state, totals = {"failing": 0.0, "hung": False}, {"200": 0.0, "500": 0.0, "time": time.monotonic()}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            passed, totals["time"] = time.monotonic() - totals["time"], time.monotonic()
            ended = 0 if state["hung"] else 2000 * passed
            totals["200"] += ended * (1 - state["failing"])
            totals["500"] += ended * state["failing"]
            self.send_response(200)
            self.end_headers()
            for code, each in (("200", 0.01), ("500", 0.0001)):
                for part, value in (("count", totals[code]), ("sum", totals[code] * each)):
                    self.wfile.write(f'http_request_duration_seconds_{part}{{code="{code}"}} {value}\n'.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}", state
        server.shutdown()


def steady(service, times):
    """The exporter's healthy series at these times."""
    for part, rate in (("count", 2000), ("sum", 20)):
        name = f"http_request_duration_seconds_{part}"
        yield series(name, {"job": service}, times.round(2), rate * (times - times[0]))


def test_from_a_scrape_to_an_alert(concurrency_bundle, start, tmp_path):
    with exporter() as (shop, shop_state), exporter() as (cart, cart_state):
        past = time.time() + np.arange(-40, 0, 0.2)  # so that the warm-up need not be waited for
        server = Prometheus(tmp_path / "prometheus").load([*steady("shop", past), *steady("cart", past)])
        settings = {"profiles": [{"bundle": str(concurrency_bundle)}], "embedded": {"state": "state"}}
        (tmp_path / "c.yaml").write_text(
            json.dumps(settings | {"collect": SPEEDY | {"url": server.url, "backfill": "1m"}})
        )
        daemon = start("--config", tmp_path / "c.yaml")
        config = scraping(
            {"shop": shop, "cart": cart}, "200ms", rule_files=[str(ROOT / "connectors/prometheus/rules.yml")]
        )
        config["global"] = {"evaluation_interval": "500ms", "scrape_interval": "200ms"}
        config["scrape_configs"] += [
            scraping({"perfward": daemon.url})["scrape_configs"][0] | {"scrape_interval": "1s"}
        ]
        (server.folder / "prometheus.yml").write_text(json.dumps(config))

        def firing():
            alerts = server.query('ALERTS{alertstate="firing", severity="critical"}')
            return {(alert["metric"]["alertname"], alert["metric"]["service"]) for alert in alerts}

        with server:
            live = f"perfward_last_window_timestamp_seconds > {time.time() + 1}"
            eventually(lambda: len(server.query(live)) == 2, "verdicts on scraped windows")
            assert not firing()
            shop_state["failing"], cart_state["hung"] = 0.7, True
            expected = {("PerfwardAnomaly", "shop"), ("PerfwardServiceSilent", "cart")}
            eventually(lambda: firing() == expected, "both alerts")
            shop_state["failing"], cart_state["hung"] = 0.0, False
            eventually(lambda: not firing(), "their end")
        eventually(lambda: daemon.metric("perfward_collect_up") == {"custom": 0}, "the failure to be exported")
        assert daemon.get("/-/ready").status_code == 200
        assert daemon.stop() == 0


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Its samples reach into the future, so windows become due as time passes. Every service has gaps."""
    times = int(time.time()) + np.arange(-120, 900, 0.25) + 0.1

    def history():
        for number, service in enumerate(SERVICES):
            yield from steady(service, times[(times.astype(int) + number) % 7 != 0])

    with Prometheus(tmp_path_factory.mktemp("prometheus")).load(history()) as running:
        yield running


def starts(lines):
    return {
        service: [int(datetime.fromisoformat(json.loads(line)["start"]).timestamp()) for line in found]
        for service, found in by_service(lines).items()
    }


def reach(read):
    """Wait until every service has a verdict on a window that starts after this call."""
    now = time.time()
    eventually(lambda: sum(found[-1] > now for found in starts(read()).values()) == len(SERVICES), "a new window")


def assert_no_gap(lines):
    for service, found in starts(lines).items():
        due = [second for second in range(found[0], found[-1] + 1) if (second + SERVICES.index(service)) % 7]
        assert found == due
        assert any(later - earlier > 1 for earlier, later in pairwise(found))


def collector(folder, *arguments):
    return Process([sys.executable, "-m", "perfward", "collect", *arguments], folder / "collect.log")


def test_with_no_broker_restarts_and_reloads_leave_no_gap(server, concurrency_bundle, start, tmp_path):
    settings = {"profiles": [{"bundle": str(concurrency_bundle)}], "embedded": {"state": "state"}}
    collect = SPEEDY | {"url": server.url, "backfill": "2s"}  # shorter than any downtime
    (config := tmp_path / "c.yaml").write_text(json.dumps(settings | {"collect": collect | {"backfill": "20s"}}))
    daemon = start("--config", config).ready()
    reach(daemon.verdicts)
    daemon.kill()
    config.write_text(json.dumps(settings))
    daemon = start("--config", config).ready()

    (own := tmp_path / "collect.yaml").write_text(json.dumps({"collect": collect}))
    address = f"127.0.0.1:{free_port()}"
    apart = collector(tmp_path, "--config", own, "--url", daemon.url, "--web.listen-address", address)
    try:
        reach(daemon.verdicts)
        assert 'perfward_collect_up{source="custom"} 1.0' in HTTP.get(f"http://{address}/metrics").text
        assert apart.stop() == 0
    finally:
        apart.kill()

    for source, up in (({"throughput": "sum("}, 0), (SOURCE, 1)):
        config.write_text(json.dumps(settings | {"collect": collect | {"sources": [source]}}))
        daemon.send(signal.SIGHUP)
        eventually(lambda up=up: daemon.metric("perfward_collect_up") == {"custom": up}, "the reload")
    reach(daemon.verdicts)
    assert_no_gap(daemon.verdicts())
    counts = daemon.metric("perfward_windows_total")
    assert (counts["late"], counts["rejected"], counts["duplicate"]) == (0, 0, 0)


def test_on_kafka_workers_share_the_collecting_and_take_over(server, broker, concurrency_bundle, start, tmp_path):
    site = Deployment(broker, tmp_path, concurrency_bundle)
    plain, collect = json.loads(site.config.read_text()), SPEEDY | {"url": server.url, "backfill": "20s"}
    site.config.write_text(json.dumps(plain | {"collect": collect}))
    workers = [start("--config", site.config) for _ in range(2)]
    eventually(lambda: all(w.metric("perfward_collect_windows_total") for w in workers), "both to collect")
    reader = site.reader("verdicts")

    def verdicts():
        return [record.value() for record in reader.poll()]

    workers[0].kill()
    reach(verdicts)

    site.config.write_text(json.dumps(plain))
    workers[1].send(signal.SIGHUP)
    eventually(lambda: not workers[1].metric("perfward_collect_up"), "its collector to stop")
    (own := tmp_path / "collect.yaml").write_text(json.dumps(plain | {"collect": collect}))
    apart = collector(tmp_path, "--config", own)
    try:
        reach(verdicts)
    finally:
        apart.kill()
    assert_no_gap(verdicts())
    # Only what is in flight at a change of owner may be sent twice. The backfill alone would be 17 a service.
    assert len(site.reader("windows").poll()) - len(verdicts()) < 5 * len(SERVICES)


JUMPING = """
import signal, time
from perfward.backends import batch
real, ahead, batch.SWEEP_SECONDS = time.time_ns, [0], 0.2
time.time_ns = lambda: real() + ahead[0]
signal.signal(signal.SIGUSR1, lambda *_: ahead.__setitem__(0, 31 * 86_400 * 10**9 - ahead[0]))
"""


def test_a_clock_that_jumps_a_month_ahead_and_back_loses_no_service_and_no_window(
    server, concurrency_bundle, start, tmp_path
):
    settings = {"profiles": [{"bundle": str(concurrency_bundle)}], "embedded": {"state": "state"}}
    collect = SPEEDY | {"url": server.url, "backfill": "20s"}
    (tmp_path / "c.yaml").write_text(json.dumps(settings | {"collect": collect}))
    daemon = start("--config", tmp_path / "c.yaml", patch=JUMPING).ready()
    for _ in range(2):
        sent = eventually(lambda: len(daemon.verdicts()), "windows")
        daemon.send(signal.SIGUSR1)
        eventually(lambda sent=sent: len(daemon.verdicts()) > sent + len(SERVICES), "more windows")
    reach(daemon.verdicts)
    assert_no_gap(daemon.verdicts())
    assert daemon.metric("perfward_expired_total") == {None: 0}


def test_a_backfill_fires_only_for_what_is_wrong_now(start, tmp_path):
    cluster = Cluster(1, int(time.time()) // 300 * 300, 3)

    def history():
        for name, fault, live in (("past", (20, 44), 99), ("torn-down", (30, 99), 33), ("present", (71, 99), 99)):
            for code, share in (("200", 1 - cluster.during(*fault) / 2), ("500", cluster.during(*fault) / 2)):
                labels = {"job": name, "instance": name, "code": code}
                yield from cluster.histogram(
                    "http_request_duration_seconds", labels, 9 * share, 0.1, cluster.during(0, live)
                )

    with Prometheus(tmp_path / "prometheus").load(history()) as server:
        (tmp_path / "c.yaml").write_text(json.dumps({"embedded": {"state": "state"}, "collect": {"url": server.url}}))
        daemon, fired = start("--config", tmp_path / "c.yaml").ready(), set()

        def watch():
            fired.update(name for name, value in daemon.metric("perfward_anomaly_firing").items() if value)
            return "present" in fired

        eventually(watch, "the present incident")
    assert fired == {"present"}
    assert len({verdict["service"] for verdict in map(json.loads, daemon.verdicts()) if verdict["firing"]}) == 3
