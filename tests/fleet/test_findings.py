"""Suspect metrics and lasting shifts, as the daemon finds them."""

from collections import defaultdict

import numpy as np
import pytest

from perfward.diagnosis import summaries
from perfward.fleet.fleet import Fleet
from perfward.fleet.shared_shifts import shared_shifts
from perfward.fleet.status import DaemonStatus
from perfward.model.times import HOUR, read_time
from perfward.web.pages import Search, fleet_page, service_page
from perfward.web.service_metrics import service_lines
from tests.fleet.test_state import restored, save
from tests.support.simulated import as_line
from tests.support.single import NOW, Single, pages

DAY = 288


def with_metrics(single, count, health=1.0, wait=2.0, offered=400.0):
    """`cpu` follows the load, and `gc` is wild all the time."""
    verdicts = []
    for _ in range(count):
        noise = single.random.lognormal
        metrics = {"<wait>": list(wait * noise(0, 0.2, 30)), "cpu": offered * noise(0, 0.03), "gc": noise(0, 1.5)}
        verdicts += single.run(1, health, offered, metrics=metrics | {"broken": None, "text": "x", "flag": True})
    return verdicts


def shifts(verdicts):
    return [verdict.shift for verdict in verdicts if verdict.shift]


def wandering(single, count, health, service="s", offered=lambda _: 400.0):
    """With 2% noise that is autocorrelated."""
    verdicts, noise = [], 0.0
    for i in range(count):
        noise = 0.8 * noise + single.random.normal(0, 0.02 * 0.6)
        verdicts += single.run(1, health * np.exp(noise), offered(i), noise=0, service=service)
    return verdicts


def daily(i):
    return 300 - 200 * np.cos(2 * np.pi * i / DAY)


def test_an_incident_names_the_metric_that_moved_and_not_one_that_follows_the_load(small):
    single = Single(small)
    with_metrics(single, 30, offered=400)
    with_metrics(single, 30, offered=100)
    with_metrics(single, 4, offered=400)
    pending, *firing = with_metrics(single, 5, health=0.7, wait=3.5)
    assert not pending.suspects
    assert [verdict.suspects[0].metric for verdict in firing] == ["<wait>"] * 4
    top = firing[-1].suspects[0]
    assert (top.reference, top.observed) == pytest.approx((2.0, 3.5), rel=0.1)
    assert {suspect.metric for suspect in firing[-1].suspects} <= {"<wait>", "cpu", "gc"}

    status = DaemonStatus(single.fleet.catalog)
    status.fleets[0] = single.fleet
    single.fleet.publish()
    assert b'perfward_suspect_score{service="s",metric="<wait>",rank="1"}' in service_lines(status)
    assert not with_metrics(single, 3)[-1].suspects
    assert b"perfward_suspect_score{" in service_lines(status)  # until the batch is stored
    single.fleet.publish()
    assert b"perfward_suspect_score{" not in service_lines(status)
    assert "<td>&lt;wait&gt;</td>" in service_page(status, "s", NOW)[0]  # the closed incident keeps them


def test_an_incident_s_metrics_do_not_become_usual(small):
    single = Single(small)
    with_metrics(single, 30)
    with_metrics(single, 100, health=0.7, wait=9)
    with_metrics(single, 3)
    assert with_metrics(single, 2, health=0.7, wait=9)[-1].suspects[0].reference == pytest.approx(2, rel=0.1)


def test_an_incident_after_a_silent_maintenance_has_suspects_of_its_own(small):
    single = Single(small)
    with_metrics(single, 30)
    with_metrics(single, 20, health=0.7, wait=9)
    single.message(kind="maintenance", until=single.time(single.index + 5))
    single.index += 5
    (suspect,) = with_metrics(single, 2, health=0.7, wait=30)[-1].suspects
    assert suspect.observed == pytest.approx(30, rel=0.2)


def test_summaries_are_bounded_whatever_is_sent(small):
    single = Single(small)
    for i in range(200):
        metrics = {f"metric-{i % 7}-{n}": list(range(50)) for n in range(200)} | {"x" * 300: 1, "huge": 10**400}
        single.run(1, offered=20 * 1.19 ** (i // 6), metrics=metrics)
    parts = single.fleet.services["s"].suspects.summaries
    assert len(parts) == 24
    assert max(map(len, parts.values())) < summaries.MAX_METRICS * (4 * summaries.KEPT + 20)


def test_a_restore_at_any_point_changes_no_suspect_and_no_shift(small):
    source, lines = Single(small), []
    source.message = lambda **record: lines.append(as_line({"service": "s"} | record))
    for count, health, wait in ((2 * DAY, 1, 2), (5, 0.7, 4), (2 * DAY, 1.05, 2), (20, 0.7, 4)):
        with_metrics(source, count, health, wait)
    catalog, store = source.fleet.catalog, defaultdict(dict)
    expected, fleet, verdicts = Fleet(catalog).handle_all(lines, NOW), Fleet(catalog), []
    for line in lines:
        verdicts.append(fleet.handle(line, NOW))
        save(fleet, store)
        fleet = restored(catalog, store)
    assert verdicts == expected
    assert shifts(verdicts)[0].renewed
    assert verdicts[-1].suspects


@pytest.mark.parametrize("seed", range(4))
def test_a_loss_of_three_per_cent_is_reported_with_its_start_and_does_not_page(small, seed):
    single = Single(small, seed)
    before = wandering(single, 4 * DAY, 1.0, offered=daily)
    after = wandering(single, 4 * DAY, 0.97, offered=daily)
    (shift,) = shifts(after)
    assert not shifts(before)
    assert pages(before + after) == 0
    assert shift.change_percent == pytest.approx(-3, abs=1)
    assert abs(read_time(shift.start, "") - single.time(4 * DAY)) <= 6 * HOUR
    assert not shift.renewed


def test_ten_steady_weeks_have_no_shift(small):
    assert not shifts(wandering(Single(small), 70 * DAY, 1.0, offered=daily))


def test_a_lasting_gain_renews_the_references(small):
    single = Single(small)
    level = single.run(3 * DAY)[-1].reference.throughput
    verdicts = single.run(2 * DAY, 1.05)
    (shift,) = shifts(verdicts)
    assert shift.renewed
    assert shift.change_percent == pytest.approx(5, abs=0.7)
    assert verdicts[-1].reference.throughput / level == pytest.approx(1.05, abs=0.015)
    assert single.run(3, 0.94, noise=0)[-1].firing  # against the old references, too little to page for


def test_a_large_gain_is_reported_too(service):
    service.run(DAY)
    (shift,) = shifts(service.run(3 * DAY, 1.3))
    assert shift.change_percent == pytest.approx(30, abs=3)


def test_releases_that_begin_slowly_are_no_gain_but_a_later_rise_is(service):
    verdicts = service.run(2 * DAY)
    for release in ("2.0", "3.0"):
        verdicts += service.run(12, 0.9, config={"release": release})
        verdicts += service.run(3 * DAY, config={"release": release})
    assert (pages(verdicts), shifts(verdicts)) == (0, [])
    (shift,) = shifts(service.run(3 * DAY, 1.2, config={"release": "3.0"}))
    assert shift.change_percent == pytest.approx(20, abs=3)


def test_a_gain_that_came_with_new_demand_and_went_again_is_no_loss(service):
    verdicts = service.run(2 * DAY) + service.run(24, 1.3, offered=500) + service.run(3 * DAY, offered=500)
    assert (pages(verdicts), shifts(verdicts)) == (0, [])


def test_a_gain_at_the_peak_does_not_raise_the_night_s_references(small):
    single, verdicts = Single(small), []
    for gain in (1, 1, 1, 1.05, 1.05, 1.05):
        verdicts += single.run(DAY - 60, gain, offered=1600) + single.run(60, offered=100)
    assert shifts(verdicts)[0].renewed
    assert verdicts[-1].reference.throughput == pytest.approx(100, rel=0.02)


def test_small_losses_add_up_to_a_page_that_no_shift_accepts(service):
    verdicts = [verdict for health in (1, 0.97, 0.94, 0.85, 0.85, 0.85) for verdict in service.run(2 * DAY, health)]
    assert [round(shift.change_percent) for shift in shifts(verdicts)] == [-3, -3]
    assert all(verdict.firing for verdict in verdicts[6 * DAY + 4 :])


def test_a_shift_across_services_is_one_event(small):
    single = Single(small)
    for number, (steady, health) in enumerate([(3, 0.96)] * 4 + [(3, 1.0), (1.5, 0.96)]):
        single.index = 0
        single.run(int(steady * DAY), service=f"s{number}")
        single.run(2 * DAY, health, service=f"s{number}")
    single.fleet.publish()
    (event,) = shared_shifts(list(single.fleet.snapshots.values()))
    assert event.services == ["s0", "s1", "s2", "s3"]
    assert abs(event.start - single.time(3 * DAY)) <= HOUR
    status = DaemonStatus(single.fleet.catalog)
    status.fleets[0] = single.fleet
    single.fleet.publish()
    assert "<b>4</b>: s0, s1, s2, s3" in fleet_page(status, NOW, Search())


def test_a_metric_that_has_not_moved_is_no_suspect(small):
    single = Single(small)
    with_metrics(single, 30)
    last = with_metrics(single, 12, health=0.7)[-1]
    assert last.firing
    assert not last.suspects
