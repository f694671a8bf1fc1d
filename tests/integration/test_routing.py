"""Real Prometheus and Alertmanager, with the target labels that a ServiceMonitor gives, and two daemons.

No Operator runs: the scrape jobs are written as it would write them. The services are simulated.
"""

import json
import re
import time

import pytest

from perfward.demo.web_service import State
from tests.support.alerting import anomalies, monitoring
from tests.support.grafana import ALERTS, DASHBOARDS
from tests.support.processes import HTTP, eventually
from tests.support.request_windows import request_windows
from tests.support.simulated import WINDOW, as_line

COUNT = 130
PAY, SEARCH, CALM = 'shop/pay "& {{ 7 }}', "find/search", "perfward"  # the last is also the scrape's `service`
TOKEN = {"Authorization": "Bearer secret-token"}
CLUSTERS = {"honoured": True, "renamed": False}


def lines(name, labels, slower, now):
    first, faults = now - COUNT * WINDOW, [range(COUNT - 12, COUNT)]
    windows = request_windows(name, COUNT, len(name), faults, State(slower={"*": slower}), first)
    return [as_line(window | {"labels": labels}) for window in windows]


def service_monitor(cluster, daemons):
    labels = {"job": "perfward", "service": "perfward", "namespace": "monitoring", "endpoint": "http"}
    targets = [
        {
            "targets": [daemon.url.removeprefix("http://")],
            "labels": labels | {"pod": f"perfward-{i}", "cluster": cluster},
        }
        for i, daemon in enumerate(daemons)
    ]
    return {"job_name": f"serviceMonitor/{cluster}", "honor_labels": CLUSTERS[cluster], "static_configs": targets}


def pages(alerts):
    """What each receiver has been told last, and still fires."""
    last = {(alert["receiver"], alert["fingerprint"]): alert for alert in anomalies(alerts)}
    firing = [alert for alert in last.values() if alert["status"] == "firing"]
    found = {(a["receiver"], a["labels"]["service"], a["labels"]["cluster"]): a for a in firing}
    assert len(found) == len(firing)
    return found


def told(*pairs):
    return {(*pair, cluster) for pair in pairs for cluster in CLUSTERS}


def panel(board, title, kind):
    found = next(p for p in DASHBOARDS[board]["panels"] if (p["title"], p["type"]) == (title, kind))
    return found["targets"][0]["expr"]


def test_a_page_reaches_its_team_with_its_own_name_figures_and_links(start, tmp_path):
    (tmp_path / "token").write_text("secret-token")
    routing = [{"services": ["find/*"], "labels": {"team": "search"}, "severity": "warning"}]

    def configure(name, routing):
        web = {"token_file": "token", "enable_reload": True}
        config = {"embedded": {"state": name}, "routing": routing, "web": web}
        (path := tmp_path / f"{name}.yaml").write_text(json.dumps(config))
        return path

    former, owner = (start("--config", configure(name, routing)) for name in ("former", "owner"))
    now, team = int(time.time()) * 1000, {"namespace": "shop", "team": "payments"}
    # The former owner has not noticed that it lost two services. As it saw them, one was worse and one was firing.
    stale = [*lines(PAY, team, 20, now - 12 * WINDOW), *lines(CALM, {}, 4, now - 12 * WINDOW)]
    forged = {"namespace": "find", "service": PAY, "exported_service": PAY, "severity": "critical"}
    fresh = [*lines(PAY, team, 5, now), *lines(SEARCH, forged, 6, now), *lines(CALM, {}, 1, now)]
    assert former.ready().post(stale, **TOKEN).json()["firing"] == [PAY, CALM]
    assert owner.ready().post(fresh, **TOKEN).json()["firing"] == [PAY, SEARCH]
    latency = owner.metric("perfward_latency_seconds")

    scrapes = [service_monitor(cluster, (former, owner)) for cluster in CLUSTERS]
    with monitoring(tmp_path, None, scrapes, ("payments", "search", "sales")) as (prometheus, alerts):
        eventually(lambda: len(prometheus.query("perfward_ready")) == 4, "every scrape")
        expected = told(("payments", PAY), ("search", SEARCH))

        def settled():  # until the owner's first scrape, the former one is believed
            found = pages(alerts)
            return set(found) == expected and all(map(is_the_owners, found.values())) and found

        def is_the_owners(alert):
            text, own = alert["annotations"], 1000 * latency[alert["labels"]["service"]]
            quoted = re.match(r"Latency ([\d.]+) ms against", text["description"])
            linked = text["service_url"].startswith(f"{owner.url}/")
            return linked and quoted and float(quoted[1]) == pytest.approx(own, rel=0.01)

        for (_, name, cluster), alert in eventually(settled, "each team's page, with the owner's figures").items():
            own = team | {"severity": "critical"} if name == PAY else {"namespace": "find", "severity": "warning"}
            assert own.items() <= alert["labels"].items()
            assert not {"exported_service", "exported_namespace", "pod", "instance"} & set(alert["labels"]), cluster
            text = alert["annotations"]
            assert text["summary"].startswith(f"{name}: latency ")
            page = HTTP.get(text["service_url"])
            assert (page.status_code, f"namespace: <b>{own['namespace']}</b>" in page.text) == (200, True)
            assert text["runbook_url"].endswith("/runbook#perfwardanomaly")
            assert '<h2 id="perfwardanomaly">' in HTTP.get(text["runbook_url"]).text

        for cluster in CLUSTERS:  # as a Prometheus with that job alone would answer

            def ask(query, cluster=cluster):
                query = re.sub(r"perfward_\w+(?![\w{])", r"\g<0>{}", query).replace("$__range", "1h")
                return prometheus.query(re.sub(r"perfward_\w+{", rf'\g<0>cluster="{cluster}", ', query))

            for name in (PAY, SEARCH, CALM):
                (shown,) = ask(panel("service", "Latency", "stat").replace("${service:raw}", name))
                assert float(shown["value"][1]) == latency[name]
            counts = {title: ask(panel("fleet", title, "stat"))[0]["value"][1] for title in ("Services", "Critical")}
            assert counts | {"late": ask(panel("fleet", "No windows", "stat"))[0]["value"][1]} == {
                "Services": "3",
                "Critical": "2",
                "late": "0",
            }
            assert sorted(s["metric"]["service"] for s in ask(panel("fleet", "Critical", "table"))) == [SEARCH, PAY]
            listed = DASHBOARDS["service"]["templating"]["list"][1]["query"].removeprefix("query_result")
            assert {series["metric"]["service"] for series in ask(listed)} == {PAY, SEARCH, CALM}
            alert, _, *lenders = (part["model"].get("expr") for part in ALERTS["PerfwardAnomaly"]["data"])
            for series, lent in ((series, ask(lender)) for series in ask(alert) for lender in lenders):
                assert sum(series["metric"].items() <= one["metric"].items() for one in lent) == 1

        configure("owner", [{"services": ["find/*"], "labels": {"team": "sales", "brand_new": "yes"}}])
        assert HTTP.post(f"{owner.url}/-/reload", headers=TOKEN, timeout=60).status_code == 200
        eventually(lambda: set(pages(alerts)) == told(("payments", PAY), ("sales", SEARCH)), "the page to move")
        moved = pages(alerts)["sales", SEARCH, "renamed"]["labels"]
        assert (moved["brand_new"], moved["severity"]) == ("yes", "critical")
        failures = HTTP.get(f"{prometheus.url}/metrics").text
        assert re.findall(r"^prometheus_rule_evaluation_failures_total\S+ (\S+)", failures, re.MULTILINE) == ["0"]
