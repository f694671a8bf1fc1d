"""Real FastAPI, Django and HAProxy, scraped by real Prometheus. `init` is told nothing of them."""

import json
import re
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.support.in_process import run
from tests.support.processes import HTTP, ROOT, Process, eventually, free_port, program
from tests.support.prometheus import Prometheus, scraping

APPS = {"cart": "fastapi", "pay": "fastapi", "shop": "django"}
HEALTHY, FAULTY = 20, 8  # seconds
HAPROXY = """
defaults
    mode http
    timeout connect 5s
    timeout client 30s
    timeout server 30s
frontend edge
    bind 127.0.0.1:{port}
    http-request use-service prometheus-exporter if {{ path /metrics }}
    use_backend via-%[req.hdr(x-app)]
"""


@pytest.fixture
def servers(tmp_path):
    """By job. HAProxy has a backend for each application."""
    ports = {name: free_port() for name in (*APPS, "haproxy")}
    backends = (f"backend via-{name}\n    server one 127.0.0.1:{ports[name]}\n" for name in APPS)
    (tmp_path / "haproxy.cfg").write_text(HAPROXY.format(port=ports["haproxy"]) + "".join(backends))
    commands = {
        name: [sys.executable, ROOT / "tests/support/frameworks.py", own, ports[name]] for name, own in APPS.items()
    }
    commands["haproxy"] = [program("haproxy", "haproxy"), "-db", "-f", tmp_path / "haproxy.cfg"]
    urls = {name: f"http://127.0.0.1:{port}" for name, port in ports.items()}
    with ExitStack() as stack:
        for name, command in commands.items():
            stack.callback(Process(command, tmp_path / f"{name}.log").kill)
        eventually(lambda: all(HTTP.get(f"{url}/metrics").is_success for url in urls.values()), "the servers")
        yield urls


def test_failures_that_are_only_on_a_counter_are_counted_and_page(servers, tmp_path):
    def ask(name):
        """In the fault, three requests in ten fail, except those of `cart`."""
        for number in range(10**6):
            if (now := time.time()) > fault + FAULTY + 1:
                return
            failing = now > fault and name != "cart" and number % 10 in (0, 3, 6)
            answer = HTTP.get(f"{servers['haproxy']}/items{'?fail=1' * failing}", headers={"X-App": name}, timeout=30)
            assert answer.status_code == (500 if failing else 200)

    with Prometheus(tmp_path / "prometheus", scraping(servers, "250ms")) as prometheus:
        eventually(lambda: len(prometheus.query("up == 1")) == len(servers), "the first scrapes")
        fault = int(time.time()) + HEALTHY
        with ThreadPoolExecutor(2 * len(APPS)) as pool:
            list(pool.map(ask, 2 * [*APPS]))
        collect = {"url": prometheus.url, "window": "1s", "delay": "0.5s"}
        (tmp_path / "out").mkdir()
        settings = {"collect": collect, "sensitivity": [{"signals": ["errors"]}]}  # other tests take the processor
        (tmp_path / "out/perfward.yaml").write_text(json.dumps(settings))
        init = run("init", "--since", fault - HEALTHY + 1, "--until", fault + FAULTY, "--out", tmp_path / "out")
    assert init.returncode == 0, init.stderr
    print(init.stdout)
    windows = [json.loads(line) for line in (tmp_path / "out/windows.jsonl").read_text().splitlines()]
    routes = {(window["service"], route) for window in windows for route in window["routes"]}
    own = {("cart", "GET /items"), ("pay", "GET /items"), ("shop", "GET items")}
    assert routes == own | {(f"via-{name}", "all requests") for name in APPS}
    for name in APPS:
        totals = {service: Counter() for service in (name, f"via-{name}")}
        for service, total in totals.items():
            for window in [window for window in windows if window["service"] == service][1 - FAULTY :]:
                total.update({k: v for route in window["routes"].values() for k, v in route.items() if k != "buckets"})
            assert total["errors"] / total["count"] == pytest.approx(0.3 * (name != "cart"), abs=0.07), service
            assert 0.02 <= total["sum"] / total["count"] < 1
        assert totals[name]["count"] == pytest.approx(totals[f"via-{name}"]["count"], rel=0.2)
    pages = re.findall(r"(\S+) +anomaly .*?: (\w+)", init.stdout)
    assert sorted(set(pages)) == [(name, "errors") for name in ("pay", "shop", "via-pay", "via-shop")]
