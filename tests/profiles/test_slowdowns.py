import numpy as np
import pytest

from perfward.model.space import Condition, Continuous, Discrete, Space
from perfward.model.window import Window
from perfward.training.throughput import train

PARAMETERS = Discrete("release", "config", ("unknown",), False), Continuous("concurrency", "workload", 2.0, True, True)


def built(troubled):
    """A week of six services of very different sizes, each with a release a day."""
    windows, n = [], 2016
    for service in range(6):
        random = np.random.default_rng(service)
        load = 0.3 + 0.7 * np.sin(np.pi * np.arange(n) / 288) ** 2
        latency = 0.01 * 3**service / (1 - 0.2 * load) * np.exp(random.normal(0, 0.02, n))
        latency *= np.exp(np.repeat(random.normal(0, 0.02, 7), 288))
        for first in range(40 + 20 * service, n, 170) if troubled else ():
            latency[first : first + 30] *= random.uniform(1.2, 2.5)
        if troubled and service == 0:
            latency[3 * 288 : 4 * 288] *= 2  # a release that was slow for all its life
        throughput = 1e4 / 4**service * load
        for i in range(n):
            condition = Condition((f"{service}.{i // 288}.0",), (float(throughput[i] * latency[i]),))
            windows.append(Window(f"s{service}", 300_000 * i, 300, float(throughput[i]), condition))
    return train(Space("shop", "requests", PARAMETERS, "loss"), [], windows, lambda _: None)


def test_slowdowns_in_a_fifth_of_a_history_do_not_widen_its_steps():
    clean, troubled = built(False), built(True)
    assert clean.left_out < 30
    assert troubled.surface is None
    for before, after in zip(clean.steps, troubled.steps, strict=True):
        assert np.quantile(after.ratios, [0, 0.02, 0.98]) == pytest.approx(
            np.quantile(before.ratios, [0, 0.02, 0.98]), abs=0.05
        )
