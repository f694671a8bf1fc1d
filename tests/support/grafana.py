"""The shipped Grafana files."""

import json

import yaml

from tests.support.processes import ROOT


def provisioned(kind):
    return yaml.safe_load((ROOT / f"grafana/provisioning/{kind}/perfward.yaml").read_text())


DASHBOARDS = {path.stem: json.loads(path.read_text()) for path in sorted((ROOT / "grafana/dashboards").glob("*.json"))}
ALERTS = {rule["title"]: rule for group in provisioned("alerting")["groups"] for rule in group["rules"]}
