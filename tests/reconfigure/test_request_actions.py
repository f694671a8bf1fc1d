"""Undoing a setting of a simulated request service, which has no bundle, on a simulated clock."""

import pytest

from perfward.reconfigure.lifecycle import Result, Situation
from perfward.service.advice.rules import Control, Pace, Rule, Rules
from tests.reconfigure.test_lifecycle import DONE, UNDONE, World
from tests.support.request_windows import Web

POOL = Control("pool.yml", {"pool": (2, 32)}, 60_000)
SLOW, FAILING, STALLING, HUNG = {"slower": {"*": 4}}, {"failing": 0.3}, {"stalled": 0.1}, {"busier": {"*": 0}}


class WebWorld(World):
    """A healthy day and a half. `fault` then gives the service's state for its settings."""

    def __init__(self, noise=0.04, seed=1, **rule):
        super().__init__(None)
        self.single, self.fault = Web(seed, noise=noise), lambda _: {}
        self.single.config = self.servers["s"] = {"pool": 32, "release": "1.4.2"}
        self.single.run(432)
        rule = {"mode": "automatic", "pace": Pace(0, 5), "controls": (POOL,)} | rule
        self.use(Rules(Pace(0, 10), (Rule("s", **rule),)))

    def windows(self, count):
        for _ in range(count):
            (self.verdict,) = self.single.run(1, **self.fault(self.servers["s"]))
            self.look()
            self.settle()
        return self.steps()

    def situation(self):
        rules, now = self.single.fleet.catalog.rules, self.single.time(self.single.index) + 1000
        return Situation(self.ledger, rules, self.reports, lambda _: None, self.running, now, self.since)

    def shrink(self, with_2, with_32=None, **more):
        """The pool is set to 2. `with_32` is the state once that is undone."""
        self.servers["s"] |= {"pool": 2, **more}
        self.fault = lambda config: with_2 if config["pool"] == 2 else with_32 or {}
        return self

    def event(self, step):
        return next(event for event in self.ledger.events if event.step == step)

    def until(self, step):
        for _ in range(30):
            if step in self.windows(1):
                return
        raise AssertionError(self.steps())


@pytest.mark.parametrize(
    ("signal", "fault"), [("latency", SLOW), ("errors", FAILING), ("tail", STALLING), ("traffic", HUNG)]
)
def test_the_setting_that_an_incident_began_with_is_undone_and_verified_by_its_signal(signal, fault):
    world = WebWorld().shrink(fault)
    assert world.windows(30) == [*DONE, "kept"]
    intended = world.event("intended")
    assert (intended.change, intended.previous, intended.signal) == ({"pool": 32}, {"pool": 2}, signal)
    assert intended.detail.startswith(f"The {signal} incident began with pool 2.")
    assert world.event("kept").detail.startswith(f"{signal} won back ")
    assert (world.servers["s"]["pool"], world.verdict.firing) == (32, False)


@pytest.mark.parametrize("fault", [SLOW, FAILING])
def test_an_undoing_that_does_not_help_is_rolled_back_and_not_tried_again(fault):
    world = WebWorld().shrink(fault, fault)
    assert world.windows(40) == [*DONE, "not_helped", *UNDONE]
    assert (world.servers["s"]["pool"], world.verdict.firing) == (2, True)


def test_latency_is_not_mended_by_failing_fast():
    world = WebWorld().shrink(SLOW, FAILING)
    assert world.windows(12) == [*DONE, "not_helped", *UNDONE]
    assert world.event("not_helped").detail == "errors became worse"


@pytest.mark.parametrize("fault", [HUNG, {"failing": 1}])
def test_an_outage_is_not_brought_back_because_the_service_is_slow_after_it(fault):
    assert WebWorld().shrink(fault, {"slower": {"*": 2.5}}).windows(12) == [*DONE, "kept"]


def test_a_few_errors_are_not_mended_at_the_cost_of_far_more_latency():
    world = WebWorld().shrink({"failing": 0.05}, {"slower": {"*": 20}})
    assert world.windows(12) == [*DONE, "not_helped", *UNDONE]
    assert world.event("not_helped").detail == "latency became worse"


def test_a_queue_is_given_time_to_drain():
    world = WebWorld().shrink({"slower": {"*": 20}})
    world.until("applied")
    backlog = iter([20, 18, 14, 10, 6, 2])
    world.fault = lambda _: {"slower": {"*": next(backlog, 1)}}
    assert world.windows(5) == DONE
    assert world.windows(3) == [*DONE, "kept"]


def test_one_that_drains_too_slowly_is_rolled_back_with_the_reason():
    world = WebWorld(noise=0.005).shrink({"slower": {"*": 50}})
    world.until("applied")
    backlog = iter(50 * 0.9**i for i in range(99))
    world.fault = lambda _: {"slower": {"*": next(backlog)}}
    assert world.windows(10) == [*DONE, "unverified", *UNDONE]
    assert world.event("unverified").detail.startswith("latency was not seen to recover in ")


@pytest.mark.parametrize("change", [{}, {"release": "1.5.0"}, {"cache": "on"}])
def test_nothing_is_done_if_the_incident_began_with_no_setting_or_one_that_is_not_allowed(change):
    world = WebWorld()
    world.servers["s"] |= change
    world.fault = lambda _: SLOW
    assert (world.windows(20), world.verdict.firing) == ([], True)
    options = world.reports["s"].advice.options
    assert [option.change for option in options] == [{"release": "1.4.2"}] * ("release" in change)


def test_nothing_is_done_if_the_old_value_is_not_allowed():
    world = WebWorld(controls=(Control("pool.yml", {"pool": (2, 8)}, 60_000),)).shrink(SLOW)
    assert (world.windows(20), world.verdict.firing) == ([], True)


@pytest.mark.parametrize("gap", [12, 100])
def test_a_setting_that_did_no_harm_for_a_while_is_left_alone(gap):
    world = WebWorld().shrink({})
    world.windows(gap)
    world.fault = lambda _: SLOW
    assert (world.windows(20), world.verdict.firing) == ([], True)


def test_a_setting_that_was_changed_during_the_incident_is_left_alone():
    world = WebWorld()
    world.fault = lambda _: SLOW
    world.windows(6)
    assert (world.shrink(SLOW).windows(20), world.verdict.firing) == ([], True)


@pytest.mark.parametrize("seed", range(6))
def test_nothing_is_done_once_the_service_has_recovered_by_itself(seed):
    """The alert goes on firing for some windows, whose noise is no loss."""
    world = WebWorld(noise=0.1, seed=seed).shrink({"slower": {"*": 8}})
    world.command("stop")
    world.windows(6)
    world.fault = lambda _: {}
    world.windows(1)
    world.command("resume")
    assert world.verdict.firing
    assert world.windows(12) == ["stopped", "refused", "resumed"]


def test_of_two_settings_the_allowed_one_is_undone():
    world = WebWorld().shrink(SLOW, release="1.5.0")
    assert world.windows(20) == [*DONE, "kept"]
    assert world.servers["s"] == {"pool": 32, "release": "1.5.0"}


def test_a_proposal_waits_and_a_restart_during_its_trial_loses_nothing():
    world = WebWorld(mode="approve").shrink(FAILING)
    assert world.windows(20) == ["proposed"]
    world.command("approve", world.event("proposed").action)
    world.windows(1)
    world.crash()
    assert world.windows(6) == ["proposed", "approved", *DONE, "kept"]
    assert world.event("kept").detail.startswith("errors won back")


def test_a_target_whose_value_is_not_the_windows_is_left_alone():
    world = WebWorld().shrink(SLOW)
    world.result = lambda _: Result(before={"pool": "8"})
    assert world.windows(10) == ["intended", "failed"]
    assert "pool = 8, but the windows say 2" in world.event("failed").detail


@pytest.mark.parametrize(("fault", "gain"), [(SLOW, 300), (FAILING, 30)])
def test_the_advised_gain_is_what_the_signal_has_lost(fault, gain):
    world = WebWorld(mode="recommend").shrink(fault)
    world.windows(8)
    (option,) = world.single.fleet.services["s"].adviser.advice.options
    assert option.gain_percent == pytest.approx(gain, rel=0.2)


BACK = Control("the webhook", {"release": ("previous",)}, 60_000)


class RolloutWorld(WebWorld):
    """Release 2.0 is twice as slow. As a canary it runs until a change is made, if that `works`."""

    def __init__(self, canary, works=True, **rule):
        super().__init__(**{"controls": (BACK,)} | rule)
        self.canary, self.works = canary, works
        if not canary:
            self.servers["s"]["release"] = "2.0"
            self.fault = lambda config: {"slower": {"*": 2}} if config["release"] == "2.0" else {}

    def windows(self, count):
        for _ in range(count):
            if self.canary and not (self.works and "prepared" in self.runs):
                (self.verdict,) = self.single.canary(1, slower={"*": 2})
                self.look()
                self.settle()
            else:
                super().windows(1)
        return self.steps()


@pytest.mark.parametrize("canary", [False, True])
def test_a_failed_release_is_rolled_back_to_the_one_before(canary):
    world = RolloutWorld(canary)
    assert world.windows(30) == [*DONE, "kept"]
    assert (world.event("intended").change, world.event("intended").previous) == (
        {"release": "1.4.2"},
        {"release": "2.0"},
    )
    assert world.event("kept").detail.startswith("latency won back ")
    assert (world.servers["s"]["release"], world.verdict.firing) == ("1.4.2", False)


def test_a_failed_canary_is_never_put_back_as_the_release():
    world = RolloutWorld(True, works=False, pace=Pace(0, 1))
    assert world.windows(30) == [*DONE, "unverified", "stuck"]
    assert ("set release = 1.4.2 by hand" in world.event("stuck").detail, "s" in world.ledger.holds) == (True, True)
    assert ("rolling_back" in world.runs, world.servers["s"]["release"]) == (False, "1.4.2")


def test_a_rollback_that_does_not_help_is_left_in_place_and_not_called_kept():
    world = RolloutWorld(False)
    world.fault = lambda _: {"slower": {"*": 2}}
    assert world.windows(30) == [*DONE, "not_helped", "left_in_place"]
    assert (world.servers["s"]["release"], world.ledger.holds) == ("1.4.2", {})


def test_an_autoscalers_step_does_not_undo_a_change_that_helped():
    world = WebWorld().shrink(SLOW, replicas=8)
    world.until("applied")
    world.servers["s"]["replicas"] = 4
    assert world.windows(10) == [*DONE, "kept"]


def test_a_failed_release_waits_for_approval_and_needs_to_be_allowed():
    assert RolloutWorld(True, mode="approve").windows(20) == ["proposed"]
    assert RolloutWorld(True, controls=(POOL,)).windows(20) == []


def test_the_way_back_is_to_the_last_good_release_and_not_to_one_that_has_failed():
    world = RolloutWorld(False, mode="approve")
    world.windows(8)
    world.servers["s"]["release"] = "2.1"
    world.fault = lambda _: {"failing": 0.3}
    world.windows(12)
    assert {str(event.change) for event in world.ledger.events if event.step == "proposed"} == {"{'release': '1.4.2'}"}
