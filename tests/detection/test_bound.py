import doctest
from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfward.detection import bound, window
from perfward.detection.bound import NOISE_GRID, Bound, NoisyBound, fold
from perfward.formats import times
from perfward.profiles import distribution
from perfward.profiles.distribution import Distribution

SHAPES = (
    lambda random, n: random.normal(0, 0.1, n),
    lambda random, n: random.standard_t(2, n) * 0.05,
    lambda random, n: -random.exponential(0.2, n),
    lambda random, n: random.choice([-0.7, 0.0], n, p=[0.2, 0.8]) + random.normal(0, 0.02, n),
    lambda random, n: random.normal(0, 0.1, n).round(1),
)
LATTICE = 1e-3

seeds = st.integers(0, 2**32)


def some_steps(seed, count, size=None):
    random = np.random.default_rng(seed)
    shapes = [SHAPES[i] for i in random.integers(len(SHAPES), size=count)]
    return [Distribution(shape(random, size or random.integers(5, 200)) + random.normal(0, 0.2)) for shape in shapes]


def brute_force(steps, ratio):
    """Over every split on a lattice, by `cdf` alone: a value at or below the true minimum, and one at or above."""

    def combine(a, b):
        best = np.full(len(a) + len(b) - 1, np.inf)
        for i, value in enumerate(a):
            np.minimum(best[i : i + len(b)], value + b, out=best[i : i + len(b)])
        return best

    lattices = [np.arange(int(s.samples[0] / LATTICE) - 3000, int(s.samples[-1] / LATTICE) + 3) for s in steps]
    tables = [np.array([s.cdf(x * LATTICE) for x in xs]) for s, xs in zip(steps, lattices, strict=True)]
    total, at = reduce(combine, tables), int(np.floor(ratio / LATTICE)) - sum(xs[0] for xs in lattices)
    return min(total[at - len(steps) + 1 :].min(), 1.0), min(total[at + 1 :].min(), 1.0)


def exact_optimum(steps, ratio):
    """Without a lattice: every step but the last stops just short of one of its samples, or of a point of its tail."""
    *others, last = steps
    spent, reached = np.zeros(1), np.zeros(1)
    for step in others:
        stops = np.r_[step.samples[0] - step.tail_scale * np.geomspace(1e-3, 300, 1200), np.array(step.samples)] - 1e-12
        spent = np.add.outer(spent, [step.cdf(x) for x in stops]).ravel()
        reached = np.add.outer(reached, stops).ravel()
        order = np.lexsort((-reached, spent))
        useful = order[np.r_[True, np.diff(np.maximum.accumulate(reached[order])) > 0]]
        spent, reached = spent[useful], reached[useful]
    return min(1.0, min(p + last.cdf(ratio - x) for p, x in zip(spent, reached, strict=True)))


@given(seeds, st.integers(1, 4), st.floats(1e-4, 0.4))
def test_it_is_never_below_the_optimum_and_at_most_ten_per_cent_above(seed, count, depth):
    steps = some_steps(seed, count)
    ratio = sum(step.quantile(depth / count) for step in steps) - 0.003
    # Each order lets another step take the remainder, so the smallest is within 0.3% of the true minimum.
    optimum = min(exact_optimum(steps[i:] + steps[:i], ratio) for i in range(count))
    found = fold([Bound.of(step) for step in steps]).p_value(ratio)
    assert optimum * 0.997 <= found <= optimum * 1.1


@pytest.mark.parametrize("seed", range(6))
def test_an_exhaustive_search_on_a_lattice_brackets_it_for_long_paths(seed):
    steps = some_steps(seed, 3 + seed)
    ratio = sum(step.quantile(0.01) for step in steps)
    below, above = brute_force(steps, ratio)
    assert below <= fold([Bound.of(step) for step in steps]).p_value(ratio) <= above * 1.1


@given(seeds, st.integers(1, 3), st.floats(1e-3, 0.3), st.floats(0.1, 5))
def test_with_the_noise_step_added_late_it_is_as_safe_and_as_tight(seed, count, depth, stretch):
    *steps, noise = some_steps(seed, count + 1, size=100)
    late = NoisyBound(fold([Bound.of(step) for step in steps]), stretch, noise.quantiles(NOISE_GRID))
    steps = [Distribution(np.array(step.samples) * stretch) for step in steps] + [noise]
    ratio = sum(step.quantile(depth / len(steps)) for step in steps) - 0.003
    optimum = min(exact_optimum(steps[i:] + steps[:i], ratio) for i in range(len(steps)))
    assert optimum * 0.997 <= late.p_value(ratio) <= optimum * 1.1
    assert late.p_value(late.quantile(depth) - 1e-9) <= depth


@pytest.mark.parametrize("dependence", ["independent", "comonotone", "opposed", "adversarial"])
@pytest.mark.parametrize("count", [2, 3, 4])
def test_it_holds_its_level_whatever_the_dependence(dependence, count):
    """Profiles are drawn afresh for each batch, as the guarantee is over their sampling too."""
    random, shares = np.random.default_rng(count), {0.01: [], 0.05: [], 0.2: []}
    populations = [np.sort(SHAPES[i](random, 100_000)) for i in range(count)]
    for _ in range(60):
        path = fold([Bound.of(Distribution(random.choice(population, 150))) for population in populations])
        u = random.random(400)
        ranks = {
            "independent": [random.random(400) for _ in populations],
            "comonotone": [u] * count,
            "opposed": [1 - u if i % 2 else u for i in range(count)],
            "adversarial": [np.where(u < 0.05, (u + 0.05 * i / count) % 0.05, u) for i in range(count)],
        }[dependence]
        totals = sum(population[(r * 99_999).astype(int)] for population, r in zip(populations, ranks, strict=True))
        for level, found in shares.items():
            found.append(np.mean([path.p_value(total) <= level for total in totals]))
    assert all(np.mean(found) <= level for level, found in shares.items())
    assert dependence == "opposed" or np.mean(shares[0.2]) > 0


@given(seeds, st.integers(1, 6), st.lists(st.floats(-50, 50), min_size=2, max_size=30))
def test_it_is_monotone_in_the_ratio(seed, count, ratios):
    steps = some_steps(seed, count)
    path = fold([Bound.of(step) for step in steps])
    for each in (path, NoisyBound(path, 1.5, steps[0].quantiles(NOISE_GRID))):
        found = [each.p_value(ratio) for ratio in sorted(ratios + [r / 50 for r in ratios])]
        assert found == sorted(found)
        assert 0 < found[0] <= found[-1] <= 1


@pytest.mark.parametrize("module", [bound, distribution, times, window])
def test_the_examples_in_docstrings_run(module):
    failed, attempted = doctest.testmod(module)
    assert attempted
    assert not failed
