"""`correct false-page`, and maintenance that recurs, on simulated services of both kinds."""

import pytest

from perfward.alerting.maintenance import MOST
from perfward.model.times import DAY, HOUR
from perfward.wire.outcomes import Refusal
from tests.support.request_windows import Web
from tests.support.single import firing, pages


@pytest.fixture(params=["requests", "throughput"])
def case(request, service):
    """A service with a healthy day behind it, and a way to give it windows that are this many times as slow."""
    if request.param == "throughput":
        return service, lambda count, factor=1: service.run(count, 1 / factor)
    web = Web()
    web.run(600)
    return web, lambda count, factor=1: web.run(count, slower={"*": factor})


def called_false(case):
    service, run = case
    assert pages(run(6, 2) + run(100)) == 1
    assert "was a false page" in service.message(kind="false-page", by="on-call").result
    return run


def test_without_it_the_like_of_an_incident_pages_again(case):
    _, run = case
    assert pages(run(6, 2) + run(100) + run(6, 2)) == 2


def test_the_like_of_a_false_page_does_not_page(case):
    run = called_false(case)
    verdicts = run(6, 2) + run(100) + run(7, 2.1) + run(20)
    assert pages(verdicts) == 0
    assert verdicts[1].reason_code == "false_page"


def test_a_larger_one_pages_at_once(case):
    assert firing(called_false(case)(3, 6))[1]


def test_a_longer_one_pages_once_it_has_outlasted_it(case):
    assert firing(called_false(case)(20, 2)).index(True) in range(9, 14)


def test_another_signal_pages():
    web = Web()
    web.run(600)
    called_false((web, lambda count, factor=1: web.run(count, slower={"*": factor})))
    assert web.run(3, failing=0.2)[-1].firing


def test_it_lapses_after_a_month(case):
    run = called_false(case)
    case[0].index += 31 * 288
    run(24)
    assert pages(run(6, 2)) == 1


def test_a_drop_of_its_time_takes_it_back(case):
    service, run = case
    first = service.time(service.index)
    called_false(case)
    service.message(kind="drop", since=first, until=first + 1)
    run(24)
    assert pages(run(6, 2)) == 1


def test_it_ends_an_open_incident_which_is_not_shown_as_a_recovery(case):
    service, run = case
    run(6, 2)
    service.message(kind="false_page", by="on-call")
    service.fleet.publish()
    snapshot = service.fleet.snapshots["s"]
    overruled = snapshot.history.incidents()[-1].overruled
    assert (snapshot.firing, overruled.kind, overruled.by) == (False, "false_page", "on-call")


def test_an_earlier_incident_can_be_named_and_leaves_the_open_one_alone(case):
    service, run = case
    earlier = run(6, 2)[-1].incident_id
    run(100)
    run(4, 6)
    assert earlier in service.message(kind="false_page", incident=earlier).result
    service.fleet.publish()
    snapshot = service.fleet.snapshots["s"]
    assert (snapshot.firing, [bool(i.overruled) for i in snapshot.history.incidents()]) == (True, [True, False])


def test_it_needs_an_incident(case):
    service, run = case
    assert service.message(kind="false_page").reason_code == "unknown_incident"
    known = run(6, 2)[-1].incident_id
    assert known in service.message(kind="false_page", incident="s@yesterday").reason


def test_maintenance_recurs_until_it_is_ended(service):
    since = service.time(service.index + 12)
    assert "every day" in service.message(kind="maintenance", since=since, until=since + HOUR, every="1d").result
    unjudged = [i for i, verdict in enumerate(service.run(3 * 288)) if verdict.reason_code == "maintenance"]
    assert unjudged == [day * 288 + 12 + i for day in range(3) for i in range(12)]
    service.message(kind="maintenance", end=True)
    assert {verdict.status for verdict in service.run(30)} == {"normal"}


@pytest.mark.parametrize("fields", [{"until": DAY}, {"since": 1_767_000_000, "until": 1_767_000_000 + 86_400}])
def test_maintenance_that_would_never_end_cannot_recur(service, fields):
    assert service.message(kind="maintenance", every="1d", **fields).reason_code == "invalid_time"


def test_no_maintenance_evicts_another(service):
    first = service.time(service.index)
    outcomes = [
        service.message(kind="maintenance", since=first + i * DAY, until=first + i * DAY + HOUR)
        for i in range(MOST + 1)
    ]
    assert [isinstance(outcome, Refusal) for outcome in outcomes] == [False] * MOST + [True]
    assert "--every" in outcomes[-1].reason
    assert service.run(1)[0].reason_code == "maintenance"


@pytest.mark.parametrize("fields", [{"service": "content/*"}, {"service": "mistyped", "existing": True}])
def test_maintenance_does_not_create_a_service_by_mistake(service, fields):
    assert service.message(kind="maintenance", until=service.time(999), **fields).reason_code == "unknown_service"
    assert list(service.fleet.services) == ["s"]


def test_a_large_false_page_does_not_excuse_one_twice_as_large(case):
    service, run = case
    run(6, 4)
    run(100)
    service.message(kind="false_page")
    assert run(3, 8)[-1].firing
