import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfward.detection.policy import Policy
from perfward.errors import InputError
from perfward.fleet.catalog import Catalog, Entry
from perfward.fleet.fleet import Fleet
from perfward.model.space import Continuous
from perfward.model.times import DAY
from perfward.model.verdict import Verdict
from perfward.wire.outcomes import Refusal, refusal_record
from perfward.wire.verdicts_file import to_json
from tests.support.single import NOW, Single


@pytest.mark.parametrize("throughput", [float("nan"), float("inf"), -1, None, "", "NaN", True, [], 10**400])
def test_a_throughput_that_is_no_number_is_rejected_and_never_read_as_zero(service, throughput):
    refusals = [service.window(throughput) for _ in range(3)]
    code = "missing_field" if throughput is None else "invalid_number"
    assert {(refusal.status, refusal.reason_code) for refusal in refusals} == {("rejected", code)}
    assert "throughput" in refusals[0].reason
    assert not service.run(1)[0].firing


@pytest.mark.parametrize(
    ("change", "code", "named"),
    [
        ({"workload": {}}, "missing_parameter", "arrival_rate"),
        ({"workload": {"arrival_rate": float("nan")}}, "invalid_number", "arrival_rate"),
        ({"workload": {"arrival_rate": -5}}, "invalid_number", "arrival_rate"),
        ({"workload": {"arrival_rate": 5, "threads": 1}}, "invalid_parameter", "config"),
        ({"config": {"threads": None}}, "invalid_parameter", "threads"),
        ({"config": {"threads": float("inf")}}, "invalid_number", "threads"),
        ({"config": {str(i): i for i in range(300)}}, "too_large", "256"),
        ({"metrics": {str(i): i for i in range(1001)}}, "too_large", "1000"),
        ({"metrics": {"a": [0] * 10_001}}, "too_large", "10000"),
        ({"x": json.loads("[" * 9 + "]" * 9)}, "too_large", "nested"),
        ({"x": "x" * 300_000}, "too_large", "KiB"),
        ({"start": "2026-01-05T00:00:00"}, "invalid_time", "zone"),
        ({"start": "01/02/2026"}, "invalid_time", "2026-01-05T00:05:00Z"),
        ({"start": NOW + DAY}, "future", "clock"),
        ({"seconds": 0}, "invalid_number", "seconds"),
        ({"service": "a\nb"}, "invalid_service", "printable"),
    ],
)
def test_a_rejection_names_its_cause(small, change, code, named):
    refusal = Single(small).window(100, **change)
    assert (refusal.status, refusal.reason_code) == ("rejected", code)
    assert named in refusal.reason


def test_duplicate_and_late_windows_give_no_verdict(service):
    service.index += 1
    service.run(3)
    outcomes = [service.window(1, start=service.time(index)) for index in (291, 290, 288)]
    assert [outcome.status for outcome in outcomes] == ["duplicate", "duplicate", "late"]


@pytest.mark.parametrize("before", [0, 1, 100])
@pytest.mark.parametrize("strays", [[50_000], [50_000, 50_001, 50_002], [500, 90_000]])
def test_a_clock_that_is_wrong_but_not_in_the_future_does_not_blind_a_service(small, before, strays):
    service = Single(small)
    service.run(before)
    for index in strays if before else strays[:1]:
        service.run(1, start=service.time(index))
    verdicts = service.run(20) + service.run(2, 0.5)
    assert all(isinstance(verdict, Verdict) for verdict in verdicts)
    assert verdicts[-1].firing
    assert service.run(1, start=service.time(strays[0]))[0].status == "duplicate"


def test_windows_that_fill_a_gap_do_not_resolve_a_later_incident(service):
    service.index += 100
    service.run(3, 0.5)
    assert {service.run(1, start=service.time(index))[0].status for index in (288, 289)} == {"late"}
    assert service.run(1, 0.5)[0].firing


def test_an_amount_too_many_steps_from_zero_to_be_stored_is_rejected():
    with pytest.raises(InputError, match="steps of zero"):
        Continuous("share", "workload", 0.1, geometric=False).read(1e18)


def test_services_beyond_the_cap_are_rejected_and_the_others_go_on(service):
    service.fleet.use(replace(service.fleet.catalog, max_services=2))
    assert [service.window(400, service=name).reason_code for name in "ab"] == ["warming_up", "too_many_services"]
    assert service.run(1)[0].status == "normal"


def test_the_first_matching_pattern_picks_the_bundle(small, shop):
    service = Single(small)
    service.fleet = Fleet(Catalog((Entry(shop, Policy(), ("shop-*",)), Entry(small, Policy(), ("s*",))), ("spam",)))
    assert service.window(1, service="search").bundle_id == small.id
    codes = [service.window(1, service=name).reason_code for name in ("shop-1", "other", "spam")]
    assert codes == ["missing_parameter", "no_bundle", "excluded"]


extremes = st.sampled_from([0, 1e-300, 1e-18, 1e-9, 0.003, 1, 400, 1e9, 1e18, 1e300, -1]) | st.floats(1, 2000)
anything = st.recursive(st.none() | st.booleans() | st.floats() | st.integers() | st.text(), st.lists, max_leaves=3)
odd_windows = st.fixed_dictionaries(
    {"throughput": extremes, "offered": extremes, "count": st.integers(1, 7)},
    optional={
        "config": st.fixed_dictionaries({}, optional={"threads": extremes | anything, "release": anything}),
        "seconds": st.sampled_from([0.001, 1, 2e6]),
        "transitional": st.booleans(),
        "kind": st.sampled_from(["accept", "forget", "window"]),
    },
)


@given(st.lists(odd_windows, min_size=10, max_size=40), st.integers(0, 20))
def test_no_window_however_odd_breaks_the_detector(small, records, healthy):
    service = Single(small)
    service.run(healthy)
    for record in records:
        for _ in range(record["count"]):
            outcome = service.window(**{name: value for name, value in record.items() if name != "count"})
            if isinstance(outcome, Verdict) and outcome.status != "unknown":
                written = json.loads(to_json(outcome))
                assert 0 < written["p_value"] <= 1
                assert 0 <= written["lower"] <= written["expected"]
                assert outcome.status == "normal" or outcome.p_value <= 0.02
        assert all(part for _, part, _ in service.fleet.changes())


@given(st.binary() | st.sampled_from([b"[" * 99_999, b'{"service":"\\ud800"}', b'{"service":' + b"9" * 9999 + b"}"]))
def test_any_bytes_give_a_refusal_that_can_be_stored(small, message):
    refusal = Single(small).fleet.handle(message, NOW)
    assert isinstance(refusal, Refusal)
    assert json.loads(refusal_record(refusal, message))["reason"]
