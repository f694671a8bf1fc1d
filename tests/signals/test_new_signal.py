"""A signal is one file. `cost_signal.py` is dropped among the package's, and nothing else is told of it."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from perfward.demo.web_service import WebService
from tests.support.processes import ROOT, clock_at
from tests.support.simulated import EPOCH, WINDOW, as_line

SOURCE = Path(__file__).with_name("cost_signal.py")
HEALTHY, COSTLY = 400, 20  # windows


def lines(name, with_routes=True):
    web, random = WebService(name, 1), np.random.default_rng(1)
    for i in range(HEALTHY + COSTLY):
        window = web.window(EPOCH + i * WINDOW, {"release": "1.0" if i < HEALTHY else "2.0"})
        requests = sum(route["count"] for route in window["routes"].values())
        each = (0.004 if i < HEALTHY else 0.008) * random.lognormal(0, 0.03)
        window["cost"] = {"cpu_seconds": each * requests, "requests": requests}
        yield as_line(window if with_routes else window | {"routes": None})


@pytest.fixture
def run(start, tmp_path):
    (tmp_path / "signals").mkdir()
    shutil.copy(SOURCE, tmp_path / "signals")
    added = f"import perfward.signals; perfward.signals.__path__.append({str(tmp_path / 'signals')!r})\n"
    clock = clock_at(EPOCH + (HEALTHY + COSTLY) * WINDOW)
    return lambda state, with_it=True: start("--state", tmp_path / state, patch=added * with_it + clock).ready()


def test_it_is_in_verdicts_metrics_the_page_and_the_gate_and_survives_a_restart(run):
    sent, steady = [*lines("shop"), *lines("worker", with_routes=False)], run("steady")
    assert steady.post(sent).json()["firing"] == ["shop", "worker"]
    verdicts = [json.loads(line) for line in steady.verdicts()]
    for own in verdicts[: HEALTHY + COSTLY], verdicts[HEALTHY + COSTLY :]:
        assert not any(verdict["firing"] for verdict in own[:HEALTHY])
        assert (own[-1]["cause"]["signal"], own[-1]["cause"]["since"]) == ("cpu_cost", {"release": "2.0"})
        assert own[-1]["reason"].startswith("CPU a request ")
        assert own[-1]["signals"]["cpu_cost"]["expected"] == pytest.approx(0.004, rel=0.05)

    assert steady.metric("perfward_cpu_cost") == pytest.approx({"shop": 0.008, "worker": 0.008}, rel=0.1)
    assert steady.metric("perfward_upper_cpu_cost").keys() == steady.metric("perfward_alert_info").keys() != set()
    assert all('data-signal="cpu_cost"' in steady.get("/service", name=name).text for name in ("shop", "worker"))
    gate = steady.get("/api/v1/gate", service="shop", release="2.0").json()
    assert (gate["result"], "CPU a request" in gate["reason"]) == ("fail", True)

    restarted = run("restarted")
    restarted.post(sent[: HEALTHY - 5])
    restarted.kill()
    restarted = run("restarted")
    restarted.post(sent[HEALTHY - 5 :])
    assert restarted.verdicts() == steady.verdicts()

    refused = restarted.post([as_line({"service": "s", "start": EPOCH, "cost": {"cpu_seconds": -1}})]).json()
    assert refused["errors"][0]["reason"] == "cost: cpu_seconds must be a finite number, zero or more, not -1"


def test_a_service_takes_it_up_later_and_goes_on_without_it(run):
    sent, verdicts = list(lines("shop")), []
    for with_it, first, last in ((False, 0, 100), (True, 100, HEALTHY + 10), (False, HEALTHY + 10, None)):
        daemon = run("state", with_it)
        assert daemon.post(sent[first:last]).json()["rejected"] == 0
        assert daemon.get("/service", name="shop").status_code == 200
        verdicts.append(json.loads(daemon.verdicts()[-1]))
        daemon.kill()
    assert [("cpu_cost" in v["signals"], v["firing"]) for v in verdicts] == [
        (False, False),
        (True, True),
        (False, False),
    ]


def test_the_manual_shows_this_very_file():
    assert SOURCE.read_text() in (ROOT / "docs/development.md").read_text()
