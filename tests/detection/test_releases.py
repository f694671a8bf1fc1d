"""Releases of a simulated service: canaries, full releases, and what the gate says of them."""

import pytest

from perfward.demo.web_service import State, WebService
from perfward.fleet.catalog import Catalog
from perfward.fleet.fleet import Fleet
from perfward.service import gate
from perfward.wire.outcomes import Refusal
from tests.detection.test_request_signals import refusing
from tests.support.request_windows import Web, beside
from tests.support.single import firing, pages

FAULTS = {
    "latency": {"slower": {"*": 1.5}},
    "errors": {"failing": 0.05},
    "tail": {"stalled": 0.05},
}


@pytest.fixture
def web():
    service = Web()
    service.run(400)
    return service


def ask(web, release="2.0"):
    return gate.ask(web.snapshot(), "s", gate.Question(release))


@pytest.mark.parametrize("signal", FAULTS)
def test_a_bad_canary_fails_pages_and_is_named(web, signal):
    verdicts = web.canary(12, **FAULTS[signal])
    assert (firing(verdicts).index(True) in (3, 4), pages(verdicts), verdicts[-1].firing) == (True, 1, True)
    cause, answer = verdicts[-1].cause, ask(web)
    assert (cause.signal, cause.since, verdicts[-1].reason_code) == (signal, {"release": "2.0"}, "bad_release")
    assert cause.summary.startswith("release 2.0 has ")
    assert cause.summary.endswith(" on 1.0")
    assert (answer.result, answer.against, answer.canary) == ("fail", "1.0", True)
    assert signal in {own.signal for own in answer.evidence if own.result == "fail"}
    assert not web.run(8)[-1].firing
    assert (ask(web).result, "ended as fail: Release 2.0 has " in ask(web).reason) == ("pending", True)


def test_a_canary_that_is_slow_on_one_small_route_names_it(web):
    cause = web.canary(8, slower={"POST /pay": 2.5})[-1].cause
    assert cause.routes == ["POST /pay"]
    assert cause.summary.startswith("release 2.0 has latency on POST /pay ")


def test_a_canary_that_the_services_own_signals_catch_first_is_named_in_the_same_incident(web):
    verdicts = web.canary(8, failing=0.9)
    assert (firing(verdicts).index(True), pages(verdicts)) == (1, 1)
    assert web.snapshot().history.state.cause.since == {"release": "2.0"}


def test_a_healthy_canary_passes_within_an_hour_and_stays_so_however_long_it_runs(web):
    verdicts = web.canary(300)
    results = [verdict.releases["2.0"] for verdict in verdicts]
    assert results.index("pass") < 12
    assert ("fail" in results, results[-1], pages(verdicts)) == (False, "pass", 0)


def test_a_cold_start_is_allowed_for(web):
    verdicts = [v for factor in (6, 2, 1.3, 1, 1, 1, 1, 1, 1, 1, 1, 1) for v in web.canary(1, slower={"*": factor})]
    assert (ask(web).result, pages(verdicts)) == ("pass", 0)


@pytest.mark.parametrize("shared", [{"slower": {"*": 3}}, {"failing": 0.2}])
def test_a_fault_that_both_releases_have_is_not_the_canarys(web, shared):
    last = web.canary(12, shared=shared)[-1]
    assert (ask(web).result, last.firing, last.cause.since) == ("pass", True, {})


def test_a_canary_that_turns_bad_after_it_has_passed_still_fails(web):
    web.canary(100)
    assert ask(web).result == "pass"
    assert web.canary(12, slower={"*": 2.5})[-1].firing
    assert ask(web).result == "fail"


def test_a_few_requests_are_neither_a_pass_nor_a_failure():
    web = Web(rate=0.1)
    web.run(400)
    verdicts = web.canary(8)
    assert (ask(web).result, pages(verdicts)) == ("pending", 0)
    assert "do not yet show whether it is worse than 1.0" in ask(web).reason


def test_a_failed_canary_that_is_promoted_fires_until_it_is_accepted(web):
    web.canary(6, slower={"*": 1.4})
    web.config = {"release": "2.0"}
    assert all(firing(web.run(200, slower={"*": 1.4})))
    web.message(kind="accept")
    assert not any(firing(web.run(60, slower={"*": 1.4})))
    assert (ask(web).result, ask(web).reason[:24]) == ("pass", "An operator accepted it.")


@pytest.mark.parametrize("pause", [1, 12])
@pytest.mark.parametrize("before", [{"failing": 0.1}, {}])
def test_a_release_that_is_tried_again_is_judged_anew(web, before, pause):
    web.canary(6, **before)
    web.run(pause)
    assert ask(web).result == "pending"
    web.canary(1)
    assert ask(web).result == "pending"
    web.canary(11)
    assert ask(web).result == "pass"


@pytest.mark.parametrize(
    ("state", "result"), [({}, "pass"), *((fault, "fail") for fault in FAULTS.values()), ({"busier": {"*": 0}}, "fail")]
)
def test_a_full_release_is_judged_against_the_references_within_an_hour(web, state, result):
    web.config = {"release": "2.0"}
    web.run(12, **state)
    answer = ask(web)
    assert (answer.release, answer.result, answer.against, answer.canary) == ("2.0", result, "1.0", False)


def test_an_incident_that_is_not_the_releases_does_not_fail_it(web):
    web.run(6, slower={"*": 3})
    web.config = {"release": "2.0"}
    web.run(12, slower={"*": 3})
    assert (ask(web).result, ask(web).reason.endswith("an incident that began before it.")) == ("pending", True)
    web.run(24)
    assert ask(web).result == "pass"
    assert web.run(6, slower={"*": 3})[-1].firing
    assert ask(web).result == "pass"


def test_no_data_is_never_a_pass(web):
    assert {ask(web, release).result for release in (None, "1.0", "2.0")} == {"pending"}
    assert gate.ask(None, "nobody", gate.Question("1.0")).result == "pending"
    web.message(kind="maintenance", until=web.time(web.index + 50))
    web.config = {"release": "2.0"}
    web.run(40)
    assert ask(web).result == "pending"


def test_a_restart_after_every_window_changes_no_verdict():
    def story(web):
        web.run(60)
        verdicts = web.canary(8, "2.0", slower={"*": 2}) + web.run(10) + web.canary(14, "2.1")
        web.config = {"release": "2.1"}
        return verdicts + web.run(6) + web.run(8, slower={"*": 3}), web.snapshot().history.releases()

    class Restarting(Web):
        stored = {}  # noqa: RUF012

        def message(self, **record):
            outcome = super().message(**record)
            self.stored |= {part: value for _, part, value in self.fleet.changes()}
            self.fleet = Fleet(Catalog())
            self.fleet.restore("s", {part: value for part, value in self.stored.items() if value is not None})
            return outcome

    assert story(Restarting()) == story(Web())


@pytest.mark.parametrize(
    "releases", [[1], {"": {}}, {"2": 5}, {"2": {"/": {"count": -1}}}, {str(n): {} for n in range(17)}]
)
def test_impossible_releases_are_rejected_with_the_reason(releases):
    refusal = Web().message(start=Web.time(0), routes={}, releases=releases)
    assert isinstance(refusal, Refusal)
    assert "release" in refusal.reason


def test_a_canary_beside_a_release_that_has_failed_is_still_judged(web):
    web.config = {"release": "1.5"}
    web.run(14, slower={"*": 1.35})
    assert ask(web, "1.5").result == "fail"
    assert web.canary(6, shared={"slower": {"*": 1.35}}, failing=0.1)[-1].cause.since == {"release": "2.0"}
    assert (ask(web).result, ask(web).against) == ("fail", "1.0")


def test_a_slow_rollback_is_not_held_against_the_faster_release_that_it_replaces(web):
    web.config = {"release": "2.0"}
    web.run(60, slower={"*": 0.6})
    assert pages(web.canary(12, "1.0", shared={"slower": {"*": 0.6}}, slower={"*": 1})) == 0
    assert (ask(web, "1.0").result, ask(web, "1.0").rollback) == ("pass", True)
    assert web.canary(24, "1.0", shared={"slower": {"*": 0.6}}, slower={"*": 2})[-1].firing


def test_an_old_release_that_answers_only_probes_vouches_for_nothing(web):
    def blue_green(window):
        probes = {"GET /status": {"count": 60, "sum": 0.06}}
        window["releases"] = {"1.0": probes, "2.0": window["routes"] | probes}
        window["routes"] |= {"GET /status": {"count": 120, "sum": 0.12}}

    web.config = {"release": "2.0"}
    web.run(12, blue_green, slower={"*": 3})
    assert ask(web).result == "fail"


def test_a_canary_that_was_removed_during_maintenance_does_not_page_afterwards(web):
    web.canary(6, failing=0.1)
    web.message(kind="maintenance", until=web.time(web.index + 24))
    assert pages(web.run(40)) == 0


def test_an_overruled_canary_fails_again_if_it_gets_worse(web):
    web.canary(8, slower={"*": 1.6})
    web.message(kind="false_page")
    assert (pages(web.canary(30, slower={"*": 1.6})), ask(web).result) == (0, "pass")
    assert (web.canary(12, slower={"*": 1.6}, failing=0.1)[-1].firing, ask(web).result) == (True, "fail")


def test_with_no_configured_release_the_busier_of_two_new_ones_is_the_established_one(web):
    def named(old, new, state):
        window = beside(web.next_window(), new, WebService("s", web.index, 4).window(0, {}, state))
        window["releases"][old] = window["releases"].pop("1.0")
        return web.message(**window | {"config": {}})

    assert [named("1.9", "1.10", State(failing=0.1)) for _ in range(6)][-1].releases["1.10"] == "fail"


def test_the_cold_start_is_five_minutes_of_short_windows_too(web):
    start = web.time(web.index)
    for i in range(20):
        canary = WebService("s", i, 4).window(0, {}, State(slower={"*": 3 if i < 5 else 1}))
        window = beside(web.next_window(), "2.0", canary) | {"start": start + 60_000 * i, "seconds": 60}
        web.message(**window)
    assert ask(web).result == "pass"


def refusing_canary(web, count, share, under=None, crawler=0.0):
    """It refuses this share, on its own routes or `under` another name. A crawler's 404s go to both releases."""
    verdicts = []
    for _ in range(count):
        window = beside(web.next_window(), "2.0", WebService("s", web.index, 4 * (1 - share)).window(0, {}))
        own, other = (window["releases"][name] for name in ("2.0", "1.0"))
        for name, route in WebService("s", web.index, 4 * share).window(0, {})["routes"].items():
            refused = own.setdefault(under or name, {"count": 0})
            refused["refused"] = refused.get("refused", 0) + route["count"]
        for routes in (own, other) if crawler else ():
            routes["/wp-admin"] = {"count": 0, "refused": round(crawler * sum(r["count"] for r in routes.values()))}
        verdicts.append(web.message(**window))
    return verdicts


@pytest.mark.parametrize(
    ("share", "under"), [(0.9, None), (1, None), (0.2, None), (0.9, "NOT_FOUND"), (1, "NOT_FOUND")]
)
def test_a_canary_that_refuses_what_the_other_serves_fails_and_pages(web, share, under):
    verdicts = refusing_canary(web, 6, share, under)
    assert "pass" not in [verdict.releases["2.0"] for verdict in verdicts]
    assert (ask(web).result, verdicts[-1].cause.signal) == ("fail", "errors")
    assert verdicts[-1].cause.summary.startswith("release 2.0 has refusals ")


@pytest.mark.parametrize(("share", "under", "crawler"), [(0, None, 3), (0.25, "/wp-login", 0), (0.03, None, 0)])
def test_refusals_that_are_the_clients_fault_do_not_fail_it(web, share, under, crawler):
    assert (pages(refusing_canary(web, 12, share, under, crawler)), ask(web).result) == (0, "pass")


def roll(web, canary, states):
    """The gate's result after each window."""
    web.config = web.config if canary else {"release": "2.0"}
    return [(web.canary if canary else web.run)(1, **state) and ask(web).result for state in states]


def slower(factors, route="*"):
    return [{"slower": {route: factor}} for factor in factors]


@pytest.mark.parametrize("canary", [True, False])
@pytest.mark.parametrize("route", ["*", "POST /pay"])
@pytest.mark.parametrize(
    "factors", [(2, 1.83, 1.67, 1.5, 1.33, 1.17), (5, 4.3, 3.7, 3, 2.3, 1.7), (4, 2.8, 2.1, 1.6, 1.4, 1.2)]
)
def test_a_release_that_is_warming_up_is_pending_and_then_passes(web, canary, route, factors):
    results = roll(web, canary, slower([*factors, *[1] * 10], route))
    assert ("fail" in results, results[-1]) == (False, "pass")


@pytest.mark.parametrize(
    ("factors", "result"), [((4, 2.8, 2.1, 1.6, 1.4, 1.2, *[1] * 10), "pass"), ((3,) * 16, "fail")]
)
def test_a_canary_that_has_passed_may_warm_up_again_when_it_takes_over(web, factors, result):
    web.canary(24)
    assert set(roll(web, False, slower(factors))[6:]) - {"pending"} == {result}
    assert web.fleet.services["s"].detector.trials.trials.established == {"pass": "2.0", "fail": "1.0"}[result]


@pytest.mark.parametrize("canary", [True, False])
def test_one_that_is_evenly_slow_for_half_an_hour_does_not_fail_for_good(web, canary):
    assert roll(web, canary, slower([3] * 6 + [1] * 12))[-1] == "pass"


@pytest.mark.parametrize("canary", [True, False])
@pytest.mark.parametrize(
    "states",
    [
        slower([4, 3, 2.4, 2, *[1.8] * 12]),
        slower([3] * 18 + [1] * 12),
        [{"failing": share} for share in (0.5, 0.4, 0.3, 0.2, 0.1, *[0] * 12)],
    ],
    ids=["it stays slow", "it takes too long", "errors are no warm-up"],
)
def test_what_is_no_warm_up_fails_for_good(web, canary, states):
    results = roll(web, canary, states)
    assert ("pass" in results, results[12:]) == (False, ["fail"] * (len(states) - 12))


@pytest.mark.parametrize("canary", [True, False])
def test_fifteen_times_the_errors_fail_the_gate_and_are_too_few_to_page(web, canary):
    results = roll(web, canary, [{"failing": 0.014}] * 12)
    assert ("pass" in results, results[-1], web.snapshot().history.incidents()) == (False, "fail", [])
    assert ask(web).reason.startswith("Release 2.0 has errors 1.")


def test_a_pass_says_what_is_a_little_worse(web):
    assert roll(web, True, slower([1.13] * 12))[-1] == "pass"
    assert ask(web).reason.startswith("It is worse than 1.0, but by too little to fail: ")
    assert "latency 49" in ask(web).reason


def test_two_releases_that_share_the_traffic_all_day_are_no_change_and_are_not_blamed_for_a_fault_in_both(web):
    sides, verdicts = {"1.0": WebService("s", 1, 20), "2.0": WebService("s", 2, 20)}, []
    for i in range(300):
        state = State(slower={"*": 3 if i >= 288 else 1})
        old, new = (own.window(web.time(web.index + i), {"release": name}, state) for name, own in sides.items())
        window = beside(old, "2.0", new)
        busier = max(sides, key=lambda name: sum(route["count"] for route in window["releases"][name].values()))
        verdicts.append(web.message(**window | {"config": {"release": busier}}))
    assert (pages(verdicts), verdicts[-1].cause.since, ask(web).result) == (1, {}, "pass")
    assert [change.text for change in web.snapshot().history.config_changes()] == ["release 2.0 started beside 1.0"]


def test_a_window_in_which_the_old_release_was_not_scraped_does_not_make_the_canary_the_yardstick(web):
    web.canary(2, failing=0.1)
    web.config = {"release": "2.0"}
    web.run(1, busier={"*": 0.1}, failing=0.1)
    web.config = {"release": "1.0"}
    web.canary(5, failing=0.1)
    assert (ask(web).result, ask(web).against) == ("fail", "1.0")


@pytest.mark.parametrize(("fault"), [{"failing": 0.1}, {"slower": {"*": 2}}])
@pytest.mark.parametrize("mended", [False, True])
def test_to_be_no_worse_than_a_release_that_has_failed_is_not_enough(web, fault, mended):
    web.config = {"release": "1.5"}
    web.run(14, **fault)
    web.canary(12, shared=fault, **{"failing": 0} if mended else fault)
    assert ask(web).result == ("pass" if mended else "fail")


@pytest.mark.parametrize(("served", "result"), [(0.75, "fail"), (1, "pass")])
def test_a_full_release_fails_for_refusals_only_if_they_replace_successes(web, served, result):
    web.config = {"release": "2.0"}
    web.run(8, refusing(cart=1 / 3, search=1 / 3, pay=1 / 3), busier={"*": served})
    assert ask(web).result == result


@pytest.mark.parametrize("seed", range(4))
def test_a_warm_up_is_waited_for_in_short_windows_too(seed):
    web, results = Web(seed), []
    for i in range(400 + 70):
        window = web.simulated.window(web.time(100), web.config) | {"start": web.time(0) + 60_000 * i, "seconds": 60}
        if i >= 400:
            state = State(slower={"*": max(2 - (i - 400) / 30, 1)})
            window = beside(window, "2.0", WebService("s", i + seed, 4).window(web.time(100), {}, state))
        results.append((web.message(**window).releases or {}).get("2.0"))
    assert ("fail" in results, results[-1]) == (False, "pass")


def test_releases_that_take_turns_as_the_name_of_a_window_are_not_blamed_either(web):
    for i in range(24):
        web.config = {"release": "ab"[i // 2 % 2]}
        (verdict,) = web.run(1, failing=0.3 * (i >= 20))
    assert verdict.cause.since == {}
