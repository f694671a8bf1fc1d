"""What a page says of a simulated service."""

from perfward.service.silence import silences
from perfward.web.service_state import lead, state_of
from tests.support.request_windows import Web


def said(service):
    list(service.fleet.changes())
    service.fleet.publish()
    snapshot = service.fleet.snapshots["s"]
    own = state_of(snapshot, None)
    return own.pill, lead(own, snapshot.history, next(reversed(snapshot.history.incidents()), None))


def test_the_change_before_an_incident_outlasts_an_autoscalers_later_ones():
    web = Web()
    web.run(400)
    web.config = {"release": "1.0", "feature": "on"}
    web.run(2)
    web.run(3, slower={"*": 4})
    for replicas in range(20):
        web.config = web.config | {"replicas": replicas}
        web.run(1, slower={"*": 4})
    assert said(web)[1][1] == "Changed 10 min before it began: feature unset \u2192 on."


def test_a_small_difference_of_workload_is_not_blamed_and_a_setting_is_named(service):
    service.run(2, config={"release": "1.1"})
    service.run(3, 0.5, offered=408, config={"release": "1.1"})
    first, second = said(service)[1]
    assert (first.startswith("Throughput "), "arrival_rate" in first + second) == (True, False)
    assert second == "Changed 10 min before it began: release 1.0 \u2192 1.1."


def test_maintenance_ends_a_hang_at_once_and_is_none_itself(service):
    service.run(4, offered=0)
    assert said(service)[0] == "critical"
    service.message(kind="maintenance", until=service.time(service.index + 100), by="on-call")
    assert said(service) == ("maintenance", ["Put in maintenance by on-call. No window has come since."])
    service.run(50)
    service.run(20, offered=0)
    assert said(service)[0] == "maintenance"
    assert [silence.start for silence in silences(service.fleet.snapshots["s"].history.points(), 300)] == [
        service.time(288)
    ]
