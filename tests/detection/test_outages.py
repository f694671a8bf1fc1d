"""An outage never becomes normal: not by recurring, and not by being there first. All services are simulated."""

import pytest

from tests.detection.test_request_signals import refusing
from tests.support.request_windows import Web
from tests.support.single import Single, firing, pages

DAY = 288
FAILS_FAST = {"failing": 0.99, "slower": {"*": 0.02}}


@pytest.mark.parametrize(
    ("signal", "edit", "state"),
    [
        ("errors", None, {"failing": 1}),
        ("errors", None, {"failing": 0.1}),
        ("errors", refusing(cart=9, search=9, pay=9), {"busier": {"*": 0.1}}),
        ("errors", refusing(cart=2.3, search=2.3, pay=2.3), {"busier": {"*": 0.3}}),
        ("latency", None, {"slower": {"POST /pay": 100}}),
        ("tail", None, {"stalled": 0.4}),
        ("traffic", None, {"busier": {"*": 0}}),
        ("traffic", None, {"busier": {"*": 0.05}}),
        ("latency", None, {"slower": {"*": 50}}),
    ],
)
@pytest.mark.parametrize("windows", [4, 18])
def test_an_outage_at_the_same_time_pages_every_day(web, signal, edit, state, windows):
    web.run(72)
    for _ in range(9):
        assert web.run(windows, edit, **state)[2].cause.signal in (signal, "traffic" if edit else signal)
        assert not web.run(DAY - windows)[12].firing


def test_so_does_one_from_a_services_first_day():
    web = Web()
    days = [web.run(168) + web.run(4, failing=1) + web.run(DAY - 172) for _ in range(6)]
    assert [day[170].firing for day in days] == [True] * 6


@pytest.mark.parametrize(
    ("first", "count", "state"),
    [
        (0, 2, FAILS_FAST),
        (3, 2, FAILS_FAST),
        (0, 5, FAILS_FAST),
        (0, 2, {"slower": {"*": 0.02}}),
        (0, 3, {"slower": {"*": 0.02}}),
        (0, 2, {"slower": {"*": 50}}),
        (0, 2, {"failing": 0.4, "slower": {"*": 0.6}}),
        (0, 2, {"failing": 0.99, "slower": {"*": 300}}),
        (0, 2, {"stalled": 0.3}),
    ],
)
def test_a_bad_start_neither_pages_for_ever_nor_hides_a_fault(first, count, state):
    web = Web()
    assert pages(web.run(first) + web.run(count, **state) + web.run(3 * DAY)) == 0
    (last,) = web.run(1)
    assert last.signals["latency"].expected == pytest.approx(last.signals["latency"].observed, rel=0.15)
    assert last.signals["errors"].expected == pytest.approx(0.001, abs=0.001)
    for fault in ({"slower": {"*": 2}}, {"failing": 0.05}, {"stalled": 0.04}):
        assert web.run(4, **fault)[-1].firing
        web.run(60)


def test_a_service_that_is_down_from_its_first_window_pages_until_it_works():
    web = Web()
    down, up = web.run(DAY, **FAILS_FAST), web.run(2 * DAY)
    assert (all(firing(down[8:])), down[-1].cause.signal, any(firing(up[8:]))) == (True, "errors", False)
    assert web.run(4, slower={"*": 2})[-1].cause.signal == "latency"


def test_unless_an_operator_accepts_that():
    web = Web()
    web.run(12, **FAILS_FAST)
    web.message(kind="accept")
    assert pages(web.run(DAY, **FAILS_FAST) + web.run(DAY)) == 0


def test_the_end_of_failures_that_took_no_time_is_no_slowdown():
    web = Web()
    assert pages(web.run(3 * DAY, failing=0.4, slower={"*": 0.6}) + web.run(3 * DAY)) == 0


def test_nor_do_two_first_windows_set_a_reference_of_throughput(small):
    service = Single(small)
    assert pages(service.run(2, 20) + service.run(DAY)) == 0
    assert service.run(2, 0.8)[-1].firing
