"""The throughput signal's parts, each on its own."""

import math
from itertools import product

import pytest

from perfward.detection.policy import Policy
from perfward.profiles.steps import steps_between
from perfward.signals.throughput import gains, learning
from perfward.signals.throughput.baseline import BaselineState, Sample, ThroughputBaseline
from perfward.signals.throughput.constants import MATURE, OUTLIER, PROBATION
from perfward.signals.throughput.expecting import expect, interval_inflation, saturation_floor
from perfward.signals.throughput.incident import forecast_bias
from perfward.signals.throughput.references import References
from perfward.signals.throughput.scoring import fewest_requests, score
from tests.support.single import SPACE, USUAL


def sample(throughput, offered=400.0, time=0, **config):
    place = SPACE.locate(SPACE.read(USUAL | config | {"arrival_rate": offered}))
    return Sample(*place, math.log(throughput), 300.0, time)


def scored(baseline, throughput):
    return score(baseline, sample(throughput), throughput, expect(baseline, sample(throughput)), baseline.policy.alpha)


@pytest.fixture
def baseline(small):
    """With one mature reference, of 400 a second, and noise of 1%."""
    baseline = ThroughputBaseline(small, Policy(warm_up=MATURE), BaselineState(0.01**2), [], {})
    for _ in range(MATURE):
        assert expect(baseline, sample(400)) is None
        learning.warm_up(baseline, sample(400))
    return baseline


@pytest.fixture
def reference(baseline):
    (reference,) = baseline.references.by_cell.values()
    return reference


@pytest.mark.parametrize("config", [{}, {"threads": 32}, {"release": "9"}])
def test_an_expectation_does_not_depend_on_the_throughput(baseline, config):
    low, high = (expect(baseline, sample(throughput, **config)) for throughput in (1, 9999))
    assert (low.anchor, low.sigma, low.reference) == (high.anchor, high.sigma, high.reference)
    assert (low.forecast is None) == (not config)


def test_a_quiet_service_s_limit_is_min_drop_below_its_reference(baseline):
    assert scored(baseline, 400).lower == pytest.approx(368)
    assert [scored(baseline, throughput).anomalous for throughput in (369, 367)] == [False, True]


def test_a_noisy_service_s_limit_is_four_standard_deviations_below_it(baseline):
    baseline.state.variance = 0.05**2
    assert scored(baseline, 400).margin == pytest.approx(-OUTLIER * 0.05, rel=0.15)


def test_drift_is_followed_only_down_to_min_drop(baseline):
    baseline.state.drift = -0.3
    result = scored(baseline, 280)
    assert (result.expected, result.sag) == pytest.approx((368, math.log(0.92)))


def test_small_counts():
    assert [fewest_requests(count) for count in (0.1, 4, 100, 10_000)] == [0, 0, 63, 9603]


def test_the_saturation_floor_is_proportional_below_the_references_and_flat_above():
    assert [saturation_floor([(1.0, 5.0), (3.0, 6.0)], demand, 1.0) for demand in (0, 2, 9)] == [4, 5.5, 6]
    assert saturation_floor([], 1.0, 1.0) == math.inf


@pytest.mark.parametrize(("errors", "factor"), [([], 1), ([10] * 20, 1), ([900], 1), ([100] * 20, 2)])
def test_forecasts_are_widened_by_a_record_of_errors_and_not_by_one(errors, factor):
    assert interval_inflation(errors) == factor


def test_a_dropout_is_clipped_and_leaves_the_variance_alone(baseline):
    assert learning.add_residual(baseline, -50, 0) == -OUTLIER
    assert baseline.state.variance == 0.01**2
    learning.add_residual(baseline, -3, 0)
    assert baseline.state.variance > 0.01**2


def test_an_hour_of_gain_raises_the_reference_and_one_window_at_the_former_level_takes_it_back(baseline, reference):
    moves = [gains.follow(baseline, reference, sample(400), 0.2) for _ in range(MATURE)]
    assert moves == [0] * (MATURE - 1) + [pytest.approx(0.2)]
    assert not scored(baseline, 400).anomalous
    assert gains.follow(baseline, reference, sample(400), -0.2) == pytest.approx(-0.2)
    assert (math.exp(reference.level), reference.surplus) == pytest.approx((400, 0))


def test_a_gain_s_probation_ends(baseline, reference):
    for _ in range(MATURE):
        gains.follow(baseline, reference, sample(400), 0.2)
    gains.follow(baseline, reference, sample(400, time=PROBATION + 1), 0.0)
    assert scored(baseline, 400).anomalous


@pytest.mark.parametrize(("throughput", "offered", "gain"), [(480, 400, True), (480, 480, False), (400, 330, False)])
def test_a_rise_that_demand_could_explain_is_no_gain(baseline, reference, throughput, offered, gain):
    assert gains.beyond_demand(baseline, reference, sample(throughput, offered)) == gain


@pytest.mark.parametrize(("uncertainty", "left"), [(0.01, 0.0), (0.5, -0.2)])
def test_a_loss_that_seems_gone_after_a_change_is_gone_only_if_the_forecast_is_narrow(uncertainty, left):
    assert -forecast_bias(0.0, -0.2, 0.0, uncertainty, 0.01) == pytest.approx(left, abs=0.001)


def test_a_path_has_a_step_for_an_unlisted_release_only_where_the_releases_differ(small):
    places = [sample(400, threads=t, release=r) for t, r in product((16, 48, 64), ("1.0", "1.2", "new", "newer"))]
    for old, new in product(places, places):
        reference = References(1, []).create(old.cell, old.coordinates, (0.0,), 0, True)
        moves = zip(SPACE.discrete, old.cell[0], new.cell[0], strict=True)
        assert small.path(reference, new.cell[0], new.coordinates) == [s for m in moves for s in steps_between(*m)]


def test_of_unlisted_releases_the_one_used_last_is_the_reference_for_the_next(small):
    stored = References(8, [])
    for time, release in ((1, "a"), (3, "b"), (2, "c")):
        own = sample(400, release=release)
        stored.create(own.cell, own.coordinates, (0.0,), time, True).used = time
    assert "b" in small.forecast(stored, sample(400, release="d").cell, 0).reference.settings
