"""`init` with the manual's queries for throughput, on a simulated fleet in a real Prometheus."""

import json
import re

from benchmarks.onboarding.score import Fault, match, pages
from tests.support.in_process import run
from tests.support.known_series import T0, documented_source
from tests.support.prometheus import Prometheus
from tests.support.throughput_history import HISTOGRAM, fleet, name

SERVICES, DAYS, HOUR = 8, 7, 3600


def test_it_builds_profiles_despite_past_incidents_and_reports_each_fault(tmp_path):
    def fault(number, kind, day):
        start = T0 - int((DAYS - day) * 24) * HOUR
        return Fault(name(number), kind, start, start + HOUR)

    faults = [fault(1, "slowdown", 4.4), fault(5, "errors", 5.7), fault(2, "hang", 6.1)]  # the first is at the peak
    past = [fault(number, "slowdown", number / 3 + 0.4) for number in (3, 4, 6, 7)]
    with Prometheus(tmp_path / "prometheus").load(fleet(7, T0, DAYS, SERVICES, faults + past)) as server:
        collect = {"url": server.url, "sources": [documented_source(HISTOGRAM, "status", "shop_build_info")]}
        (tmp_path / "c.yaml").write_text(json.dumps({"collect": collect}))
        span = "--since", T0 - DAYS * 24 * HOUR, "--until", T0
        init = run("init", "--config", tmp_path / "c.yaml", *span, "--out", tmp_path / "out")
    assert init.returncode == 0, init.stderr
    print(init.stdout)
    caught, false = match(pages(init.stdout), faults + past)
    assert [caught[fault].kind for fault in faults] == ["anomaly", "anomaly", "silence"]
    assert len(false) / (SERVICES * DAYS / 7) <= 0.4
    assert "Built observational profiles of release, concurrency" in init.stdout
    assert "saturation: loss" in (tmp_path / "out/space.yaml").read_text()
    assert re.search(rf"{name(2)}</a></td>\s*<td><span[^>]*>silence", (tmp_path / "out/report.html").read_text())
