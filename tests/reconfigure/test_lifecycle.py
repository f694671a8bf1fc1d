"""The decisions, on a simulated clock. tests/integration runs them against real servers."""

from dataclasses import replace

import msgspec
import pytest

from perfward.fleet.ledger import RUNS, Command, Event, Ledger
from perfward.model.times import HOUR
from perfward.reconfigure.lifecycle import Result, Situation, after_run, decide
from perfward.reconfigure.starting import answer_command
from perfward.service.advice.report import READINGS
from perfward.service.advice.rules import Control, Pace, Rule, Rules
from tests.support.single import Single, served

THREADS = Control("threads.yml", {"threads": (16, 32, 64)}, 60_000)
RELEASES = Control("deploy.yml", {"release": ("1.0", "1.1")}, 600_000)
DONE = ["intended", "prepared", "applied"]
UNDONE = ["rolling_back", "rolled_back"]


class World:
    """Services that start in a trap, a coordinator's decisions, and runs that end at once unless `result` is null."""

    def __init__(self, model, names="s", fleet=Pace(0, 10), **rule):  # noqa: B008
        self.single, self.ledger, self.reports, self.blocks = Single(model), Ledger(), {}, {}
        rule = {"mode": "automatic", "pace": Pace(0, 5), "traps": True, "controls": (THREADS, RELEASES)} | rule
        self.use(Rules(fleet, tuple(Rule(name, **rule) for name in names)))
        self.servers = {name: {"threads": 16, "release": "1.0"} for name in names}
        self.health, self.offered, self.delay, self.since = lambda _: 1.0, 1600, 0, 0
        self.result, self.runs, self.running = lambda _: Result(), [], False

    def use(self, rules):
        self.single.fleet.use(replace(self.single.fleet.catalog, rules=rules))

    def windows(self, count, silent=False):
        for _ in range(count):
            index = self.single.index
            for name, config in {} if silent else self.servers.items():
                self.single.index = index
                self.single.run(1, self.health(config), self.offered, dict(config), service=name)
            self.single.index = index + 1
            self.look()
            self.settle()
        return self.steps()

    def look(self):
        for report in self.single.fleet.reports():
            earlier = self.reports[report.service].readings if report.service in self.reports else ()
            readings = (*earlier, *report.readings)[-READINGS:]
            self.reports[report.service] = msgspec.structs.replace(report, readings=readings)

    def situation(self):
        catalog, now = self.single.fleet.catalog, self.single.time(self.single.index) + 1000 + self.delay
        model = catalog.entries[0].model
        return Situation(self.ledger, catalog.rules, self.reports, lambda _: model, self.running, now, self.since)

    def settle(self):
        for _ in range(20):
            event, self.blocks = decide(self.situation())
            if event is None:
                return
            self.record(event)
        raise AssertionError("the decisions do not end")

    def record(self, event):
        self.ledger.add(self.ledger.numbered(event))
        if event.step in RUNS:
            action = self.ledger.open[event.service]
            self.runs.append(event.step)
            result = self.result(event.step)
            if event.step != "intended" and not (result and result.untouched):
                self.servers[event.service] |= action.plan.change if event.step == "prepared" else action.previous
            self.running = result is None
            if result is not None:
                self.record(after_run(self.situation(), action, result))

    def command(self, kind, subject=""):
        self.record(
            answer_command(self.ledger, Command(kind, str(len(self.ledger.events)), subject), self.situation().now)
        )
        self.settle()

    def crash(self):
        stored, self.ledger = [msgspec.json.encode(event) for event in self.ledger.events], Ledger()
        for line in stored:
            self.ledger.add(msgspec.json.decode(line, type=Event))
        self.reports, self.running, self.since = {}, False, self.situation().now

    def steps(self):
        return [event.step for event in self.ledger.events]

    def release_goes_bad(self):
        self.offered, self.servers["s"]["threads"] = 400, 64
        self.windows(20)
        self.servers["s"]["release"] = "1.1"
        self.health = lambda config: 0.5 if config["release"] == "1.1" else 1.0


def started(world):
    while not world.windows(1):
        pass
    return world


def no_gain(config):
    return served(1600, 16) / served(1600, config["threads"])


def test_the_best_allowed_change_is_made_and_kept(small):
    world = World(small)
    assert world.windows(40) == [*DONE, "kept"]
    assert world.servers["s"] == {"threads": 64, "release": "1.0"}  # 128 is better, and not allowed


@pytest.mark.parametrize("mode", ["off", "recommend"])
def test_the_quiet_modes_never_act(small, mode):
    world = World(small, mode=mode)
    assert world.windows(20) == []
    adviser = world.single.fleet.services["s"].adviser
    assert adviser is None if mode == "off" else adviser.advice.cause == "trap"


@pytest.mark.parametrize("rule", [{"mode": "approve"}, {"traps": False}])
def test_a_proposal_waits_for_approval(small, rule):
    world = World(small, **rule)
    assert world.windows(30) == ["proposed"]
    world.command("approve", "nothing")
    world.command("approve", world.ledger.events[0].action)
    assert world.windows(10) == ["proposed", "ignored", "approved", *DONE, "kept"]
    assert len({event.action for event in world.ledger.events} - {""}) == 1


def test_a_rejected_change_gives_way_to_the_next_and_a_needless_one_is_withdrawn(small):
    world = World(small, mode="approve")
    world.windows(12)
    world.command("reject", world.ledger.events[0].action)
    world.offered = 100
    assert world.windows(100) == ["proposed", "rejected", "proposed"]  # the load may come back
    assert world.windows(50) == ["proposed", "rejected", "proposed", "withdrawn"]
    assert world.ledger.events[2].change == {"threads": 32}


def test_an_approval_that_cannot_be_used_lapses(small):
    world = World(small, mode="approve", pace=Pace(0, 0))
    world.windows(12)
    world.command("approve", world.ledger.events[0].action)
    assert world.windows(14) == ["proposed", "approved", "refused", "withdrawn", "proposed"]


def test_changes_that_do_not_help_are_undone_and_not_tried_again(small):
    world = World(small)
    world.health = no_gain
    assert world.windows(30).count("not_helped") == 2
    world.crash()
    assert world.windows(600) == [*DONE, "not_helped", *UNDONE] * 2
    assert world.servers["s"]["threads"] == 16


def test_a_harmful_change_is_undone_after_one_window(small):
    world = World(small)
    world.health = lambda config: 1.0 if config["threads"] == 16 else 0.1
    started(world)
    assert world.windows(2)[:6] == [*DONE, "not_helped", *UNDONE]


def test_more_demand_is_not_taken_for_a_gain(small):
    world = World(small)
    world.release_goes_bad()
    world.offered = 100
    started(world)
    world.health, world.offered = lambda _: 0.5, 200
    assert world.windows(5)[:6] == [*DONE, "not_helped", *UNDONE]


def test_an_incident_is_mended_without_leave_to_act_on_traps(small):
    world = World(small, traps=False)
    world.release_goes_bad()
    assert world.windows(10) == [*DONE, "kept"]
    assert not world.single.fleet.services["s"].firing


def test_a_recovery_that_began_before_the_change_is_not_credited_to_it(small):
    world = World(small)
    world.release_goes_bad()
    world.result = lambda step: None if step == "intended" else Result()
    assert world.windows(3) == ["intended"]
    world.health = lambda _: 0.7
    world.windows(1)
    world.running = False
    world.record(after_run(world.situation(), world.ledger.open["s"], Result()))
    world.health = lambda _: 1.0
    assert world.windows(6) == [*DONE, "unverified", *UNDONE]
    assert "recovery began before" in world.ledger.events[3].detail


def test_no_action_starts_during_a_recovery(small):
    world = World(small)
    world.release_goes_bad()
    for health in (0.4, 0.5, 0.6, 0.7, 0.85, 1, 1, 1):
        world.health = lambda _, health=health: health
        assert world.windows(1) == []


def test_a_change_with_no_windows_after_it_is_undone(small):
    world = started(World(small))
    assert world.windows(12, silent=True) == [*DONE, "unverified", *UNDONE]


def test_a_setting_that_someone_else_has_changed_is_left_alone(small):
    world = started(World(small))
    world.servers["s"]["threads"] = 128
    assert world.windows(12) == [*DONE, "superseded"]
    assert world.servers["s"]["threads"] == 128


@pytest.mark.parametrize("delay", [HOUR, -HOUR])
def test_nothing_is_done_on_a_backlog_or_on_windows_from_the_future(small, delay):
    world = World(small)
    world.delay = delay
    assert world.windows(30) == []


def test_one_action_at_a_time_and_the_fleet_s_cooldown_and_budget_outlast_a_crash(small):
    world = World(small, "abc", fleet=Pace(HOUR, 2))
    for _ in range(20):
        world.windows(6)
        assert len(world.ledger.open) <= 1
        if not world.ledger.open:
            world.crash()
    times = [event.time for event in world.ledger.events if event.step in ("intended", "kept")]
    assert len(times) == 4
    assert times[2] - times[1] >= HOUR
    world.windows(3)
    assert [block.guard for block in world.blocks.values()] == ["budget"]
    assert world.steps().count("refused") <= 4
    assert world.windows(288).count("kept") == 3


@pytest.mark.parametrize(("pace", "guard"), [(Pace(0, 1), "budget"), (Pace(9 * HOUR, 5), "cooldown")])
def test_a_rollback_is_exempt_from_the_service_s_own_limits(small, pace, guard):
    world = World(small, pace=pace)
    world.health = no_gain
    assert world.windows(60) == [*DONE, "not_helped", *UNDONE, "refused"]
    assert world.blocks["s"].guard == guard
    assert world.ledger.latest["s"].step == "rolled_back"  # which the alert is on


def test_the_kill_switch_holds_up_actions_and_rollbacks(small):
    world = World(small, pace=Pace(0, 1))
    world.health = no_gain
    world.command("stop")
    world.crash()
    assert world.windows(20) == ["stopped", "refused"]
    world.command("resume")
    world.command("stop")
    assert world.windows(20)[-2:] == ["stopped", "not_helped"]
    world.command("resume")
    assert world.steps()[-2:] == UNDONE


@pytest.mark.parametrize(
    ("results", "steps", "threads"),
    [
        ({"intended": Result("down")}, ["intended", "failed"], 16),
        ({"intended": Result(None, {"threads": "32"})}, ["intended", "failed"], 16),
        ({"prepared": Result("refused", untouched=True)}, ["intended", "prepared", "failed"], 16),
        ({"prepared": Result("broke")}, ["intended", "prepared", "apply_failed", *UNDONE], 16),
        (
            {"prepared": Result("broke"), "rolling_back": Result("down", untouched=True)},
            ["intended", "prepared", "apply_failed", "rolling_back", "stuck"],
            64,
        ),
    ],
)
def test_a_failure_holds_the_service_until_it_is_cleared(small, results, steps, threads):
    world = World(small)
    world.result = lambda step: results.get(step, Result())
    assert world.windows(400) == steps
    assert (list(world.ledger.holds), world.servers["s"]["threads"]) == (["s"], threads)
    world.result, world.servers["s"]["threads"] = lambda _: Result(), 16
    world.windows(5)
    world.command("clear", "s")
    assert world.windows(8)[-1] == "kept"


@pytest.mark.parametrize(
    ("during", "steps"),
    [
        ("intended", ["intended", "failed"]),
        ("prepared", ["intended", "prepared", "apply_failed", *UNDONE]),
        ("rolling_back", [*DONE, "not_helped", "rolling_back", *UNDONE]),
    ],
)
def test_a_crash_during_any_run_ends_with_the_old_setting_and_one_action(small, during, steps):
    world = World(small, pace=Pace(0, 1))
    world.health, world.result = no_gain, lambda step: None if step == during else Result()
    while not world.running:
        world.windows(1)
    world.crash()
    world.result, runs = lambda _: Result(), list(world.runs)
    world.settle()
    assert world.runs == runs  # the old run may still be going
    assert [step for step in world.windows(20) if step != "refused"] == steps
    assert world.servers["s"]["threads"] == 16


def test_a_change_is_never_undone_on_another_target(small):
    world = started(World(small))
    rules = world.single.fleet.catalog.rules
    moved = replace(rules.services[0], controls=(replace(THREADS, target="elsewhere"),))
    world.use(replace(rules, services=(moved,)))
    assert world.windows(5) == [*DONE, "stuck"]


def test_logs_are_raised_once_for_an_unexplained_incident_and_then_restored(small):
    world = World(small, logs=Control("log_level.yml", {"log_level": ("DEBUG",)}, 60_000), logs_for=HOUR)
    world.offered, world.result = 100, lambda _: Result(None, {"log_level": "WARN"})
    world.windows(20)
    world.health = lambda _: 0.5
    assert world.windows(8) == DONE
    assert world.servers["s"]["log_level"] == "DEBUG"
    assert world.windows(50) == [*DONE, "expired", "rolling_back", "restored"]
    assert world.servers["s"]["log_level"] == "WARN"


def test_a_rollback_that_had_to_wait_leaves_a_later_change_alone(small):
    world = World(small)
    world.health = no_gain
    started(world).command("stop")
    assert world.windows(4)[-1] == "not_helped"
    world.servers["s"]["threads"] = 128
    world.windows(2)
    world.command("resume")
    assert "rolling_back" not in world.steps()
    assert world.servers["s"]["threads"] == 128


def test_a_deploy_during_an_incident_is_not_blamed_for_it(small):
    world = World(small)
    world.offered = 100
    world.windows(20)
    world.health = lambda _: 0.5
    world.windows(10)
    world.servers["s"]["release"] = "1.1"
    assert world.windows(10) == []


def test_nothing_is_undone_that_an_operator_has_accepted(small):
    world = World(small, traps=False)
    world.command("stop")
    world.release_goes_bad()
    assert world.windows(6) == ["stopped", "refused"]
    world.single.message(kind="accept")
    world.look()
    world.command("resume")
    assert world.steps() == ["stopped", "refused", "resumed"]


def test_another_setting_s_gain_is_not_credited(small):
    world = started(World(small))
    world.servers["s"]["release"] = "1.1"
    assert world.windows(2)[:6] == [*DONE, "unverified", *UNDONE]


def test_a_long_stop_does_not_use_up_the_time_to_verify(small):
    world = started(World(small))
    world.single.index += 20
    world.crash()
    assert world.windows(5) == [*DONE, "kept"]


@pytest.mark.parametrize("meanwhile", ["time", "mode"])
def test_a_check_is_not_acted_on_once_it_is_old_or_approval_is_needed(small, meanwhile):
    world = World(small)
    world.result = lambda _: None
    rules = started(world).single.fleet.catalog.rules
    if meanwhile == "time":
        world.delay = HOUR
    else:
        world.use(replace(rules, services=(replace(rules.services[0], mode="approve"),)))
    assert after_run(world.situation(), world.ledger.open["s"], Result()).step == "withdrawn"


def test_a_window_s_own_value_is_never_set(small):
    world = World(small)
    world.offered, world.servers["s"]["release"] = 400, "1.0"
    world.servers["s"]["threads"] = 64
    world.windows(20)
    world.health, world.servers["s"]["release"] = lambda _: 0.1, "Hotfix-1"
    assert world.windows(10) == ["intended", "failed"]
