"""A service's labels, from its windows and the configuration to its series and its page."""

from collections import defaultdict

import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from perfward.config.file import read_config
from perfward.errors import InputError
from perfward.fleet.catalog import Catalog
from perfward.fleet.fleet import Fleet
from perfward.fleet.status import DaemonStatus
from perfward.model.labels import MAX_CHARACTERS, MAX_LABELS, Routing, label_name
from perfward.model.verdict import Verdict
from perfward.web.metrics import PER_DAEMON, exposition
from perfward.web.pages import service_page
from perfward.web.service_metrics import DETAILS
from tests.support.request_windows import NOW, Web
from tests.support.single import Single

WITH_ITS_LABELS = (*DETAILS, *(metric for metric in PER_DAEMON if metric.labels[:1] == ("service",)))
OURS = {label for metric in WITH_ITS_LABELS for label in metric.labels}
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=5),
    max_leaves=6,
)


def status_of(fleet):
    status = DaemonStatus(fleet.catalog)
    status.fleets[0] = fleet
    fleet.publish()
    return status


def exported(fleet):
    """The labels that every series of the service `s` has, besides perfward's own."""
    families = text_string_to_metric_families(exposition(status_of(fleet))().decode())
    series = [sample.labels for family in families for sample in family.samples if "service" in sample.labels]
    assert {labels["service"] for labels in series} == {"s"}
    (labels,) = {frozenset((k, v) for k, v in labels.items() if k not in OURS) for labels in series}
    return dict(labels)


def sending(labels):
    return lambda window: window.update(labels=labels)


def test_the_latest_labels_are_on_every_series_and_outlast_a_restart():
    web = Web()
    web.run(2, sending({"team": "payments", "tier": 1, "public": True}))
    assert exported(web.fleet) == {"team": "payments", "tier": "1", "public": "true"}  # with perfward_unjudged
    web.run(30, sending({"team": 'a"b\\n'}))
    web.run(1)
    assert web.message(start=web.time(0), routes={}, labels={"team": "of a duplicate"}).status == "duplicate"
    stored, restarted = defaultdict(dict), Fleet(web.fleet.catalog)
    for name, part, value in web.fleet.changes():
        stored[name] |= {part: value} if value else {}
    restarted.restore("s", stored["s"])
    assert exported(restarted) == {"team": 'a"b\\n'}
    web.run(1, sending({}))
    assert exported(web.fleet) == {}


@pytest.mark.parametrize(
    ("sent", "shown"),
    [
        (
            {"app.kubernetes.io/name": "a", "9": "b", "é": "c"},
            {"app_kubernetes_io_name": "a", "label_9": "b", "_": "c"},
        ),
        (
            {"service": "other", "exported_service": "other"},
            {"label_service": "other", "label_exported_service": "other"},
        ),
        ({"severity": "none", "__name__": "up"}, {"label_severity": "none", "label___name__": "up"}),
        (
            {"job": "a", "instance": "b", "alertname": "c"},
            {"label_job": "a", "label_instance": "b", "label_alertname": "c"},
        ),
        ({"a.b": "dotted", "a_b": "plain", "a~b": "later"}, {"a_b": "plain"}),
        ({"": "a", "empty": "", "null": None, "lines": "a\nb"}, {}),
    ],
)
def test_a_name_that_prometheus_cannot_take_or_that_means_something_is_changed(sent, shown):
    web = Web()
    web.run(1, sending(sent))
    assert exported(web.fleet) == shown


def test_no_label_of_a_service_can_take_the_name_of_one_of_ours():
    assert [name for name in OURS if label_name(name) == name] == []


@given(labels=JSON | st.dictionaries(st.text() | st.sampled_from(sorted(OURS)), JSON))
def test_a_throughput_window_is_accepted_whatever_its_labels_hold(small, labels):
    single = Single(small)
    assert isinstance(single.window(400, labels=labels), Verdict)
    assert all(label_name(name) == name for name in exported(single.fleet))


def test_past_the_caps_the_shortest_labels_are_kept(small):
    single = Single(small)
    single.window(400, labels={f"note{i}": "x" * 200 for i in range(9)} | {"team": "a", "essay": "x" * 201})
    kept = exported(single.fleet)
    assert (kept["team"], len(kept)) == ("a", 1 + MAX_CHARACTERS // 205)
    single.window(400, labels={f"n{i}": "x" for i in range(500)})
    assert len(exported(single.fleet)) == MAX_LABELS


def test_the_configuration_overrules_windows_and_its_first_entry_the_later_ones():
    web = Web()
    web.run(1, sending({"team": "sent", "zone": "a", "build": "17"}))
    entries = (
        Routing(("other",), {"team": "other"}, "none"),
        Routing(("s",), {"team": "first", "build": ""}),
        Routing(labels={"team": "last", "tier": "1"}, severity="warning"),
    )
    list(web.fleet.changes())
    web.fleet.use(Catalog(routing=entries))
    assert exported(web.fleet) == {"team": "first", "zone": "a", "tier": "1", "severity": "warning"}
    web.fleet.use(Catalog(routing=(Routing(severity="critical"), *entries)))
    assert "severity" not in exported(web.fleet)  # it is the rules' default


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("labels: {service: a}", "call it label_service"),
        ("labels: {my-team: a}", "call it my_team"),
        ("labels: {severity: info}", "beside labels"),
        ('labels: {team: "a\\tb"}', "printable"),
        ("severity: ''", "such as warning"),
    ],
)
def test_a_label_that_cannot_be_used_is_a_mistake_in_the_configuration(tmp_path, entry, message):
    (path := tmp_path / "c.yaml").write_text(f"routing:\n  - {entry}\n")
    with pytest.raises(InputError, match=f"line 2: routing.0: .*{message}"):
        read_config(path, {}, {})


def test_the_page_shows_them_as_text():
    web = Web()
    web.run(1, sending({"team": "<i>payments"}))
    assert "team: <b>&lt;i&gt;payments</b>" in service_page(status_of(web.fleet), "s", NOW)[0]
