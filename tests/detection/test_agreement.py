"""A verdict's status, its limits and its bound say the same, on any stretch of a simulated service."""

import copy
import functools

from hypothesis import given
from hypothesis import strategies as st

from perfward.detection.policy import Policy
from perfward.fleet.catalog import Catalog, Entry
from tests.support.request_windows import Web
from tests.support.single import served, small_model

SIZES = st.floats(1, 1.6) | st.floats(1, 4)
STRETCH = st.fixed_dictionaries(
    {
        "config": st.fixed_dictionaries(
            {
                "release": st.sampled_from(["1.0", "1.1", "9"]),
                "threads": st.sampled_from([64, 32]),
                "replicas": st.sampled_from([4, 2]),
            }
        ),
        "state": st.fixed_dictionaries(
            {},
            optional={
                "slower": st.dictionaries(st.sampled_from(["*", "POST /pay"]), SIZES),
                "busier": st.dictionaries(st.just("*"), st.floats(0.1, 2)),
                "failing": st.floats(0, 0.06),
                "stalled": st.floats(0, 0.03),
            },
        ),
        "health": st.floats(0.7, 1),
        "offered": st.sampled_from([400, 0.2, 900]),
        "transitional": st.booleans(),
    }
)


def carrying(kind, health=1.0, offered=400, transitional=False):
    def edit(window):
        window["transitional"] = transitional
        if kind != "requests":
            throughput = served(offered, window["config"]["threads"]) * health
            window |= {"throughput": throughput, "workload": {"arrival_rate": offered}}
        if kind == "throughput":
            del window["routes"]

    return edit


@functools.cache
def seasoned(kind, alpha):
    web = Web(catalog=Catalog((Entry(model(), Policy(alpha=alpha)),)))
    web.config = {"release": "1.0", "threads": 64, "replicas": 4}
    web.run(400, carrying(kind))
    return web


model = functools.cache(small_model)


@given(
    st.sampled_from(["requests", "throughput", "both"]),
    st.sampled_from([0.02, 0.001, 0.2]),
    st.lists(STRETCH, min_size=3, max_size=8),
)
def test_a_window_is_anomalous_just_if_it_is_past_a_limit_and_then_has_a_small_p_value(kind, alpha, stretches):
    web = copy.deepcopy(seasoned(kind, alpha), {id(model()): model()})
    for own in stretches:
        web.config = own["config"]
        for verdict in web.run(4, carrying(kind, own["health"], own["offered"], own["transitional"]), **own["state"]):
            past = [verdict.throughput < verdict.lower]
            for name, signal in (verdict.signals or {}).items():
                lower = name in ("traffic", "throughput")
                past.append(signal.observed < signal.limit if lower else signal.observed > signal.limit)
                assert signal.p_value <= alpha or not past[-1]
            assert (verdict.status == "anomalous") == any(past)
            assert verdict.p_value <= alpha or verdict.status == "normal"
