import pytest

from tests.support.single import Single, firing, served


def test_accept_makes_the_present_level_normal_and_a_further_loss_still_fires(service):
    service.run(10, 0.7)
    assert service.message(kind="accept").result.startswith("accepted")
    verdicts = service.run(50, 0.7) + service.run(20, 0.7, offered=200)
    assert {(verdict.status, verdict.firing) for verdict in verdicts} == {("normal", False)}
    assert service.run(2, 0.55, offered=200)[1].firing


def test_drop_removes_what_was_learned_in_the_range_and_nothing_else(service):
    new, since = {"threads": 32}, service.time(service.index)
    service.run(100, health=1.5, config=new)  # say, errors counted as work
    until = service.time(service.index - 1)
    assert service.run(3, config=new)[-1].firing
    assert service.message(kind="drop", since=since, until=until).result == "dropped 1 of 2 references"
    verdicts = service.run(10, config=new)
    assert not any(firing(verdicts))
    assert verdicts[0].reference.first == "2026-01-05T00:00:00Z"
    assert verdicts[-1].expected == pytest.approx(served(400, 32), rel=0.04)


def test_dropping_every_reference_starts_a_new_warm_up(service):
    service.message(kind="drop", since=0, until=service.time(999))
    assert [verdict.status for verdict in service.run(7, 0.5)] == ["unknown"] * 6 + ["normal"]


def test_maintenance_is_neither_judged_nor_learned_from(service):
    service.message(kind="maintenance", since=service.time(290), until=service.time(400))
    verdicts = service.run(2) + service.run(110, 0.3) + service.run(2, 0.3)
    assert [verdict.reason_code == "maintenance" for verdict in verdicts] == [False] * 2 + [True] * 110 + [False] * 2
    assert firing(verdicts) == [False] * 113 + [True]


def test_maintenance_silences_an_open_incident_and_can_be_ended_early(service):
    service.run(3, 0.3)
    service.message(kind="maintenance", until=service.time(9999))
    assert not any(firing(service.run(3, 0.3)))
    service.message(kind="maintenance", end=True)
    assert service.run(2, 0.3)[1].firing


def test_maintenance_can_precede_the_first_window(small):
    service = Single(small)
    service.message(kind="maintenance", until=service.time(2))
    assert [verdict.reason_code for verdict in service.run(3)] == ["maintenance", "maintenance", "warming_up"]


def test_forget_removes_all_state_but_the_audit_trail(service):
    stored = {part: value for _, part, value in service.fleet.changes()}
    service.run(40, config={"threads": 16})
    service.message(kind="forget", by="ops")
    stored |= {part: value for _, part, value in service.fleet.changes()}
    assert [part for part, value in stored.items() if value] == ["audit/0"]
    assert service.run(1)[0].reason_code == "warming_up"


def test_a_correction_that_is_delivered_twice_is_applied_once(service):
    service.message(kind="forget", id="x")
    service.run(10)
    assert service.message(kind="forget", id="x").status == "duplicate"
    assert service.run(1)[0].status == "normal"


@pytest.mark.parametrize(
    ("record", "code"),
    [
        ({"kind": "accept", "service": "typo"}, "unknown_service"),
        ({"kind": "reboot"}, "unknown_kind"),
        ({"kind": "drop", "since": 5}, "missing_field"),
        ({"kind": "drop", "since": 5, "until": 4}, "invalid_time"),
        ({"kind": "maintenance"}, "missing_field"),
    ],
)
def test_an_unusable_correction_is_rejected(service, record, code):
    assert service.message(**record).reason_code == code


def test_maintenance_resolves_an_alert_even_if_no_window_follows(service):
    service.run(3, 0.3)
    service.message(kind="maintenance", until=service.time(9999))
    assert not service.fleet.services["s"].firing


def test_accept_after_maintenance_takes_the_level_that_it_left(service):
    service.message(kind="maintenance", until=service.time(298))
    service.run(10, 0.5)
    service.message(kind="accept")
    assert not any(firing(service.run(20, 0.5)))
