import math

import numpy as np
import pytest

from perfward.errors import InputError
from perfward.model.space import Continuous, Discrete, Run, Space
from perfward.model.window import Window
from perfward.profiles.build import build_bundle
from perfward.profiles.steps import Step, StepProfiles, steps_between
from perfward.training.throughput import train
from tests.support.simulated import SPACE, WINDOW, shop_windows

SIZE = Discrete("size", "config", (1, 2, 4, 8), ordered=True)
MODE = Discrete("mode", "config", ("a", "b", "c"), ordered=False)
SHARE = Continuous("share", "workload", 0.25, geometric=False)
GRID = Space("grid", "bytes", (SIZE, MODE, SHARE))


def grid_runs(sizes=(1, 2, 4, 8), modes="abc", shares=(0, 0.25, 0.5, 0.75, 1)):
    """A step of size doubles throughput, a to b triples it, b to c keeps it, and a step of share halves it."""
    return [
        Run(GRID.read({"size": size, "mode": mode, "share": share}), 100 * size * (3 - 2 * (mode == "a")) / 16**share)
        for size in sizes
        for mode in modes
        for share in shares
    ]


def ratio(profiles, *step):
    distribution, source = profiles.profile(Step(*step))
    return round(math.exp(distribution.median), 4), len(distribution), source


def test_each_kind_of_parameter_gets_its_steps_in_both_directions():
    profiles = StepProfiles(build_bundle(GRID, grid_runs()))
    assert ratio(profiles, "size", (1, 2)) == (2, 15, "measured")
    assert ratio(profiles, "size", (2, 1)) == (0.5, 15, "measured")
    assert ratio(profiles, "mode", (0, 2)) == (3, 20, "measured")
    assert ratio(profiles, "mode", (1, 2)) == (1, 20, "measured")
    assert ratio(profiles, "share", None) == (0.5, 48, "measured")
    assert ratio(profiles, "share", None, -1) == (2, 48, "measured")


def test_continuous_pairs_that_are_not_a_whole_step_apart_are_scaled():
    assert ratio(StepProfiles(build_bundle(GRID, grid_runs(shares=(0.1, 0.5)))), "share", None)[0] == 0.5


def test_runs_that_differ_in_two_parameters_are_no_pair_and_equal_ones_are_repeats():
    bundle = build_bundle(GRID, 2 * grid_runs((1,), "a", (0,)) + grid_runs((2,), "b", (0,)))
    assert (bundle.steps, bundle.repeats) == ((), (0.0,))


def test_thin_steps_fall_back_to_the_parameter_then_the_space_then_an_assumption():
    profiles = StepProfiles(build_bundle(GRID, grid_runs(sizes=(1, 2, 4), modes="a")))
    assert ratio(profiles, "size", (2, 3))[1:] == (20, "parameter_pool")
    assert ratio(profiles, "size", (1, 0)) == (0.5, 20, "parameter_pool")  # centred on its own five pairs
    assert ratio(profiles, "mode", (0, 1))[1:] == (44, "space_pool")
    assert ratio(StepProfiles(build_bundle(GRID, grid_runs()[:1])), "mode", (0, 1))[2] == "assumed"


@pytest.mark.parametrize(
    ("parameter", "old", "new", "steps"),
    [
        (SIZE, 8, 1, [(3, 2), (2, 1), (1, 0)]),
        (SIZE, 1, 3, [(0, 1), None]),
        (SIZE, 5, 6, [None]),
        (SIZE, 4, 16, [(2, 3), None]),
        (SIZE, 32, 64, [None]),
        (MODE, "c", "a", [(2, 0)]),
        (MODE, "a", "new", [None]),
    ],
)
def test_the_steps_between_two_settings(parameter, old, new, steps):
    assert [step.between for step in steps_between(parameter, old, new)] == steps


def test_empty_runs_are_left_out_and_counted():
    empty = [Run(run.condition, 0.0) for run in grid_runs()[:2]]
    assert build_bundle(GRID, grid_runs() + empty).left_out == 2
    with pytest.raises(InputError, match="nothing to build"):
        build_bundle(GRID, empty)


def test_incidents_in_a_history_do_not_widen_its_profiles():
    def built(faults):
        records = enumerate(shop_windows("s", 2016, faults=faults))
        windows = [
            Window("s", i * WINDOW, 300, r["throughput"], SPACE.read(r["config"] | r["workload"])) for i, r in records
        ]
        return train(SPACE, [], windows, lambda _: None)

    clean, troubled = built([]), built([range(i, i + 40) for i in range(200, 2000, 300)])
    assert troubled.origin == "observational"
    assert 200 <= troubled.left_out - clean.left_out <= 260  # of 240; one may start with a new condition
    assert np.quantile(np.abs(troubled.repeats), 0.99) < 1.2 * np.quantile(np.abs(clean.repeats), 0.99)
