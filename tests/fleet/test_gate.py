"""Which of a simulated service's trials answers for a rollout. integration/test_rollouts.py has the controllers."""

import pytest

from perfward.fleet.rollouts import PAUSE, Rollouts
from perfward.service import gate
from tests.support.request_windows import NOW


def began(web, deployed):
    """A rollout begins now. Gives a function that asks about it."""
    question = gate.Question(None, gate.windows_time(web.snapshot(), NOW + 1000), deployed)
    return lambda: gate.ask(web.snapshot(), "s", question)


@pytest.mark.parametrize("promoted", [False, True])
def test_a_question_that_names_nothing_never_passes(web, promoted):
    web.canary(12)
    if promoted:
        web.config = {"release": "2.0"}
        web.run(5)
    assert [gate.ask(web.snapshot(), "s", gate.Question(name)).result for name in ("2.0", None)] == ["pass", "pending"]


def test_a_pipeline_waits_for_its_release_however_long_the_earlier_one_runs(web):
    web.canary(12)
    ask = began(web, deployed=False)
    assert {web.canary(1) and ask().result for _ in range(24)} == {"pending"}
    web.canary(12, "2.1")
    assert (ask().release, ask().result) == ("2.1", "pass")


@pytest.mark.parametrize(("replaced", "result"), [(False, "pass"), (True, "fail")])
def test_a_release_whose_first_windows_came_before_the_question_answers_only_if_it_stays(web, replaced, result):
    web.canary(1)
    ask = began(web, deployed=False)
    web.canary(3)
    assert ask().result == "pending"
    web.canary(8, "2.1", failing=0.1) if replaced else web.canary(8)
    assert ask().result == result


def test_the_way_back_from_a_release_does_not_pass_it(web):
    ask = began(web, deployed=False)
    web.config = {"release": "2.0"}
    web.run(5, failing=0.3)
    web.config = {"release": "1.0"}
    web.run(24)
    assert (ask().release, ask().result) == ("2.0", "pending")


def test_a_canary_that_completes_no_request_is_not_passed_by_the_health_of_the_rest(web):
    ask = began(web, deployed=True)
    web.run(24, lambda window: window.update(releases={"1.0": window["routes"], "2.0": {}}))
    assert (ask().result, ask().reason) == ("pending", "'2.0' is running, but has completed no request.")


def test_nor_is_a_rollout_passed_on_a_service_with_no_requests_or_in_an_earlier_incident(web):
    web.run(4, failing=0.3)
    ask = began(web, deployed=True)
    assert {web.run(1, failing=0.3) and ask().result for _ in range(12)} == {"pending"}
    web.run(14)
    assert ask().result == "pass"
    ask = began(web, deployed=True)
    assert "pass" not in {web.run(1, busier={"*": 0}) and ask().result for _ in range(12)}


@pytest.mark.parametrize("deployed", [False, True])
@pytest.mark.parametrize(("state", "result"), [({}, "pass"), ({"failing": 0.5}, "fail")])
def test_a_prompt_revert_gets_a_trial_of_its_own(web, deployed, state, result):
    web.config = {"release": "2.0"}
    web.run(1, failing=0.3)
    ask, web.config = began(web, deployed), {"release": "1.0"}
    web.run(1, **state)
    assert gate.ask(web.snapshot(), "s", gate.Question("1.0")).result == "pending"
    web.run(18, **state)
    assert (ask().release, ask().result) == ("1.0", result)


@pytest.mark.parametrize(("state", "result"), [({}, "pass"), ({"failing": 0.3}, "fail")])
def test_a_blue_green_rollout_is_judged_by_its_traffic_and_not_by_its_probes(web, state, result):
    def serving(live, idle):
        def edit(window):
            probes = {"GET /status": {"count": 60, "sum": 0.06}}
            window["releases"] = {idle: probes, live: window["routes"] | probes}
            window["routes"] |= {"GET /status": {"count": 120, "sum": 0.12}}

        return edit

    web.run(12, serving("1.0", "2.0"))
    assert gate.ask(web.snapshot(), "s", gate.Question("2.0")).result == "pending"
    ask, web.config = began(web, deployed=True), {"release": "2.0"}
    web.run(12, serving("2.0", "1.0"), **state)
    assert ask().result == result


def test_as_a_whole_multiplied_errors_fail_and_a_cure_for_a_failed_release_passes(web):
    ask = began(web, deployed=True)
    assert [web.run(1, failing=0.014) and ask().result for _ in range(12)][3:] == ["fail"] * 9
    web.config = {"release": "2.0"}
    web.run(6, failing=0.3)
    ask = began(web, deployed=True)
    web.run(14)
    assert ask().result == "pass"


def test_an_id_that_comes_again_after_a_pause_is_a_new_rollout():
    def starts(*times, decided=False):
        rollouts, found = Rollouts(), []
        for time in times:
            found.append((rollout := rollouts.asked("s", "", "a", time, 0 if decided else time)).since)
            rollout.decided = time if decided else None
        return found

    assert starts(0, 60_000, 2 * PAUSE, 2 * PAUSE + 60_000) == [0, 0, 2 * PAUSE, 2 * PAUSE]
    assert starts(0, 1, 2 * PAUSE, 2 * PAUSE + 1, 4 * PAUSE) == [0] * 5  # it asks that seldom
    assert starts(0, 60_000, 2 * PAUSE, decided=True) == [0, 0, 2 * PAUSE]
    assert starts(10, 20, 5) == [10, 10, 5]
