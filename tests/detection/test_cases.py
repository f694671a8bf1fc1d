"""What goes wrong for users of other detectors. All data is simulated."""

import math

import numpy as np
import pytest

from tests.support.simulated import shop_windows
from tests.support.single import Single, firing, pages, served, small_model


def test_a_fault_fires_on_its_second_window_and_clears_on_the_second_healthy_one(service):
    verdicts = service.run(4, health=0.85) + service.run(3)
    assert firing(verdicts) == [False, True, True, True, True, False, False]
    assert [verdict.status for verdict in verdicts] == ["anomalous"] * 4 + ["normal"] * 3
    assert all((v.throughput < v.lower) == (v.status == "anomalous") for v in verdicts)
    assert verdicts[1].expected == pytest.approx(served(400), rel=0.03)
    assert verdicts[1].reference.config == {"threads": 64, "release": "1.0"}
    assert pages(verdicts) == 1


def test_a_single_bad_window_does_not_fire(service):
    assert not any(firing(service.run(1, health=0.5) + service.run(5)))


def test_zero_throughput_under_demand_fires(service):
    assert firing(service.run(3, health=0)) == [True, True, True]


def test_no_demand_does_not_fire(service):
    verdicts = service.run(50, offered=0) + service.run(20)
    assert not any(firing(verdicts))
    assert {(v.status, v.reason_code, v.p_value, v.expected) for v in verdicts[:50]} == {
        ("unknown", "no_demand", None, None)
    }


@pytest.mark.parametrize("count", [0.5, 4, 12, 40])
@pytest.mark.parametrize("counted_demand", [True, False])
def test_a_handful_of_requests_does_not_fire(small, count, counted_demand):
    service, verdicts = Single(small), []
    for _ in range(4032):
        arrived = service.random.poisson(count) if counted_demand else count
        verdicts.append(service.window(service.random.poisson(count) / 300, arrived / 300))
    assert pages(verdicts) == 0


def test_a_small_service_that_stops_still_fires(small):
    service = Single(small)
    for _ in range(300):
        service.window(service.random.poisson(40) / 300, 40 / 300)
    assert [service.window(0, 40 / 300).firing for _ in range(2)] == [False, True]


def test_a_constant_series_that_barely_moves_does_not_fire(small):
    service = Single(small)
    assert not any(firing(service.run(1000, noise=0) + service.run(100, health=0.9999, noise=0)))


def test_a_service_far_noisier_than_its_test_bed_does_not_fire(small):
    assert sum(pages(Single(small, seed).run(2016, noise=0.08)) for seed in range(5)) <= 1


def test_a_loss_that_lasts_three_days_fires_until_it_ends(service):
    verdicts = service.run(3 * 288, health=0.7)
    assert all(firing(verdicts[1:]))
    assert firing(service.run(3)) == [True, False, False]


def test_that_also_holds_under_a_daily_load_and_changes_of_configuration(shop):
    service = Single(shop)
    verdicts = [service.message(**w) for w in shop_windows("s", 2400, faults=[range(900, 900 + 3 * 288)])]
    assert np.flatnonzero(firing(verdicts)).tolist() == list(range(901, 901 + 3 * 288))


@pytest.mark.parametrize("days", [2, 14])
def test_a_loss_that_creeps_in_fires_once_and_until_it_ends(service, days):
    healths = np.linspace(1, 0.7, days * 288)
    verdicts = [service.run(1, health)[0] for health in healths] + service.run(288, health=0.7)
    first = firing(verdicts).index(True)
    assert 0.83 < healths[first] < 0.92
    assert all(firing(verdicts[first:]))
    assert firing(service.run(50))[1:] == [False] * 49


@pytest.mark.parametrize("before", [0, 1, 5, 6, 288])
def test_one_huge_spike_does_not_become_a_reference(small, before):
    service = Single(small)
    verdicts = service.run(before) + service.run(1, health=100) + service.run(100)
    assert not any(firing(verdicts))
    assert verdicts[-1].expected == pytest.approx(served(400), rel=0.04)


def test_nor_does_a_spike_in_the_first_window_of_a_new_condition(service):
    new = {"threads": 32}
    assert not any(firing(service.run(1, health=100, config=new) + service.run(50, config=new)))


def test_an_hour_of_gain_does_not_make_normal_a_fault_but_a_lasting_gain_becomes_normal(service):
    assert not any(firing(service.run(12, health=1.3) + service.run(50) + service.run(500, health=1.3)))
    assert service.run(2, health=1.1)[1].firing


def test_over_forty_healthy_weeks_the_p_values_keep_their_level(shop):
    service = Single(shop)
    verdicts = [service.message(**window) for window in shop_windows("s", 40 * 2016, first=service.time(0))]
    p_values = np.array([verdict.p_value for verdict in verdicts[6:]])
    for weeks in np.array_split(p_values, 10):
        assert 0.002 < (weeks <= 0.05).mean() <= 0.05
        assert (weeks <= 0.01).mean() <= 0.01
    assert pages(verdicts) <= 2


@pytest.mark.parametrize("change", [{"release": "2.0-rc1"}, {"threads": 96}, {"threads": 512}])
def test_an_unlisted_setting_is_judged_with_the_fallback(small, change):
    healthy, collapsed = Single(small), Single(small, seed=2)
    for service in (healthy, collapsed):
        service.run(288)
    verdicts = healthy.run(100, config=change)
    assert {verdict.status for verdict in verdicts} == {"normal"}
    assert "pooled_profile" in verdicts[0].basis
    assert set(change) <= set(verdicts[0].reference.changed)
    assert all(firing(collapsed.run(288, health=0.2, config=change))[1:])


def test_a_planned_change_that_costs_what_the_test_bed_showed_does_not_fire(service):
    service.run(30, offered=1600)
    verdicts = service.run(30, offered=1600, config={"threads": 32})
    assert not any(firing(verdicts))
    assert verdicts[0].expected == pytest.approx(served(1600, 32), rel=0.04)


def test_a_fault_that_starts_with_a_planned_change_fires(service):
    service.run(30, offered=1600)
    assert service.run(2, health=0.85, offered=1600, config={"threads": 32})[1].firing


def test_with_too_few_runs_for_local_profiles_a_path_of_steps_is_used():
    model = small_model(loads=(1600,), repeats=8)
    assert model.bundle.surface is None
    for health, fires in ((1.0, False), (0.6, True)):
        service = Single(model)
        service.run(50, offered=1600)
        verdicts = service.run(3, health, offered=1600, config={"threads": 16, "release": "1.1"})
        assert verdicts[0].reference.changed == ["threads", "release"]
        assert verdicts[0].expected == pytest.approx(served(1600, 16), rel=0.05)
        assert verdicts[2].firing == fires


def test_an_incident_spans_a_change_of_condition_as_one_page(service):
    verdicts = service.run(5, 0.85) + service.run(100, 0.85, config={"release": "9"})
    assert all(firing(verdicts[1:]))
    assert firing(service.run(3, config={"release": "9"})) == [True, False, False]


def test_a_rollback_resolves_the_incident(service):
    service.run(5, 0.3, config={"release": "9"})
    assert firing(service.run(2)) == [True, False]


@pytest.mark.parametrize(("settle_after", "still_firing"), [(48, False), (0, True)])
def test_a_new_condition_flagged_on_weak_evidence_settles(small, settle_after, still_firing):
    twin, service, change = Single(small), Single(small, settle_after=settle_after), {"release": "9"}
    lower = (twin.run(288) + twin.run(1, config=change))[-1].lower
    service.run(288)
    verdicts = service.run(100, 0.97 * lower / served(400), config=change, noise=0)
    assert verdicts[2].firing
    assert verdicts[-1].firing == still_firing
    assert ("settled" in {verdict.reason_code for verdict in verdicts}) != still_firing


@pytest.mark.parametrize("size", [0.1, 30])
def test_a_service_of_another_size_than_its_test_bed(small, size):
    service, verdicts = Single(small), []
    for i in range(2016):
        offered, threads = 700 - 600 * math.cos(i / 288 * 2 * math.pi), (64, 32, 16, 32, 64, 128)[i // 430]
        level = served(offered, threads) * (0.8 if 1900 <= i < 1910 else 1) * np.exp(service.random.normal(0, 0.015))
        verdicts.append(service.window(level * size, offered * size, {"threads": threads}))
    assert np.flatnonzero(firing(verdicts)).tolist() == list(range(1901, 1911))


def test_with_most_windows_missing_it_still_judges(shop):
    service, random = Single(shop), np.random.default_rng(3)
    windows = enumerate(shop_windows("s", 6000, faults=[range(5000, 5200)]))
    verdicts = {i: service.message(**window) for i, window in windows if random.random() < 0.1}
    assert {verdict.status for i, verdict in verdicts.items() if i > 864} == {"normal", "anomalous"}
    assert pages(verdicts.values()) == pages(v for i, v in verdicts.items() if 5000 <= i < 5200) == 1


def test_missing_data_never_resolves_an_incident(service):
    incident = service.run(3, 0.5)[-1].incident_id
    service.index += 5000
    assert {verdict.incident_id for verdict in service.run(10, offered=0) + service.run(1, 0.5)} == {incident}


def test_a_service_that_is_warming_up_says_so_with_its_progress(small):
    verdicts = Single(small).run(7)
    assert [verdict.reason for verdict in verdicts[:6]] == [f"Warming up: {i} of 6 windows." for i in range(1, 7)]
    assert [verdict.status for verdict in verdicts] == ["unknown"] * 6 + ["normal"]


def test_transitional_windows_are_not_learned_from_and_count_half(service):
    new = {"threads": 32}
    service.run(100, health=2, config=new, transitional=True)
    assert not any(firing(service.run(20, config=new)))
    assert firing(service.run(4, health=0.5, config=new, transitional=True)) == [False, False, False, True]


@pytest.mark.parametrize("depth", [0.2, 0.7])
def test_a_day_of_isolated_dropouts_does_not_blind_it(service, depth):
    for _ in range(12):
        assert not any(firing(service.run(1, depth) + service.run(23)))
    assert all(firing(service.run(50, 0.8))[1:])


def test_a_service_that_fails_in_every_other_window_fires_once(service):
    verdicts = [service.run(1, health)[0] for health in [0, 1] * 24]
    assert all(firing(verdicts)[4:])
    assert pages(verdicts) == 1


def test_two_bad_windows_a_week_apart_do_not_fire(service):
    service.run(1, 0.5)
    service.index += 2016
    assert not service.run(1, 0.5)[0].firing


def test_an_outage_is_not_resolved_or_learned_in_a_night_with_almost_no_demand(service):
    service.run(3, 0)
    assert all(service.window(0, offered=0.01 * 1.1**i).firing for i in range(120))


@pytest.mark.parametrize("config", [None, {"threads": 128}])
def test_a_backlog_that_drains_for_twenty_minutes_does_not_become_the_reference(small, config):
    service = Single(small)
    assert not any(firing(service.run(20) + service.run(4, 1.3, config=config) + service.run(100, config=config)))


def test_the_end_of_a_gain_that_had_become_the_reference_does_not_fire(service):
    assert pages(service.run(100, 1.2) + service.run(100)) == 0


def test_a_long_warm_up_also_learns_the_noise(small):
    assert sum(pages(Single(small, seed, warm_up=24).run(100, noise=0.12)) for seed in range(20)) <= 2


@pytest.mark.parametrize("health", [0.5, 0.7])
def test_bad_deploys_do_not_blunt_the_next(service, health):
    for release in ("1.1", "1.2", "1.1", "1.2", "1.1"):
        assert service.run(6, health, config={"release": release})[-1].firing
        assert not service.run(20)[-1].firing


def test_demand_that_falls_below_the_warm_up_s_is_no_loss_though_the_test_bed_was_saturated():
    single = Single(small_model(loads=(200, 800, 1600, 3200, 6400, 12800)))
    loads = [245] * 6 + [*np.geomspace(245, 400, 30)] + [*np.geomspace(400, 100, 120)]
    assert pages([single.run(1, offered=float(load))[0] for load in loads]) == 0
