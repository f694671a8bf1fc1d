"""Whole families of faults and of healthy behaviour, over their sizes, rhythms and times of day. All simulated."""

import math

import numpy as np
import pytest
from msgspec.structs import replace

from perfward.bundled import bundled
from perfward.demo import shop as demo
from perfward.demo import story
from perfward.profiles.build import build_bundle
from perfward.profiles.measurements_file import read_measurements
from perfward.profiles.space_file import read_space
from perfward.service.detector import Detector
from perfward.service.settings import ServiceSettings
from perfward.signals.throughput.model import Model
from perfward.wire.records import parse, read_window
from tests.support.simulated import EPOCH, WINDOW, as_line, shop_windows
from tests.support.single import Single, firing, pages, served

DAY = 288


def cycle(service, health, down, up, windows=240):
    return [service.run(1, health if i % (down + up) < down else 1)[0] for i in range(windows)]


def times_fired(verdicts):
    return int((np.diff([0, *firing(verdicts)]) == 1).sum())


def daily(service, healths, low=100, high=1000):
    """The load goes on from the service's time of day, and saturates it at the peak."""
    verdicts = []
    for health in healths:
        offered = (high + low - (high - low) * math.cos(2 * math.pi * service.index / DAY)) / 2
        verdicts += service.run(1, health, offered * math.exp(service.random.normal(0, 0.03)))
    return verdicts


@pytest.mark.parametrize(
    ("health", "up"), [(0, 1), (0, 2), (0, 3), (0, 5), (0, 8), (0, 11), (0.5, 2), (0.5, 4), (0.7, 2), (0.85, 1)]
)
def test_single_bad_windows_that_lose_enough_on_average_page_once_and_hold(service, health, up):
    verdicts = cycle(service, health, 1, up)
    assert all(firing(verdicts)[2 * (1 + up) :])
    assert times_fired(verdicts) == 1
    assert not service.run(13)[-1].firing


@pytest.mark.parametrize(("health", "up"), [(0.2, 13), (0.5, 7), (0.8, 3)])
def test_those_that_lose_less_than_min_drop_do_not_page(service, health, up):
    assert pages(cycle(service, health, 1, up)) == 0


def test_outages_at_random_soon_hold_the_alert(service):
    verdicts = [service.run(1, float(chance > 0.3))[0] for chance in np.random.default_rng(1).random(200)]
    assert pages(verdicts) == times_fired(verdicts) <= 2
    assert np.mean(firing(verdicts)) > 0.85


@pytest.mark.parametrize("health", [0, 0.7])
def test_two_windows_down_and_two_up_page_once(service, health):
    verdicts = cycle(service, health, 2, 2, 48)
    assert firing(verdicts) == [health == 0] + [True] * 47
    assert pages(verdicts) == 1


@pytest.mark.parametrize(("down", "up"), [(2, 3), (3, 2), (3, 3), (6, 6), (2, 10), (12, 4)])
def test_slower_flapping_holds_once_it_has_come_back(service, down, up):
    verdicts = cycle(service, 0.6, down, up)
    assert all(firing(verdicts)[down + up + 1 :])
    assert pages(verdicts) == len(service.fleet.services["s"].history.incidents()) == times_fired(verdicts) <= 2


def test_faults_two_hours_apart_are_two_incidents(service):
    assert pages(cycle(service, 0.6, 4, 24, 56)) == 2


@pytest.mark.parametrize("gain", [1.05, 1.1, 1.2, 1.5, 3])
@pytest.mark.parametrize("windows", [5, 12, 30, 100, 400])
def test_the_return_after_a_gain_does_not_fire_and_a_loss_after_it_does(service, gain, windows):
    verdicts = service.run(windows, gain) + service.run(100)
    assert not any(firing(verdicts))
    assert verdicts[-1].expected == pytest.approx(served(400), rel=0.03)
    assert service.run(2, 0.85)[1].firing


@pytest.mark.parametrize("gain", [1.1, 1.2, 1.5])
@pytest.mark.parametrize("before", [40, 170, 300, 650])
@pytest.mark.parametrize("windows", [30, 100, 300])
def test_nor_does_it_under_a_daily_load(small, gain, before, windows):
    assert pages(daily(Single(small), [1] * before + [gain] * windows + [1] * 2 * DAY)) == 0


def test_nor_after_a_change_of_settings_during_the_gain(service):
    new = {"release": "1.1"}
    assert pages(service.run(50, 1.2) + service.run(50, 1.2, config=new) + service.run(50, config=new)) == 0


def test_a_fall_below_the_former_level_fires_during_a_gain(service):
    service.run(100, 1.2)
    assert service.run(2, 0.88)[1].firing


def test_a_gain_that_lasts_two_days_is_the_normal_level(service):
    service.run(2 * DAY, 1.3)
    verdicts = service.run(100, 1.1)
    assert all(firing(verdicts)[1:])
    assert verdicts[-1].expected == pytest.approx(1.3 * served(400), rel=0.03)


def test_the_end_of_a_fault_that_a_change_had_hidden_is_no_gain(service):
    new = {"release": "9"}
    assert pages(service.run(24, 0.9, config=new) + service.run(24, config=new)) == 0
    assert service.run(2, 0.85, config=new)[1].firing


@pytest.fixture(scope="module")
def wildfly():
    """The demo's model, and its windows."""
    space = read_space(bundled(demo.SPACE))
    runs = read_measurements(bundled(demo.MEASUREMENTS), space)
    shop = demo.Shop(space, runs)
    windows = [
        read_window(parse(as_line(shop.window(EPOCH + i * WINDOW, story.BEFORE, 1.0))), space) for i in range(3 * DAY)
    ]
    return Model(build_bundle(space, runs)), windows


def test_the_demo_s_service_may_be_first_seen_at_any_time_of_day(wildfly):
    model, windows = wildfly
    for first in range(0, DAY, 3):
        seen = windows[first : first + 400]
        detector = Detector(ServiceSettings(model))
        verdicts = list(map(detector.judge, seen))
        assert not any(firing(verdicts)), first
        highest = max(window.throughput for window in seen)
        assert max(v.reference.throughput for v in verdicts if v.reference) <= 1.01 * highest, first
        fault = [replace(window, throughput=0.8 * window.throughput) for window in windows[first + 400 : first + 404]]
        assert any(detector.judge(window).firing for window in fault), first


@pytest.mark.parametrize("hour", range(24))
def test_so_may_one_that_saturates_at_its_peak(shop, small, hour):
    single = Single(shop)
    assert (
        pages(single.message(**w) for w in shop_windows("s", 500, hour, changes=0, first=Single.time(12 * hour))) == 0
    )
    single = Single(small, hour)
    single.index = 12 * hour
    assert pages(daily(single, [1] * 500, high=2000)) == 0


@pytest.mark.parametrize("days", [0.5, 2, 7])
def test_a_slow_loss_is_shown_at_its_full_size(service, days):
    for health in np.linspace(1, 0.7, int(days * DAY)):
        service.run(1, health)
    (verdict,) = service.run(1, 0.7, noise=0)
    assert verdict.firing
    assert 1 - verdict.throughput / verdict.expected == pytest.approx(0.3, abs=0.012)
    assert f"{1 - verdict.throughput / verdict.expected:.1%} below" in verdict.reason


def test_so_is_one_under_a_daily_load(small):
    verdicts = daily(Single(small), [*[1] * 2 * DAY, *np.linspace(1, 0.7, 2 * DAY), *[0.7] * DAY])
    assert times_fired(verdicts) == 1
    assert np.median([1 - v.throughput / v.expected for v in verdicts[-DAY:]]) == pytest.approx(0.3, abs=0.03)
