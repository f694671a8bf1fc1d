"""From windows in Kafka to a webhook, through real Prometheus and Alertmanager, with the shipped rules."""

import re
import time
from pathlib import Path

import pytest
import yaml

from perfward.web.metrics import PER_DAEMON
from perfward.web.runbook import runbook_html
from perfward.web.service_metrics import ALERT_INFO, DETAILS, EVENT_INFO, EVENT_MEMBER, PER_SERVICE
from tests.support.alerting import SHIPPED, anomalies, monitoring
from tests.support.kafka import Deployment
from tests.support.processes import ROOT, eventually
from tests.support.prometheus import promtool
from tests.support.simulated import WINDOW, as_line, shop_windows

RULES = yaml.safe_load((SHIPPED / "rules.yml").read_text())["groups"][0]["rules"]
OF_EVENTS = {"PerfwardEvent": ["fleet_url"], "PerfwardEventMember": []}  # their links
SERVICE = 'check"out {{ 7 }}'


def test_a_fault_reaches_a_webhook_and_so_does_its_end(broker, bundle, start, tmp_path):
    site = Deployment(broker, tmp_path, bundle)
    first = int(time.time()) * 1000 - 110 * WINDOW
    windows = enumerate(shop_windows(SERVICE, 110, faults=[range(100, 106)], changes=0))
    lines = [
        as_line(w | {"start": first + i * WINDOW, "metrics": {"{{ wait }}": 40 if 100 <= i < 106 else 2, "cpu": 1}})
        for i, w in windows
    ]
    daemon = start("--config", site.config).ready()

    with monitoring(tmp_path, daemon) as (prometheus, alerts):
        site.send(lines[:100])
        eventually(lambda: prometheus.query("perfward_p_value"), "a scrape")
        assert not anomalies(alerts)
        site.send(lines[100:106])
        firing = eventually(lambda: anomalies(alerts), "the alert")[0]
        assert (firing["status"], firing["labels"]["service"]) == ("firing", SERVICE)
        numbers = re.search(
            r"Throughput ([\d.]+) a second against ([\d.]+) a second expected\. The p-value is at most",
            firing["annotations"]["description"],
        )
        assert float(numbers[1]) / float(numbers[2]) == pytest.approx(0.7, abs=0.06)
        assert firing["annotations"]["summary"].startswith(f"{SERVICE}: throughput ")
        assert "Suspect metrics: {{ wait }}." in firing["annotations"]["description"]
        site.send(lines[106:])
        eventually(lambda: anomalies(alerts)[-1]["status"] == "resolved", "its resolution")
        assert len({alert["fingerprint"] for alert in anomalies(alerts)}) == 1

    metrics = daemon.get("/metrics").text
    assert promtool("check", "metrics", input=metrics) == ""
    assert set(re.findall(r"perfward_\w+", " ".join(rule["expr"] for rule in RULES))) <= set(
        re.findall(r"# TYPE (\w+)", metrics)
    )


def test_every_rule_fires_when_it_should_and_only_then():
    cases = sorted(Path(__file__).parent.glob("rules*_test.yml"))
    promtool("check", "config", SHIPPED / "prometheus.yml")
    promtool("test", "rules", *cases)
    assert all(rule["alert"] in "".join(map(Path.read_text, cases)) for rule in RULES)


def test_every_rule_has_a_summary_a_description_and_a_runbook_entry():
    headings = re.findall(r"^## (\w+)$", (ROOT / "docs/runbook.md").read_text(), re.MULTILINE)
    assert headings == [rule["alert"] for rule in RULES]
    for rule in RULES:
        link = OF_EVENTS.get(rule["alert"], ["service_url"] if "exported_service" in rule["expr"] else [])
        links = {"runbook_url", *link}
        assert set(rule["annotations"]) == {"summary", "description", *links}
        assert f"/runbook#{rule['alert'].lower()}{{" in rule["annotations"]["runbook_url"]
        assert f'id="{rule["alert"].lower()}"' in runbook_html()


def test_the_manual_lists_the_metric_catalogue():
    listed = re.findall(r"^\| `(perfward_\w+)`", (ROOT / "docs/metrics.md").read_text(), re.MULTILINE)
    assert listed == [name for name, *_ in (*PER_SERVICE, *DETAILS, EVENT_MEMBER, EVENT_INFO, ALERT_INFO, *PER_DAEMON)]
