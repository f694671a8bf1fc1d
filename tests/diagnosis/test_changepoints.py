import itertools
import math
import subprocess
import sys

import numpy as np
import pytest

from perfward.diagnosis import rfpop
from perfward.diagnosis.changepoints import noise, percent, segment, steady_states
from perfward.diagnosis.together import recorded_near, together


def segment_cost(values, k):
    """The best level is the mean of some values that are neighbours by size, so try every such mean."""
    ordered = np.sort(values)
    sums = np.r_[0, ordered.cumsum()]
    low, high = np.triu_indices(len(values) + 1, 1)
    levels = (sums[high] - sums[low]) / (high - low)
    return np.minimum((values - levels[:, None]) ** 2, k * k).sum(axis=1).min()


def cost(values, changes, k, penalty):
    return sum(segment_cost(part, k) for part in np.split(values, changes)) + penalty * len(changes)


def least_cost(values, k, penalty, length):
    """Every last segment of every beginning, with no pruning."""
    best = [-penalty]
    for end in range(1, len(values) + 1):
        costs = [best[start] + segment_cost(values[start:end], k) for start in range(end - length + 1)]
        best.append(min(costs, default=math.inf) + penalty)
    return best[-1]


def awkward_series(rng, n):
    values = rng.normal(size=n) + np.cumsum(rng.normal(0, 3, n) * (rng.random(n) < rng.choice([0, 0.15])))
    values += rng.normal(0, 15, n) * (rng.random(n) < rng.choice([0, 0.15]))
    return values.round() if rng.random() < 0.3 else values


@pytest.mark.parametrize("seed", range(6))
def test_equals_the_best_of_all_segmentations(seed):
    rng = np.random.default_rng(seed)
    values, k, penalty = awkward_series(rng, 8), rng.choice([0.6, 3]), rng.choice([0.5, 4])
    every = (list(c) for size in range(8) for c in itertools.combinations(range(1, 8), size))
    found = segment(values, k, scale=1, penalty=penalty)
    assert cost(values, found, k, penalty) == pytest.approx(min(cost(values, c, k, penalty) for c in every))


@pytest.mark.parametrize("seed", range(150))
def test_equals_the_search_without_pruning(seed):
    rng = np.random.default_rng(seed)
    values, length = awkward_series(rng, rng.integers(8, 32)), int(rng.choice([1, 1, 2, 3, 7]))
    k, penalty = rng.choice([0.3, 0.6, 1, 3, 10]), rng.choice([0.3, 2, 2 * math.log(len(values))])
    found = segment(values, k, length, scale=1, penalty=penalty)
    assert min(np.diff([0, *found, len(values)])) >= length
    assert cost(values, found, k, penalty) == pytest.approx(least_cost(values, k, penalty, length), abs=1e-6)


def test_the_quick_proof_hides_no_marginal_change():
    rng, changed = np.random.default_rng(0), 0
    for length in (1, 5) * 150:
        values = rng.normal(size=60) + (np.arange(60) >= rng.integers(60)) * 0.9
        starts = rfpop.last_starts(values.tolist(), 3.0, 8.0, length)
        assert segment(values, 3, length, scale=1, penalty=8)[-1:] == ([starts[-1]] if starts[-1] else [])
        changed += bool(starts[-1])
    assert 50 < changed < 250


@pytest.mark.parametrize("length", [1, 20])
def test_machine_code_gives_the_same_changes(length):
    rng = np.random.default_rng(1)
    values = np.repeat(rng.normal(0, 5, 30), 100) + rng.standard_t(3, 3000)
    found = segment(values, min_length=length, compiled=True)
    assert found == segment(values, min_length=length, compiled=False)
    assert len(found) >= 20


def test_a_short_series_loads_no_compiler():
    code = "import sys; from perfward.diagnosis.changepoints import segment\n"
    code += "print(segment([0, 1] * 50 + [9, 10] * 50), 'numba' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[100] False"


@pytest.mark.parametrize(
    ("values", "changes"),
    [
        ([], []),
        ([4.0], []),
        ([7.0] * 200, []),
        ([0.0] * 50 + [3.0] * 50, [50]),
        ([5.0] * 100 + [1e15] + [5.0] * 49 + [6.0] * 50 + [5.0] * 50 + [6.0] * 50, [150, 200, 250]),
        (([3.0] * 9 + [4.0]) * 20, []),
    ],
)
def test_series_with_no_noise_to_measure(values, changes):
    assert segment(values) == changes


@pytest.mark.parametrize(("factor", "offset"), [(1, 0), (1e-12, 0), (-1e12, 0), (1, 1e9)])
def test_units_and_outliers_move_neither_changes_nor_levels(factor, offset):
    values = np.random.default_rng(2).normal(100, 1, 400) - 5 * (np.arange(400) >= 250)
    values[[40, 300]] = 1e17, 0
    values = values * factor + offset
    assert segment(values) == [250]
    levels = [(state.level - offset) / factor for state in steady_states(values, [250])]
    assert levels == pytest.approx([100, 95], abs=0.2)
    assert noise(values) / abs(factor) == pytest.approx(1, rel=0.15)


def test_a_larger_k_finds_more():
    rng = np.random.default_rng(3)
    values = np.repeat(rng.normal(0, 2, 40), 15) + rng.normal(size=600)
    assert len(segment(values, 0.6)) < len(segment(values, 1)) < len(segment(values, 3))


def test_sizes():
    assert [percent(200, 150), percent(-10, -5), percent(0, 5)] == [-25, 50, None]


def test_a_trickle_does_not_chain_into_the_event_beside_it():
    trickle = [(f"t{i}", 10 * i) for i in range(30)]
    burst = [(f"s{i}", 104 + i % 3) for i in range(8)]
    (event,) = together(trickle + burst + [("one", 200 + i) for i in range(9)], within=3, min_series=3)
    assert (event.first, event.time, event.last, event.series) == (104, 105, 106, [name for name, _ in burst])


def test_each_change_joins_one_event():
    events = together([("a", 0), ("b", 1), ("c", 3), ("d", 4), ("e", 5), ("f", 5), ("g", 6)], within=3)
    assert [event.series for event in events] == [["a", "b"], ["c", "d", "e", "f", "g"]]
    assert recorded_near([(1, "x"), (3, "y"), (6, "z"), (7, "w")], 3, 6) == [(3, "y"), (6, "z")]


def test_with_no_noise_a_spike_or_a_large_step_hides_no_small_one():
    assert segment([5] * 30 + [500] + [5] * 30 + [6] * 60) == [61]
    assert segment([100] * 50 + [103] * 50 + [200] * 50 + [100] * 50) == [50, 100, 150]
