"""What is critical and what is a warning, outages that page at once, and faults of single routes."""

import numpy as np
import pytest

from perfward.model.times import timestamp
from perfward.wire.outcomes import Glanced
from tests.support.request_windows import NOW, Web
from tests.support.simulated import WINDOW, as_line
from tests.support.single import firing, pages

DAY = 288
MILD, SEVERE = {"slower": {"*": 1.45}}, {"slower": {"*": 3}}


def story(verdicts):
    """A letter for each window: w for a warning, C for critical."""
    return "".join({"warning": "w", "critical": "C"}.get(verdict.severity, ".") for verdict in verdicts)


@pytest.fixture
def week():
    web = Web()
    web.run(7 * DAY + DAY // 2)
    return web


@pytest.mark.parametrize(
    ("state", "severity"),
    [
        (MILD, "warning"),
        (SEVERE, "critical"),
        ({"slower": {"POST /pay": 2.2}}, "warning"),
        ({"slower": {"POST /pay": 5}}, "critical"),
        ({"failing": 0.035}, "warning"),
        ({"failing": 0.06}, "critical"),
        ({"stalled": 0.03}, "warning"),
        ({"stalled": 0.2}, "critical"),
        ({"busier": {"*": 0.1}}, "critical"),
    ],
)
def test_the_size_of_the_effect_decides(web, state, severity):
    verdicts = web.run(12, **state)
    assert {verdict.severity for verdict in verdicts if verdict.firing} == {severity}
    assert not any(verdict.severity for verdict in verdicts if not verdict.firing)


@pytest.mark.parametrize(("health", "expected"), [(0.85, ".www"), (0.5, ".CCC"), (0, "CCCC")])
def test_throughput_has_the_same_rule(service, health, expected):
    assert story(service.run(4, health)) == expected


@pytest.mark.parametrize(
    ("sensitivity", "state", "severity"),
    [
        ({"critical_effect": {"latency": 0.2}}, MILD, "critical"),
        ({"critical_effect": {"latency": 5}}, SEVERE, "warning"),
        ({"critical_effect": {"traffic": 2}}, {"busier": {"*": 0}}, "warning"),
        ({"critical_requests": 10**6}, {"failing": 1}, "warning"),
    ],
)
def test_the_sizes_are_the_users(sensitivity, state, severity):
    web = Web(**sensitivity)
    web.run(3 * DAY + DAY // 2)
    assert web.run(6, **state)[-1].severity == severity


def test_a_quiet_services_outage_is_critical_once_it_has_touched_enough_requests():
    web = Web(rate=0.02)
    web.run(3 * DAY + DAY // 2)
    assert story(web.run(8, failing=1)).strip(".").replace("ww", "w").startswith("w")
    assert web.run(1, failing=1)[0].severity == "critical"


def test_a_night_that_is_no_slower_than_a_noon_is_a_warning():
    def by_load(window):
        rate = sum(route["count"] for route in window["routes"].values()) / 300
        for route in window["routes"].values():
            route.update(sum=route["sum"] * rate / 12, buckets=None)

    web = Web()
    web.run(7 * DAY + 12, by_load)
    assert web.run(6, by_load, **SEVERE)[-1].severity == "warning"
    web.run(DAY // 2 - 6, by_load)
    assert web.run(3, by_load, **SEVERE)[-1].severity == "critical"


def test_a_warning_that_grows_pages_within_its_incident_and_does_not_flap(week):
    verdicts = week.run(12, **MILD)
    for _ in range(5):
        verdicts += week.run(3, **SEVERE) + week.run(9, **MILD)
    verdicts += week.run(48, **MILD)
    told = story(verdicts)
    assert (told[11:14], set(told[13:110]), told[-1], pages(verdicts)) == ("wwC", {"C"}, "w", 1)
    assert verdicts[13].cause.signal == "latency"


def test_a_warning_that_returns_within_a_day_is_the_same_incident_and_its_alert_stays(week):
    def run(count, **state):
        return [week.fleet.handle(as_line(week.next_window(**state)), week.time(week.index)) for _ in range(count)]

    first, pause = run(12, **MILD), run(200)
    assert (pause[-1].firing, week.snapshot().alert_severity(week.time(week.index))) == (False, "warning")
    again = run(12, **MILD) + run(DAY + 30)
    assert week.snapshot().alert_severity(week.time(week.index)) is None
    assert (pages(first + again), pages(first + week.run(12, **MILD))) == (1, 2)


def test_a_page_that_has_resolved_never_fires_again_under_its_id(week):
    verdicts = week.run(4, **SEVERE) + week.run(8) + week.run(4, **SEVERE)
    assert (story(verdicts), pages(verdicts)) == (".CCCCCCCC....CCC", 2)


@pytest.mark.parametrize("state", [{"failing": 0.8}, {"busier": {"*": 0}}, {"slower": {"*": 20}}])
def test_overwhelming_evidence_pages_on_its_first_window(web, state):
    assert story(web.run(1, **state) + web.run(14)) == 13 * "C" + ".."


def early(web, **fields):
    return web.message(kind="early", start=timestamp(web.time(web.index) + 30_000), seconds=120, **fields)


def test_an_early_record_pages_and_its_window_goes_on_with_that_incident(week):
    outcome = early(week, routes={"GET /cart": {"count": 4000, "errors": 3000}})
    assert (outcome.paged.severity, outcome.paged.cause.summary) == ("critical", "errors 75% against 0.1% expected")
    assert (week.snapshot().severity, week.snapshot().last) == ("critical", week.time(week.index) - WINDOW)
    assert early(week, routes={"GET /cart": {"count": 4000, "errors": 4000}}) == Glanced("s", None)
    verdicts = week.run(3, failing=1) + week.run(14)
    assert ({v.incident_id for v in verdicts}, verdicts[-1].firing) == ({outcome.paged.incident_id, None}, False)
    assert len(week.snapshot().history.incidents()) == 1


@pytest.mark.parametrize(
    "fields",
    [
        {"routes": {"GET /cart": {"count": 4000, "errors": 800}}},
        {"routes": {"GET /cart": {"count": 60, "errors": 60}}, "partial": True},
        {"routes": {"/new": {"count": 4000, "sum": 10**6}}},
    ],
)
def test_an_early_record_that_is_not_overwhelming_changes_nothing(week, fields):
    before = week.fleet.services["s"].parts()
    assert early(week, **fields) == Glanced("s", None)
    assert week.fleet.services["s"].parts() == before


def test_an_early_record_is_ignored_when_it_is_old_or_planned_or_of_no_service(week):
    assert week.message(kind="early", start=week.time(week.index - 5), routes={}) == Glanced("s", None)
    assert week.message(kind="early", service="t", start=week.time(week.index), routes={}) == Glanced("t", None)
    week.message(kind="maintenance", until=NOW)
    assert (early(week, routes={}), list(week.fleet.services)) == (Glanced("s", None), ["s"])


def test_an_early_page_that_was_called_false_does_not_come_again(week):
    assert early(week, routes={}).paged
    week.message(kind="false_page")
    week.run(100)
    before = week.fleet.services["s"].parts()
    assert (early(week, routes={}).paged, week.fleet.services["s"].parts()) == (None, before)


def test_the_page_for_a_service_that_is_down_outlasts_its_windows(week):
    now = week.time(week.index + 1)
    week.fleet.handle(as_line({"service": "s", "start": now - WINDOW, "routes": {}, "down": True}), now)
    assert [week.snapshot().as_of(now + hours * 12 * WINDOW).severity for hours in (0, 6, 25)] == [
        "critical",
        "critical",
        None,
    ]


def with_quiet_route(failing, count=3):
    random = np.random.default_rng(1)

    def edit(window):
        if requests := int(random.poisson(count)):
            window["routes"]["POST /reset"] = {"count": requests, "errors": int(random.binomial(requests, failing))}

    return edit


@pytest.mark.parametrize(("count", "within"), [(3, 8), (0.5, 48)])
def test_the_failures_of_a_quiet_route_add_up(count, within):
    web = Web()
    assert pages(web.run(3 * DAY, with_quiet_route(0.1, count))) == 0
    during, after = web.run(DAY, with_quiet_route(1, count)), web.run(48, with_quiet_route(0.1, count))
    assert (all(firing(during[within:])), pages(during + after), after[-1].firing) == (True, 1, False)
    assert (during[within].cause.routes, during[within].severity) == (["POST /reset"], "warning")


def test_a_busy_route_that_stops_is_named_and_in_time_taken_as_retired(week):
    verdicts = week.run(DAY, busier={"GET /cart": 0})
    assert (verdicts[1].cause.signal, verdicts[1].cause.routes, verdicts[1].severity) == (
        "traffic",
        ["GET /cart"],
        "critical",
    )
    assert verdicts[1].signals["traffic"].observed < verdicts[1].signals["traffic"].limit
    assert (pages(verdicts), all(firing(verdicts[1:72])), verdicts[-1].firing) == (1, True, False)


def test_a_route_that_has_stopped_once_is_still_watched(week):
    assert pages([verdict for _ in range(2) for verdict in week.run(12, busier={"GET /cart": 0}) + week.run(DAY)]) == 2


@pytest.mark.parametrize("windows", [1, 4])
@pytest.mark.parametrize("name", ["GET /v2/cart", "GET /search"])
def test_a_route_whose_requests_move_to_another_is_no_alert(week, name, windows):
    def moved(share):
        def edit(window):
            routes, other = window["routes"], window["routes"].get(name, {"count": 0})
            routes[name] = {"count": other["count"] + share * routes["GET /cart"]["count"]}
            routes["GET /cart"] = {"count": (1 - share) * routes["GET /cart"]["count"]}

        return edit

    verdicts = [week.run(1, moved((step + 1) / windows))[0] for step in range(windows)]
    assert pages(verdicts + week.run(DAY, moved(1))) == 0


def test_a_route_that_rests_each_night_is_not_missed():
    web = Web()
    days = [web.run(DAY - 3) + web.run(3, busier={"GET /cart": 0}) for _ in range(5)]
    assert pages([verdict for day in days for verdict in day]) == 0


def test_a_second_fault_is_said_with_its_own_start(week):
    first, second = week.run(24, **MILD), week.run(3, failing=0.2, **MILD)
    cause = second[-1].cause
    assert [(fault.signal, fault.start) for fault in cause.faults] == [
        ("errors", second[0].start),
        ("latency", first[0].start),
    ]
    assert (cause.signal, pages(first + second), second[-1].severity) == ("errors", 1, "critical")
    assert f"from {second[0].start[11:16]} UTC; also latency" in week.snapshot().history.state.cause.summary


def test_a_slowdown_with_a_lull_in_it_is_a_warning(week):
    mild = {"slower": {"*": 1.38}}
    assert story(week.run(3, **mild) + week.run(9) + week.run(4, **mild)).strip(".").startswith("w")


def test_a_slowdown_on_the_mornings_rise_is_not_taken_for_a_surge():
    def day(number, slower):
        for i in range(DAY):
            count = 5000 + 6000 * min(max(i - 90, 0) / 12, 2) * (i < 240)
            seconds = 0.05 * count * random.lognormal(0, 0.03) * (slower if 91 <= i < 110 else 1)
            yield web.message(start=web.time(number * DAY + i), routes={"all": {"count": count, "sum": seconds}})

    web, random = Web(), np.random.default_rng(1)
    assert pages([verdict for number in range(7) for verdict in day(number, 1)]) == 0
    assert list(day(7, 2))[93].firing


def test_a_constant_count_has_no_small_p_values():
    web = Web()
    verdicts = [web.message(start=web.time(i), routes={"all": {"count": 1501}}) for i in range(7 * DAY)]
    assert min(verdict.signals["traffic"].p_value for verdict in verdicts[DAY:]) > 0.05
