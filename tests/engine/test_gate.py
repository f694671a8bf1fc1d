"""Which of a simulated service's trials answers for a rollout. integration/test_rollouts.py has the controllers."""

import pytest

from perfward.engine import gate
from perfward.engine.rollouts import PAUSE, Rollouts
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
    web.canary(3)
    ask = began(web, deployed=False)
    web.canary(1)
    assert ask().result == "pending"
    web.canary(8, "2.1", failing=0.1) if replaced else web.canary(8)
    assert ask().result == result


@pytest.mark.parametrize("deployed", [False, True])
def test_the_way_back_from_a_release_does_not_pass_it(web, deployed):
    ask = began(web, deployed)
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


def test_an_id_that_comes_again_after_another_workers_rollout_is_a_new_rollout(web):
    rollouts = Rollouts()
    assert [rollouts.since(web.snapshot(), "", "a", present) for present in (10, 20, 5)] == [10, 10, 5]
    web.canary(12)
    later = web.snapshot()
    later.history.latest.seen += PAUSE + 1
    assert rollouts.since(later, "", "a", 99) == 99
