"""The alert alone. In a pattern, `x` is a bad window and `.` a good one; in a phase, `F` is firing."""

import pytest

from perfward.alerting.joint import joint_observation
from perfward.detection.alert import Alert, Observation, advance
from perfward.detection.policy import Policy


def alerts(pattern, bad, good=None, **policy):
    alert, found = Alert(), []
    for i, mark in enumerate(pattern):
        alert = advance(alert, bad if mark == "x" else good or Observation(False), Policy(**policy), f"at {i}")
        found.append(alert)
    return found


def phases(pattern, bad, good=None, **policy):
    return "".join(
        {"inactive": ".", "pending": "p", "firing": "F"}[a.phase] for a in alerts(pattern, bad, good, **policy)
    )


@pytest.mark.parametrize(
    ("pattern", "loss", "expected"),
    [
        ("x...", 1.0, "pp.."),
        ("xxx...", 0.2, "pFFF.."),
        ("xx....", 0.2, "pFFF.."),
        ("xx..xx..xx.....", 0.2, "pFFFFFFFFFFFF.."),
        ("x..x..x..x.....", 1.0, "pp.pp.FFFFFFF.."),
        ("x..x..x..x.....", 0.2, "pp.pp.pp.pp...."),
    ],
)
def test_phases(pattern, loss, expected):
    assert phases(pattern, Observation(True, loss=loss)) == expected


def test_fire_after_and_clear_after_are_kept():
    assert phases("xxxxx....", Observation(True, loss=1.0), fire_after=4, clear_after=3) == "pppFFFF.."


@pytest.mark.parametrize(("quiet", "gap"), [(3, 3), (10, 10), (12, 0)])
def test_an_alert_that_comes_back_soon_has_a_new_id_and_remembers_the_gap(quiet, gap):
    found = alerts("xxx" + "." * quiet + "xx", Observation(True, loss=0.2))
    assert (found[-3].incident_id, found[-1].incident_id, found[-1].gap) == (None, f"at {quiet + 4}", gap)


@pytest.mark.parametrize("loss", [0.0, 1.0])
def test_windows_with_no_weight_never_fire(loss):
    assert set(phases("x" * 50 + "x." * 50, Observation(True, 0.0, loss=loss))) == {"."}


def test_a_confirmed_run_fires_at_once_and_its_patience_alone_ends_it():
    bad, good = Observation(True, 0.0, True, 4), Observation(False, 0.0, False, 4)
    assert phases("x...x.....", bad, good) == "FFFFFFFF.."


def test_an_alert_comes_to_rest():
    assert alerts("xxx" + "." * 12, Observation(True, loss=1.0))[-1] == Alert()


def test_a_window_of_both_kinds_keeps_its_loss_of_throughput():
    assert joint_observation([Observation(True, loss=0.5), Observation(False, 0.0)]) == Observation(True, loss=0.5)


def test_an_incident_has_a_cause_whichever_kind_of_window_follows(service):
    service.run(3, 0.5)
    verdict = service.message(start=service.time(service.index), routes={"/": {"count": 100, "sum": 5}})
    assert (verdict.firing, verdict.cause.signal) == (True, "throughput")
