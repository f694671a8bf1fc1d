"""A real server under open-loop load, through real Prometheus, the collector, the daemon and Alertmanager."""

import json
import re
import signal
import sys
import time
from collections import Counter
from statistics import median

import pytest

from tests.support.alerting import anomalies, monitoring
from tests.support.open_loop import OpenLoop
from tests.support.processes import HTTP, ROOT, Process, eventually, free_port, perfward
from tests.support.simulated import as_line

USUAL, SHIFTED = {"GET /cart": 0.75, "POST /pay": 0.25}, {"GET /cart": 0.2, "POST /pay": 0.8}
# A service this young is judged with caution, so these page for about twice the latency, or four times on one route.
# Other tests take the processor at times, which does stall requests.
SENSITIVITY = {"min_slowdown": 0.1, "min_route_slowdown": 0.25, "min_tail": 0.25}


@pytest.fixture
def server(tmp_path):
    port = free_port()
    process = Process([sys.executable, ROOT / "tests/support/instrumented.py", port], tmp_path / "server.log")
    yield f"http://127.0.0.1:{port}"
    process.kill()


def pooled(window):
    """As if the server had no label for routes."""
    whole, buckets = Counter(), Counter()
    for route in window["routes"].values():
        whole.update({name: route[name] for name in ("count", "sum")})
        buckets.update(route.get("buckets", {}))
    return window | {"routes": {"all": {**whole, "buckets": buckets}}}


def mean_latency(verdicts):
    return median(v["signals"]["latency"]["observed"] for v in verdicts if "latency" in v.get("signals", ()))


def test_a_shift_of_the_mix_does_not_page_and_a_slow_route_does_by_name(server, start, tmp_path):
    settings = {"embedded": {"state": "state"}, "sensitivity": [SENSITIVITY]}
    (config := tmp_path / "perfward.yaml").write_text(json.dumps(settings))
    daemon = start("--config", config).ready()
    job = {"job_name": "shop", "scrape_interval": "250ms", "static_configs": [{"targets": [server[len("http://") :]]}]}

    def verdicts(count):
        def judged():
            time.sleep(0.4)  # asking the daemon takes CPU
            return len(lines := daemon.verdicts()) > count and [json.loads(line) for line in lines]

        return eventually(judged, f"{count} verdicts")

    with monitoring(tmp_path, daemon, [job]) as (prometheus, alerts):
        # The collector is given only the address, before the server has had a request or exported a series.
        collect = {"url": prometheus.url, "window": "2s", "delay": "0.5s", "backfill": "2s"}
        config.write_text(json.dumps(settings | {"collect": collect}))
        daemon.popen.send_signal(signal.SIGHUP)
        eventually(lambda: prometheus.query("perfward_collect_services == 0"), "a round that finds nothing")
        with OpenLoop(server, 60, USUAL) as load:
            usual = verdicts(10)
            load.mix = SHIFTED
            shifted = verdicts(len(usual) + 7)[len(usual) :]
            load.mix = USUAL
            healthy = verdicts(len(usual) + len(shifted) + 1)
            assert [verdict["reason"] for verdict in healthy if verdict["firing"]] == []
            assert mean_latency(shifted) > 1.8 * mean_latency(usual)
            assert prometheus.query('perfward_anomaly_firing{service="shop"} == 0')
            assert anomalies(alerts) == []

            HTTP.put(f"{server}/delay/pay", params={"seconds": 1.8}).raise_for_status()
            alert = eventually(lambda: anomalies(alerts), "the notification", 60)[0]
        past = perfward("collect", "--config", config, "--since", healthy[0]["start"], "--until", healthy[-1]["start"])
        windows = [json.loads(line) for line in past.stdout.splitlines()]

    summary = alert["annotations"]["summary"]
    print(f"{mean_latency(usual):.3f} s, then {mean_latency(shifted):.3f} s by the mix alone; {summary}")
    assert (alert["status"], alert["labels"]["service"]) == ("firing", "shop")
    assert re.fullmatch(r"shop: latency [\d.]+ m?s against [\d.]+ ms expected(, mostly| on) POST /pay", summary)
    assert alert["annotations"]["description"].startswith("Latency ")
    opening = next(verdict for verdict in verdicts(0) if verdict["firing"])
    assert (opening["cause"]["signal"], opening["cause"]["routes"]) == ("latency", ["POST /pay"])
    assert daemon.get("/api/v1/rejected").text == ""

    # The shift was large enough to page for: with one mean over all routes, it does.
    (tmp_path / "pooled.jsonl").write_bytes(b"\n".join(as_line(pooled(w)) for w in windows))
    replay = perfward("replay", "--config", config, tmp_path / "pooled.jsonl", "--out", tmp_path / "out.jsonl")
    assert replay.returncode == 0, replay.stderr
    assert any(json.loads(line)["firing"] for line in (tmp_path / "out.jsonl").read_text().splitlines())
