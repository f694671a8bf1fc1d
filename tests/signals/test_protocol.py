"""What any signal gets from the protocol, at its edges."""

import pytest

from perfward import signals
from perfward.detection.levels import LevelSignal
from perfward.detection.protocol import Reading, Signal
from perfward.detection.state import Saved
from perfward.fleet.catalog import Catalog
from perfward.fleet.fleet import Fleet
from tests.signals.cost_signal import CpuCost
from tests.support.request_windows import Web


@pytest.fixture
def with_cost():
    """Call it to add the signal, or to take it away."""

    def have(it):
        signals.all_signals().pop(CpuCost.name, None)
        signals.all_signals().update({CpuCost.name: CpuCost} if it else {})
        signals.window_parts.cache_clear()
        signals.declared.cache_clear()

    have(True)
    yield have
    have(False)


def costing(seconds):
    return lambda window: window.update(cost={"cpu_seconds": seconds, "requests": 1000})


@pytest.mark.parametrize("afterwards", [None, costing(0), costing(4)], ids=["not sent", "zero", "as before"])
def test_an_incident_ends_when_its_signal_is_no_longer_bad(with_cost, afterwards):
    web = Web()
    web.run(320, costing(4))
    assert web.run(6, costing(12))[-1].cause.signal == "cpu_cost"
    assert not web.run(8, afterwards)[-1].firing


def test_state_is_stored_whole_when_a_signal_has_gone(with_cost):
    web, stored = Web(), {}

    def restart():
        stored.update((part, value) for _, part, value in web.fleet.changes())
        web.fleet = Fleet(Catalog())
        web.fleet.restore("s", {part: value for part, value in stored.items() if value})

    web.run(300, costing(4))
    with_cost(False)
    restart()
    web.fleet.use(Catalog(exclude=("s",)))
    web.fleet.use(Catalog())
    web.run(1)
    restart()
    assert web.run(4, failing=0.3)[-1].firing


def test_a_value_of_zero_has_a_limit_where_lower_is_worse():
    orders = type("Orders", (Signal,), {"name": "orders", "worse": "lower"})(None, Saved())
    assert orders.limit(None, Reading(0.0, 100.0, 20.0), 0.4055) == pytest.approx(66.7, abs=0.1)


@pytest.mark.parametrize("declared", [{"unit": "share"}, {"worse": "lower"}])
def test_a_level_that_would_be_misjudged_is_refused(declared):
    with pytest.raises(TypeError, match="base it on Signal"):
        type("Wrong", (LevelSignal,), {"name": "wrong", **declared})
