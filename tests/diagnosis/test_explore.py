import itertools
import math

import numpy as np
import pytest

from perfward.diagnosis.explore import explore
from perfward.diagnosis.paths import Paths
from perfward.model.space import Condition, Continuous, Discrete, Run, Space
from perfward.profiles.bound import Bound, fold
from perfward.profiles.build import build_bundle
from perfward.profiles.steps import Step, StepProfiles, steps_between

LEVELS = (1, 2, 3, 4)
SPACE = Space("s", "x", tuple(Discrete(name, "config", LEVELS, True) for name in "abcd"))
YAML = "parameters:\n" + "".join(f"  {name}: {{role: config, levels: [1, 2, 3, 4]}}\n" for name in "abcd")


def grid(loses=lambda settings: False, seed=0):
    """A step down in `a` halves throughput, by design."""
    rng = np.random.default_rng(seed)
    return [
        Run(Condition(s, ()), 2.0 ** s[0] * 1.1 ** s[1] * rng.lognormal(0, 0.02) * (0.7 if loses(s) else 1))
        for s in itertools.product(LEVELS, repeat=4)
    ]


@pytest.fixture(scope="module")
def healthy():
    return build_bundle(SPACE, grid(seed=1))


def test_the_p_value_is_the_least_over_all_references(healthy):
    runs, profiles = grid(lambda s: sum(s) % 5 == 0)[::13], StepProfiles(healthy)

    def p_value(reference, target):
        moves = zip(SPACE.discrete, reference.condition.settings, target.condition.settings, strict=True)
        bounds = [Bound.of(profiles.profile(step).distribution) for move in moves for step in steps_between(*move)]
        return fold(bounds).p_value(math.log(target.throughput / reference.throughput))

    findings = explore(healthy, runs)
    assert [f.p_value for f in findings] == sorted(f.p_value for f in findings)
    for finding in findings:
        least = min(p_value(run, finding.target) for run in runs if run != finding.target)
        assert finding.p_value == pytest.approx(least, rel=0.03)


def test_convolution_is_the_sum_of_independent_steps_and_lies_below_the_bound(healthy):
    paths, rng = Paths(healthy), np.random.default_rng(0)
    path = (Step("a", (0, 1)), Step("b", (2, 1)), Step("c", (1, 2)))
    sums = sum(paths.profile(step).distribution.quantiles(rng.random(200_000)) for step in path)
    for p in (0.01, 0.05, 0.5):
        ratio = float(np.quantile(sums, p))
        assert paths.convolution(path, ratio) == pytest.approx(p, rel=0.1)
        assert paths.bound(path, ratio) > p


def test_only_raw_difference_blames_what_the_design_explains(healthy):
    runs = grid(lambda s: s == (4, 2, 2, 2))
    first = {method: explore(healthy, runs, method)[0] for method in ("bound", "raw")}
    assert first["bound"].target.condition.settings == (4, 2, 2, 2)
    assert first["bound"].shortfall == pytest.approx(0.3, abs=0.05)
    assert (first["raw"].target.condition.settings[0] < 4, first["raw"].p_value) == (True, pytest.approx(1 / 256))


@pytest.mark.parametrize("method", ["bound", "convolution", "raw"])
def test_continuous_demand_repeats_and_a_dead_condition(method):
    space = Space("s", "x", (Discrete("a", "config", LEVELS, True), Continuous("load", "workload", 2, True, True)))
    rng = np.random.default_rng(0)

    def runs(loads):
        return [Run(Condition((a,), (x,)), x * rng.lognormal(0, 0.01)) for a in LEVELS for x in loads for _ in "abc"]

    bundle = build_bundle(space, runs([10.0, 20.0, 40.0, 80.0]))
    odd = [Run(Condition((2,), (x,)), throughput) for x, throughput in ((33.0, 22.0), (50.0, 0.0), (0.0, 0.0))]
    findings = explore(bundle, runs([13.0, 30.0, 47.0]) + odd, method)
    assert (len(findings), findings[0].target) == (14, odd[1])
    if method != "raw":
        assert (findings[1].target, findings[1].expected) == (odd[0], pytest.approx(33, rel=0.05))
        assert findings[1].p_value < 0.01 < findings[2].p_value
        assert "fractional_step" in findings[1].basis


def measurements(sh, name, runs):
    columns = dict(zip("abcd", zip(*(run.condition.settings for run in runs), strict=True), strict=True))
    sh.table(name, **columns, throughput=[run.throughput for run in runs])


def test_the_command_and_its_zones(sh):
    sh.write("space.yaml", YAML)
    measurements(sh, "healthy.csv", grid(seed=1))
    measurements(sh, "m.csv", grid(lambda s: s[1] == 4 and s[2] <= 2)[::3])
    sh("profiles build --space space.yaml healthy.csv --out b")
    first = sh.json("explore --profiles b m.csv")[0]
    assert (first["condition"]["b"], set(first["reference"])) == (4, set("abcd"))
    assert first["p_value"] < 0.01
    assert "b=4" in sh("explore --profiles b m.csv --method raw --top 0").out
    assert "p-value" in sh.plot("explore --profiles b m.csv")
    assert [zone["wording"] for zone in sh.json("zones --profiles b m.csv")] == ["b 4, c 2 and below"]
    measurements(sh, "one.csv", grid()[:1] * 2)
    assert "fewer than two conditions" in sh.refusal("explore --profiles b one.csv")


def test_a_release_is_not_excused_by_its_own_regression(sh):
    sh.write("space.yaml", YAML)
    measurements(sh, "m.csv", grid(lambda s: s[3] == 4 and s[0] >= 3))
    sh("profiles build --space space.yaml m.csv --out b")
    for method in ("bound", "convolution"):
        found = sh.json(f"explore --profiles b m.csv --compare d 3 4 --method {method}")
        assert [f["condition"]["a"] >= 3 and f["p_value"] < 0.01 for f in found] == [True] * 32 + [False] * 32
        assert all(f["reference"] == f["condition"] | {"d": 3} for f in found)
    assert [zone["where"] for zone in sh.json("zones --space space.yaml m.csv --compare d 3 4")] == [
        {"a": [3, 4], "d": [4]}
    ]
    assert "'9' (0)" in sh.refusal("explore --profiles b m.csv --compare d 3 9")
    assert "there are: a, b, c, d" in sh.refusal("explore --profiles b m.csv --compare release 3 4")
