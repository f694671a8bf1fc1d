"""The series of a simulated request service."""

import re

from prometheus_client.parser import text_string_to_metric_families

from perfward.fleet.status import DaemonStatus
from perfward.web.service_metrics import service_lines
from tests.support.request_windows import Web


def causes(web):
    status = DaemonStatus(web.fleet.catalog)
    status.fleets[0] = web.fleet
    web.fleet.publish()
    families = text_string_to_metric_families(service_lines(status).decode())
    samples = (sample for family in families if family.name == "perfward_incident_info" for sample in family.samples)
    return [tuple(sample.labels[name] for name in ("signal", "route", "summary")) for sample in samples]


def test_an_incident_has_one_series_for_each_signal_however_often_they_take_turns():
    web, seen = Web(), []
    web.run(400)
    for i in range(60):
        web.run(1, slower={"*": 3 + i / 30}, failing=0.1 if i % 6 < 2 else 0)
        seen += causes(web)
    assert {signal for signal, _, _ in seen[-12:]} == {"errors", "latency"}
    assert len(set(seen)) == 2
    web.run(30)
    assert causes(web) == []
    web.run(5, slower={"POST /pay": 5})
    assert [(route, summary.endswith("POST /pay")) for _, route, summary in causes(web)] == [("POST /pay", True)]


def test_a_route_and_a_release_stay_text():
    web, odd = Web(), 'GET /"a"\\n{{ é }}'

    def rename(window):
        window["routes"][odd] = window["routes"].pop("POST /pay")

    web.run(400, rename)
    web.config = {"release": '2"} 1'}
    web.run(5, rename, slower={"POST /pay": 5})
    ((signal, route, summary),) = causes(web)
    assert (signal, route) == ("latency", odd)
    assert summary.endswith(f'{odd}, since release 2"}} 1')


def test_the_daemon_writes_the_alerts_text(web):
    def texts():
        status = DaemonStatus(web.fleet.catalog)
        status.fleets[0] = web.fleet
        web.fleet.publish()
        families = text_string_to_metric_families(service_lines(status).decode())
        return [own.labels for family in families if family.name == "perfward_alert_info" for own in family.samples]

    assert texts() == []
    opening = next(verdict for verdict in web.run(4, failing=0.2) if verdict.firing)
    web.run(1, failing=0.6)
    (text,) = texts()
    assert text["summary"] == f"s: {opening.cause.summary}"
    sentences = text["alert_description"].split(". ")
    assert [sentence.split()[0] for sentence in sentences] == ["Errors", "Traffic", "Stalled", "Latency", "The"]
    assert re.match(r"Errors (59|60|61)% against ", sentences[0])
