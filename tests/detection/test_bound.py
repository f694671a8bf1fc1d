import doctest

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfward.model import times
from perfward.profiles import bound, distribution
from perfward.profiles.bound import NOISE_GRID, Bound, NoisyBound, fold
from perfward.profiles.distribution import Distribution

SHAPES = (
    lambda random, n: random.normal(0, 0.1, n),
    lambda random, n: random.standard_t(2, n) * 0.05,
    lambda random, n: -random.exponential(0.2, n),
    lambda random, n: random.choice([-0.7, 0.0], n, p=[0.2, 0.8]) + random.normal(0, 0.02, n),
    lambda random, n: random.normal(0, 0.1, n).round(1),
)

seeds = st.integers(0, 2**32)


def some_steps(seed, count, size=None):
    random = np.random.default_rng(seed)
    shapes = [SHAPES[i] for i in random.integers(len(SHAPES), size=count)]
    return [Distribution(shape(random, size or random.integers(5, 200)) + random.normal(0, 0.2)) for shape in shapes]


def tabulate(step, scale, spacing):
    """The first index of a lattice, and the step's distribution function on it, written out from its definition."""
    samples, n = np.array(step.samples), len(step)
    first = int((samples[0] - 40 * step.tail_scale) * scale / spacing) - 1
    x = np.arange(first, samples[-1] * scale / spacing + 2) * spacing / scale
    tail = (1 + 0.2 * np.maximum(samples[0] - x, 0) / step.tail_scale) ** -5
    return first, (tail + np.searchsorted(samples, x, side="right")) / (n + 1)


def brute_force(steps, ratio, scales=None):
    """The optimum, bracketed by trying every split on a lattice: once rounded down, and once up."""
    spacing = 1e-5 if len(steps) < 3 else 5e-4
    firsts, tables = zip(*map(tabulate, steps, scales or [1] * len(steps), [spacing] * len(steps)), strict=True)
    total = np.zeros(1)
    for table in tables[:-1]:
        short, long = sorted((total, table), key=len)
        total = np.full(len(short) + len(long) - 1, np.inf)
        for i, value in enumerate(short):
            np.minimum(total[i : i + len(long)], value + long, out=total[i : i + len(long)])
    at = int(np.floor(ratio / spacing)) - sum(firsts)
    rest = np.arange(len(total))
    return [min((total + tables[-1].take(i - rest, mode="clip")).min(), 1.0) for i in (at - len(steps) + 1, at + 1)]


@given(seeds, st.integers(1, 4), st.floats(1e-3, 0.4))
def test_it_is_never_below_the_optimum_and_at_most_ten_per_cent_above(seed, count, depth):
    steps = some_steps(seed, count)
    ratio = sum(step.quantile(depth / count) for step in steps) - 0.003
    below, above = brute_force(steps, ratio)
    assert below <= fold([Bound.of(step) for step in steps]).p_value(ratio) <= above * 1.1


@pytest.mark.parametrize("count", [5, 8, 12])
def test_so_it_is_on_long_paths(count):
    steps = some_steps(count, count, size=200)
    ratio = sum(step.quantile(0.01) for step in steps)
    below, above = brute_force(steps, ratio)
    assert below <= fold([Bound.of(step) for step in steps]).p_value(ratio) <= above * 1.1


@given(seeds, st.integers(1, 2), st.floats(1e-3, 0.3), st.floats(0.2, 2))
def test_with_the_noise_step_added_late_it_is_as_safe_and_as_tight(seed, count, depth, stretch):
    *steps, noise = some_steps(seed, count + 1, size=100)
    late = NoisyBound(fold([Bound.of(step) for step in steps]), stretch, noise.quantiles(NOISE_GRID))
    ratio = late.quantile(depth) - 1e-3
    below, above = brute_force([*steps, noise], ratio, [stretch] * count + [1])
    assert below <= late.p_value(ratio) <= above * 1.1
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


@pytest.mark.parametrize("module", [bound, distribution, times])
def test_the_examples_in_docstrings_run(module):
    failed, attempted = doctest.testmod(module)
    assert attempted
    assert not failed
