"""Some services with their own Prometheus, Alertmanager and daemon, all configured as shipped."""

from __future__ import annotations

import json
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.outages.services import COUNTER, HISTOGRAM, WINDOW, Pod, Service
from tests.support.alerting import SHIPPED, alertmanager, receiving
from tests.support.processes import HTTP, Daemon, eventually, free_port
from tests.support.prometheus import Prometheus

BURN_RATES = {"BurnRate": "2m", "BurnRateAtOnce": "0s"}  # each alert's `for`
STARTUP = 8  # seconds from the start of loading to Prometheus's first scrapes, about; the history covers them


def burn_rate_rules() -> dict[str, object]:
    """The SRE workbook's fast one: 14.4 times the budget of 99.9%, over an hour and over five minutes."""

    def burning(metric: str, span: str) -> str:
        failed, ended = (f"sum by (service) (rate({metric}{only}[{span}]))" for only in ('{status=~"5.."}', ""))
        return f"{failed} / {ended} > 14.4 * 0.001"

    expr = " or ".join(f"({burning(m, '1h')} and {burning(m, '5m')})" for m in (f"{HISTOGRAM}_count", COUNTER))
    rules = [{"alert": a, "expr": expr, "for": f, "labels": {"severity": "critical"}} for a, f in BURN_RATES.items()]
    return {"groups": [{"name": "burn-rate", "rules": rules}]}


class Installation:
    def __init__(self, folder: Path, services: list[Service], random: np.random.Generator, stack: ExitStack) -> None:
        self.services, self._targets = services, folder / "targets.json"
        self.received: list[dict[str, Any]] = []
        self._pods = [Pod(service, slot, random.spawn(1)[0]) for service in services for slot in "bc"]
        self._prometheus, end = Prometheus(folder), int(time.time()) + STARTUP
        self._prometheus.load(piece for pod in self._pods for piece in pod.history(end))
        for pod in self._pods:
            pod.start()
        self._write_targets()

        manager, webhook = f"127.0.0.1:{free_port()}", stack.enter_context(receiving(self.received))
        routing = yaml.safe_load((SHIPPED / "alertmanager.yml").read_text())
        for receiver in routing["receivers"]:
            if receiver["name"] != "nobody":
                receiver["webhook_configs"] = [webhook]
        stack.callback(alertmanager(folder, manager, routing).kill)

        (folder / "perfward.yaml").write_text(json.dumps({"collect": {"url": self._prometheus.url}}))
        daemon = Daemon(folder, "--config", folder / "perfward.yaml", "--state", folder / "state")
        stack.callback(daemon.kill)

        text = (SHIPPED / "prometheus.yml").read_text().replace("127.0.0.1:9093", manager)
        config = yaml.safe_load(text.replace("127.0.0.1:9464", daemon.url.removeprefix("http://")))
        config["rule_files"] = [*(str(SHIPPED / name) for name in config["rule_files"]), "burn-rate.yml"]
        config["scrape_configs"].append({"job_name": "pods", "file_sd_configs": [{"files": [self._targets.name]}]})
        (folder / "burn-rate.yml").write_text(json.dumps(burn_rate_rules()))
        (folder / "prometheus.yml").write_text(json.dumps(config))
        stack.enter_context(self._prometheus)

    def wait_until_caught_up(self) -> None:
        query = f"perfward_last_window_timestamp_seconds > time() - {2 * WINDOW + 60}"
        eventually(lambda: len(self._prometheus.query(query)) == len(self.services), "the backfill", 300)

    def lose_pods(self) -> None:
        """Those whose time has come. One that vanishes fails no scrape first."""
        for pod in [pod for pod in self._pods if pod.service.onset <= time.time()]:
            if pod.service.fault == "goes down":
                pod.stop()  # harmless to repeat
            elif pod.service.fault == "vanishes":
                self._pods.remove(pod)
                self._write_targets()

    def queries(self) -> float:
        """The requests to its API so far, by Prometheus's own count."""
        families = text_string_to_metric_families(HTTP.get(f"{self._prometheus.url}/metrics", timeout=30).text)
        samples = (s for family in families for s in family.samples if s.name == "prometheus_http_requests_total")
        return sum(sample.value for sample in samples if sample.labels["handler"].startswith("/api/"))

    def _write_targets(self) -> None:
        draft = self._targets.with_suffix(".new")
        draft.write_text(json.dumps([{"targets": [pod.address], "labels": pod.labels} for pod in self._pods]))
        draft.replace(self._targets)
