"""Admission and state, for request windows."""

import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfward.detection.policy import Policy
from perfward.detection.sensitivity import Sensitivity
from perfward.fleet.catalog import Catalog, Entry
from perfward.fleet.fleet import Fleet
from perfward.model.verdict import Verdict
from perfward.wire.outcomes import Refusal
from tests.support.request_windows import NOW, Web, request_windows
from tests.support.simulated import EPOCH, WINDOW, as_line
from tests.support.single import USUAL, pages, served

CLEAN = {"count": 100, "errors": 2, "sum": 5.0, "buckets": {"0.05": 60, "0.1": 95}}


@pytest.mark.parametrize(
    ("routes", "code", "words"),
    [
        ([], "invalid", "routes must be an object"),
        ({"/": 5}, "invalid_route", "with a count"),
        ({"/": {"sum": 1}}, "missing_field", "count is missing"),
        ({"/": {"count": -1}}, "invalid_number", "zero or more"),
        ({"/": {"count": True}}, "invalid_number", "count"),
        ({"/": CLEAN | {"errors": 101}}, "invalid_route", "above count"),
        ({"/": CLEAN | {"sum": -1}}, "invalid_number", "sum"),
        ({"/": CLEAN | {"buckets": {"0.05": 60, "0.1": 35}}}, "invalid_route", "send cumulative counts"),
        ({"/": CLEAN | {"buckets": {"0.05": 60, "0.1": 135}}}, "invalid_route", "but count is 100"),
        ({"/": CLEAN | {"buckets": {"0.05": 60, "+Inf": 90}}}, "invalid_route", "but count is 100"),
        ({"/": CLEAN | {"buckets": {"0.05": float("nan")}}}, "invalid_number", "bucket '0.05'"),
        ({"/": CLEAN | {"buckets": {"1": 60, "1.0": 60}}}, "invalid_route", "only once"),
        ({"/": CLEAN | {"buckets": {"fast": 60}}}, "invalid_number", "bound"),
        ({"/": CLEAN | {"buckets": {str(i + 1): 1 for i in range(257)}}}, "too_large", "256 buckets"),
        ({"\x1b[2J": CLEAN}, "invalid_route", "printable"),
        ({f"/{i}": {"count": 1} for i in range(2001)}, "too_large", "routes may hold at most 2000"),
    ],
)
def test_an_impossible_window_is_rejected_with_its_reason(routes, code, words):
    web = Web()
    refusal = web.message(start=EPOCH, routes=routes)
    assert (refusal.reason_code, words in refusal.reason) == (code, True), refusal
    assert not web.fleet.services


@pytest.mark.parametrize("labels", [["a"], {"a": {"b": 1}}, {"a": "x" * 201}, {str(i): "" for i in range(33)}])
def test_labels_have_caps(labels):
    assert "label" in Web().message(start=EPOCH, routes={}, labels=labels).reason


@pytest.mark.parametrize(
    "written",
    [
        {"Count": "100", "Errors": "2", "Sum": "5", "Buckets": {"0.05": "60", "0.1": "95"}},
        CLEAN | {"count": 100.0, "errors": 2.0, "sum": 5},
        CLEAN | {"buckets": {"+Inf": 100, "1e-1": 95, "0.050": 60}},
        CLEAN | {"buckets": {"0": 0, "0.05": 60, "0.1": 95, "inf": 100.00001}, "p99": 1},
    ],
)
def test_a_route_reads_the_same_however_it_is_written(written):
    def verdicts(route):
        web = Web()
        return [web.message(start=EPOCH + i * WINDOW, routes={"/": route, "/idle": {"count": 0}}) for i in range(20)]

    assert verdicts(written) == verdicts(CLEAN)
    assert set(verdicts(CLEAN)[-1].signals) == {"latency", "errors", "traffic"}


sizes = st.sampled_from([0, 1e-12, 1e-8, 0.3, 1, 7, 1000, 1e9, 1e15, 1e30])
shares = st.sampled_from([0, 0.01, 0.5, 1])


@st.composite
def routes(draw):
    count, bounds = draw(sizes), sorted(draw(st.sets(st.sampled_from([1e-12, 1e-9, 0.1, 1, 1e6, 1e9]), max_size=3)))
    below = sorted(count * draw(shares) for _ in bounds)
    buckets = dict(zip(map(str, bounds), below, strict=True))
    return {"count": count, "errors": count * draw(shares), "sum": draw(sizes), "buckets": buckets}


@given(
    st.lists(
        st.tuples(
            st.dictionaries(st.sampled_from(["a", "b", "(other)"]), routes()),
            st.sampled_from([0.001, 300, 2e6]),
            st.sampled_from([{}, {"replicas": 1}, {"replicas": 10**9, "release": "x"}]),
            st.integers(1, 30),
        ),
        max_size=6,
    )
)
@pytest.mark.filterwarnings("error")
def test_extreme_windows_get_verdicts_that_are_plain_json(stretches):
    web = Web()
    for own, seconds, config, count in stretches:
        for _ in range(count):
            web.index += 1
            outcome = web.message(start=web.time(web.index), seconds=seconds, routes=own, config=config)
            assert isinstance(outcome, Verdict | Refusal)
            for signal in getattr(outcome, "signals", None) or {}:
                assert None not in json.loads(msgspec.json.encode(outcome.signals[signal])).values()


def test_a_service_restored_from_its_stored_parts_at_any_window_goes_on_the_same():
    lines = [as_line(window) for window in request_windows("s", 900, faults=[range(320, 345), range(700, 760)])]
    lines.insert(730, as_line({"service": "s", "kind": "accept"}))
    expected, stored, fleet = Fleet(Catalog()).handle_all(lines, NOW), {}, Fleet(Catalog())
    for i, line in enumerate(lines):
        assert fleet.handle(line, NOW) == expected[i], i
        stored |= {part: value for _, part, value in fleet.changes()}
        if i % 5 == 0:
            fleet = Fleet(Catalog())
            fleet.restore("s", {part: value for part, value in stored.items() if value is not None})
    assert pages([outcome for outcome in expected if isinstance(outcome, Verdict)]) == 2


def test_state_stops_growing_after_two_weeks():
    web, stored, sizes = Web(), {}, []
    for _ in range(4):
        web.run(2016)
        stored |= {part: value for _, part, value in web.fleet.changes()}
        sizes.append(sum(map(len, stored.values())))
    assert sizes[3] < 1.02 * sizes[2] < 80_000


def both(small, **sensitivity):
    web = Web(catalog=Catalog((Entry(small, Policy()),), sensitivities=(Sensitivity(**sensitivity),)))
    web.config = USUAL

    def run(count, health=1.0, **state):
        def edit(window):
            window |= {"throughput": served(400) * health, "workload": {"arrival_rate": 400}}

        return web.run(count, edit, **state)

    run(400)
    return run


@pytest.mark.parametrize(
    ("sensitivity", "paged"),
    [({}, [1, 1, 1]), ({"signals": ("throughput",)}, [0, 0, 1]), ({"signals": ("errors",)}, [1, 0, 0])],
)
def test_every_signal_of_a_window_is_judged_unless_it_is_turned_off(small, sensitivity, paged):
    run = both(small, **sensitivity)
    faults = {"failing": 0.5}, {"slower": {"*": 3}}, {"health": 0.7}
    assert [pages(run(6, **fault) + run(30)) for fault in faults] == paged


def test_throughput_and_requests_share_one_incident(small):
    run = both(small, signals=("throughput", "latency", "errors"))
    lost, failing, after = run(4, health=0.7), run(6, health=0.7, failing=0.5) + run(6, failing=0.5), run(20)
    assert (lost[-1].cause.signal, failing[-1].cause.signal) == ("throughput", "errors")
    assert (pages(lost + failing + after), after[-1].firing) == (1, False)
    assert {"throughput", "latency", "errors"} <= set(after[-1].signals)
    assert (pages(run(6, slower={"*": 3}) + run(20)), pages(run(6, health=0.7))) == (1, 1)


@pytest.mark.parametrize("blank", ["", [], {}, 0, False])
def test_an_optional_field_may_be_blank_and_an_unused_throughput_anything(blank):
    route = {"count": 9, "errors": blank, "refused": blank, "buckets": blank}
    fields = {"transitional": blank, "releases": blank, "throughput": "NaN"}
    verdict = Web().message(start=Web.time(0), routes={"/": route}, **fields)
    assert (verdict.reason_code, verdict.throughput) == ("warming_up", 0.03)


def test_a_fault_in_a_release_is_named_by_its_release_and_route():
    refusal = Web().message(start=Web.time(0), routes={}, releases={"1.0": {"r": {"sum": 1}}})
    assert refusal.reason == "release '1.0': route 'r': count is missing"
