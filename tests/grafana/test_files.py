"""The files in grafana/, as far as they can be checked with no server."""

import json
import re
import subprocess

import pytest
import yaml

from grafana.source import files
from grafana.source.alerts import ALERTMANAGER_ONLY
from tests.support.grafana import ALERTS, DASHBOARDS, provisioned
from tests.support.processes import ROOT, unavailable

MODULES = ROOT / ".cache/grafana/node_modules"
RULES = [
    rule
    for group in yaml.safe_load((ROOT / "connectors/prometheus/rules.yml").read_text())["groups"]
    for rule in group["rules"]
    if rule["alert"] not in ALERTMANAGER_ONLY
]
PANELS = "@grafana/schema/dist/esm/raw/composable"
PRELUDE = f"""
import type {{ AnnotationQuery, Dashboard, DataQuery }} from "@grafana/schema";
import type * as stat from "{PANELS}/stat/panelcfg/x/StatPanelCfg_types.gen";
import type * as table from "{PANELS}/table/panelcfg/x/TablePanelCfg_types.gen";
import type * as timeseries from "{PANELS}/timeseries/panelcfg/x/TimeSeriesPanelCfg_types.gen";
// JSON holds an enum's values, not its members.
type Plain<T> = T extends string ? `${{T}}` : T extends object ? {{ [K in keyof T]: Plain<T[K]> }} : T;
// The Prometheus data source adds these fields, and its types are not in the package.
type Annotation = AnnotationQuery<DataQuery & {{ expr: string; interval: string }}>
    & {{ titleFormat: string; tagKeys: string; useValueForTime: boolean }};
type Board = Omit<Dashboard, "annotations"> & {{ annotations: {{ list: Annotation[] }} }};
"""


def type_errors(folder, dashboards):
    if not (MODULES / ".bin/tsc").exists():
        unavailable("Grafana's types are missing: install npm, then run `make .cache/grafana/package.json`")
    claims = [(board, "Board") for board in dashboards]
    for panel in (panel for board in dashboards for panel in board["panels"] if panel["type"] != "row"):
        kind, fields = panel["type"], panel["fieldConfig"]
        claims.append((panel["options"], f"{kind}.Options"))
        changes = [(p["id"], p["value"]) for override in fields["overrides"] for p in override["properties"]]
        custom = [{name.removeprefix("custom."): value} for name, value in changes if name.startswith("custom.")]
        claims += [(part, f"{kind}.FieldConfig") for part in (fields["defaults"].get("custom"), *custom) if part]
        standard = [{name: value} for name, value in changes if not name.startswith("custom.")]
        claims += [(part, 'import("@grafana/schema").FieldConfig') for part in standard]
    (folder / "node_modules").symlink_to(MODULES)
    lines = [f"({json.dumps(value)}) satisfies Plain<{kind}>;\n" for value, kind in claims]
    (folder / "check.ts").write_text(PRELUDE + "".join(lines))
    flags = ["--strict", "--noEmit", "--skipLibCheck", "--module", "preserve", "--moduleResolution", "bundler"]
    result = subprocess.run([MODULES / ".bin/tsc", *flags, "check.ts"], cwd=folder, capture_output=True, text=True)
    return result.stdout + result.stderr if result.returncode else ""


def test_the_files_are_up_to_date():
    assert [name for name, text in files().items() if (ROOT / name).read_text() != text] == [], "run `make grafana`"


def test_the_dashboards_have_grafanas_types(tmp_path):
    assert type_errors(tmp_path, DASHBOARDS.values()) == ""


def test_the_type_check_finds_mistakes(tmp_path):
    text = json.dumps(DASHBOARDS["service"])
    mistakes = {"stepAfter": "stepLater", "fillBelowTo": "fillBelow", "graphTooltip": "graphTip", "dashed": "dotted"}
    for right, wrong in mistakes.items():
        text = text.replace(right, wrong)
    errors = type_errors(tmp_path, [json.loads(text)])
    assert [wrong for wrong in mistakes.values() if wrong not in errors] == []


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule["alert"])
def test_a_grafana_rule_means_what_the_prometheus_rule_does(rule):
    twin = ALERTS[rule["alert"]]
    query, condition, *lenders, address = twin["data"]
    assert query["model"]["expr"].split() == rule["expr"].split()
    assert query["model"]["instant"]
    # Any series fires, whatever its value, and none is no alert.
    assert condition["model"]["expression"] == "is_number($A) || is_nan($A) || is_inf($A)"
    assert (query["refId"], twin["condition"], twin["noDataState"]) == ("A", condition["refId"], "OK")
    labels = {name: text.replace("$$", "$") for name, text in twin["labels"].items()}
    assert (twin["for"], labels) == (rule.get("for", "0s"), rule["labels"])
    assert set(twin["annotations"]) == set(rule["annotations"])
    assert address["model"]["expr"].startswith(f"({query['model']['expr']}) * ")
    assert f"$values.{address['refId']}.Labels.url" in twin["annotations"]["runbook_url"]
    alike = () if lenders else ("summary",)
    assert all(twin["annotations"][key] == rule["annotations"][key] for key in alike)
    for lender in lenders:  # with no data of its own, it would silence the rule
        assert lender["model"]["expr"].endswith(f"or ignoring (summary, alert_description) ({query['model']['expr']})")
        assert f"$values.{lender['refId']}.Labels" in twin["annotations"]["summary"]
    templates = " ".join(re.findall(r"{{.*?}}", " ".join(twin["annotations"].values())))
    assert not re.search(r"\bquery\b|\$value\b", templates), "Grafana lacks these; see grafana/source/alerts.py"


def test_a_tables_text_for_no_rows_does_not_fill_its_empty_cells():
    tables = [panel for board in DASHBOARDS.values() for panel in board["panels"] if panel["type"] == "table"]
    every_cell = {"matcher": {"id": "byRegexp", "options": ".*"}, "properties": [{"id": "noValue", "value": "-"}]}
    assert {every_cell in table["fieldConfig"]["overrides"] for table in tables} == {True}


def test_the_files_name_each_other_rightly():
    (source,), (provider,) = provisioned("datasources")["datasources"], provisioned("dashboards")["providers"]
    assert list(ALERTS) == [rule["alert"] for rule in RULES]
    assert len({rule["uid"] for rule in ALERTS.values() if len(rule["uid"]) <= 40}) == len(RULES)
    assert {part["datasourceUid"] for rule in ALERTS.values() for part in rule["data"]} == {source["uid"], "__expr__"}
    linked = set(re.findall(r"/d/([\w-]+)", json.dumps(DASHBOARDS)))
    assert linked == {DASHBOARDS["service"]["uid"]}
    grafana = yaml.safe_load((ROOT / "connectors/compose/compose.yaml").read_text())["services"]["grafana"]
    assert f"../../grafana/dashboards:{provider['options']['path']}:ro" in grafana["volumes"]
    assert source["url"].removeprefix("$") in grafana["environment"]
