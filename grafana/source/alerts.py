"""Grafana-managed alert rules from Prometheus's."""

import re
from typing import Any

import yaml

from grafana.source.rules import NO_DESCRIPTION, NO_SUMMARY
from grafana.source.series import current, per_service

HEADER = "# Written by `make grafana` from connectors/prometheus/rules.yml.\n"

# In Prometheus any series in the result fires, even one whose value is 0. Grafana wants a value that is not 0.
ANY_VALUE = "is_number($A) || is_nan($A) || is_inf($A)"

# Grafana's templates cannot run queries, so this says where the figures are.
DESCRIPTIONS = {"PerfwardTrap": "The service's dashboard shows the advised change and its expected gain."}

# They work by inhibition, which Grafana's own Alertmanager lacks.
ALERTMANAGER_ONLY = ("PerfwardEvent", "PerfwardEventMember")

# A second query lends its labels to the text, and is no part of the alert's identity. It falls back on the
# alert's own query, because Grafana takes a rule to have no data if any of its queries has none.
# A service's two severities share one text.
TEXT = per_service(current("perfward_alert_info"), "severity")
HELD_TEXT = f"max_over_time(timestamp({per_service('perfward_alert_info', 'severity')})[15m:15s])"
TEXT_LABELS = "(summary, alert_description)"
LAST_TEXT = f"topk without {TEXT_LABELS} (1, {TEXT} or ignoring {TEXT_LABELS} {HELD_TEXT})"
LENT = "{{ with $values.C.Labels.%s }}{{ . }}{{ else }}%s{{ end }}"

# Another lends the address of a daemon, for the runbook. It has a series for each of the alert's.
DAEMON = "topk(1, max by (url) (perfward_web_info or on () last_over_time(perfward_web_info[1h]))) or on () vector(1)"
SERVICE_URL = '{{ reReplaceAll "/$" "" externalURL }}/d/perfward-service?var-service={{ urlquery $labels.service }}'


def convert(rules: str) -> str:
    groups = [
        {
            "name": group["name"],
            "folder": "perfward",
            "interval": "30s",
            "rules": [_rule(rule) for rule in group["rules"] if rule["alert"] not in ALERTMANAGER_ONLY],
        }
        for group in yaml.safe_load(rules)["groups"]
    ]
    return HEADER + yaml.safe_dump({"apiVersion": 1, "groups": groups}, sort_keys=False, width=110)


def _rule(rule: dict[str, Any]) -> dict[str, Any]:
    name = rule["alert"]
    annotations = rule["annotations"] | ({"description": DESCRIPTIONS[name]} if name in DESCRIPTIONS else {})
    expression = " ".join(rule["expr"].split())
    condition = {"refId": "B", "type": "math", "expression": ANY_VALUE}
    data = [
        _query("A", expression),
        {"refId": "B", "datasourceUid": "__expr__", "relativeTimeRange": {"from": 0, "to": 0}, "model": condition},
    ]
    if name == "PerfwardAnomaly":
        lent = f"({expression}) * ignoring (severity, summary, alert_description) group_left {TEXT_LABELS} {LAST_TEXT}"
        data.append(_query("C", f"{lent} or ignoring {TEXT_LABELS} ({expression})"))
        annotations["summary"] = LENT % ("summary", NO_SUMMARY)
        annotations["description"] = LENT % ("alert_description", NO_DESCRIPTION)
    data.append(_query("D", f"({expression}) * on () group_left (url) ({DAEMON})"))
    annotations["runbook_url"] = "{{ with $values.D.Labels.url }}{{ . }}/runbook#" + name.lower() + "{{ end }}"
    if "service_url" in annotations:
        annotations["service_url"] = SERVICE_URL
    return {
        "uid": re.sub(r"(?<=.)(?=[A-Z])", "-", name).lower(),
        "title": name,
        "condition": "B",
        "data": data,
        "for": rule.get("for", "0s"),
        "noDataState": "OK",
        # When Prometheus does not answer, one rule says so and the others stay as they are.
        "execErrState": "Error" if name == "PerfwardDown" else "KeepLast",
        "labels": {key: value.replace("$", "$$") for key, value in rule["labels"].items()},
        "annotations": {key: re.sub(r"\$value\b", "$values.A.Value", text) for key, text in annotations.items()},
    }


def _query(letter: str, expression: str) -> dict[str, Any]:
    model = {"refId": letter, "expr": expression, "instant": True, "range": False}
    return {"refId": letter, "datasourceUid": "perfward", "relativeTimeRange": {"from": 600, "to": 0}, "model": model}
