"""An action's life: check, change, judge, and keep or undo. Each decision is one event for the trail.

The coordinator stores an event before it does what the event announces. A step in `RUNS` with no run under
way therefore means a crash, and the run may or may not have happened.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from msgspec.structs import replace

from perfward.errors import InputError
from perfward.fleet.coordination import Block
from perfward.fleet.ledger import RUNS, TO_UNDO, Action, Event, Ledger, takes_release_back
from perfward.model.settings import read_setting
from perfward.model.space import Space
from perfward.reconfigure.starting import follow_up, needs_approval, next_step, withdrawal_if_lapsed
from perfward.reconfigure.verify import superseded, verify
from perfward.service.advice.report import ServiceReport
from perfward.service.advice.rules import Control, Rule, Rules
from perfward.service.advice.throughput import worded
from perfward.signals.throughput.model import Model

GRACE = 5000  # after its deadline, for a run to be killed and for clocks that differ
ROLLBACKS = 3  # that may be cut short by crashes


class Result(NamedTuple):
    """Of a run. `before` holds the settings as they were read from the target, if they were."""

    error: str | None = None
    before: Mapping[str, Any] = {}
    untouched: bool = False  # it is certain that nothing was changed


class Situation(NamedTuple):
    ledger: Ledger
    rules: Rules
    reports: Mapping[str, ServiceReport]
    model_of: Callable[[str], Model | None]
    running: bool  # whether this coordinator has a run under way
    now: int
    since: int = 0  # when it began to lead
    stopping: bool = False


def decide(situation: Situation) -> tuple[Event | None, dict[str, Block]]:
    """The next event, if there is one, and the services whose wanted action a guard holds up."""
    ledger, rules, reports, _, running, now, *_ = situation
    for service, action in ledger.open.items():
        rule = rules.find(service)
        if event := _continue(situation, action, rule) if action.started else withdrawal_if_lapsed(action, rule, now):
            return event, {}
    blocks = {}
    # Incidents come before traps.
    for report in sorted((s for s in reports.values() if _of_interest(ledger, s)), key=lambda s: not s.incident_id):
        service, rule = report.service, rules.find(report.service)
        found = next_step(ledger, rule, rules.pace, report, now) if rule and rule.acts else None
        if isinstance(found, Block):
            blocks[service] = found
            if found.guard not in ("busy", ledger.refused.get(service)):
                return Event("refused", now, service, detail=found.reason, guard=found.guard), blocks
        elif found and not running:
            return found, blocks
    return None, blocks


def after_run(situation: Situation, action: Action, result: Result) -> Event:
    now, step = situation.now, action.last.step
    if step == "intended":
        return _after_check(situation, action, result)
    if step == "prepared":
        if result.error is None:
            return follow_up(action, "applied", now)
        return follow_up(action, "failed" if result.untouched else "apply_failed", now, result.error)
    if result.error is not None:
        return _stuck(action, now, f"the rollback failed: {result.error}")
    return follow_up(action, "restored" if "expired" in action.times else "rolled_back", now)


def _of_interest(ledger: Ledger, report: ServiceReport) -> bool:
    action = ledger.open.get(report.service)
    return not action.started if action else report.advice.cause != "none"


def _continue(situation: Situation, action: Action, rule: Rule | None) -> Event | None:
    ledger, _, reports, model_of, running, now, since, _ = situation
    step, service = action.last.step, action.plan.service
    if step in RUNS and running:
        return None
    if step == "intended":
        return follow_up(action, "failed", now, "the daemon stopped during the check; nothing was changed")
    if step in RUNS and now <= action.last.deadline + GRACE:
        return None  # the run may have outlived its daemon
    if step == "prepared":
        return follow_up(action, "apply_failed", now, "the daemon stopped during the change")
    if superseded(action, reports.get(service)):
        return follow_up(action, "superseded", now, "someone else has changed the setting since, so it is left alone")
    control = rule.control(action.plan.target) if rule else None
    if rule is None or control is None:
        return _stuck(action, now, f"the configuration no longer has {action.plan.target}")
    if step in TO_UNDO and takes_release_back(action.plan):
        return _end_rollback_of_release(action, reports.get(service), now)
    if step == "rolling_back" or step in TO_UNDO:
        if action.rollbacks >= ROLLBACKS:
            return _stuck(action, now, f"the daemon stopped during {ROLLBACKS} rollbacks")
        if running or ledger.stopped or any(a is not action and a.last.step in RUNS for a in ledger.open.values()):
            return None
        return replace(follow_up(action, "rolling_back", now), deadline=now + control.timeout)
    if action.plan.cause == "logs":
        return follow_up(action, "expired", now) if now >= action.times["applied"] + rule.logs_for else None
    if (model := model_of(service)) is None and action.plan.signal == "throughput":
        return follow_up(action, "unverified", now, "no bundle matches the service any more")
    finding = verify(
        action, reports.get(service), model, rule.verify_windows, now - max(action.times["applied"], since)
    )
    return finding and follow_up(action, finding.step, now, finding.detail)


def _end_rollback_of_release(action: Action, report: ServiceReport | None, now: int) -> Event:
    """It has failed, or has not been seen to help. A release that has failed is not put back."""
    if action.last.step == "apply_failed":
        return _stuck(action, now, "it is not known which release runs")
    if report is None or not action.plan.change.items() <= report.readings[-1].values.items():
        return _stuck(action, now, "the windows do not show that the failed release is gone")
    return follow_up(action, "left_in_place", now, "it was not seen to help, but a failed release is not put back")


def _stuck(action: Action, now: int, cause: str) -> Event:
    """With the settings that an operator should leave the service in."""
    right = action.plan.change if takes_release_back(action.plan) else action.previous
    return follow_up(action, "stuck", now, f"{cause}; check the service, and set {worded(right)} by hand")


def _after_check(situation: Situation, action: Action, result: Result) -> Event:
    plan, now = action.plan, situation.now
    rule, report = situation.rules.find(plan.service), situation.reports.get(plan.service)
    control = None if rule is None else rule.logs if plan.cause == "logs" else rule.allowing(plan.change)
    if result.error is not None:
        return follow_up(action, "failed", now, f"the check failed, and nothing was changed: {result.error}")
    if rule is None or control is None or control.target != plan.target or _halted(situation, action, rule):
        return follow_up(action, "withdrawn", now, "it was stopped during the check; nothing was changed")
    if now > plan.deadline + GRACE:
        return follow_up(action, "withdrawn", now, "the check is too old to act on; nothing was changed")
    if report and (report.advice.cause == "none" or plan.incident_id not in (None, report.incident_id)):
        return follow_up(action, "withdrawn", now, "it was no longer needed after the check; nothing was changed")
    previous = plan.previous | dict(result.before)
    model = situation.model_of(plan.service)
    if model is None and plan.signal == "throughput" and plan.cause != "logs":
        return follow_up(action, "failed", now, "no bundle matches the service; nothing was changed")
    if problem := _cannot_undo(model.space if model else None, plan, control, result.before):
        return follow_up(action, "failed", now, f"{problem}; nothing was changed")
    return replace(follow_up(action, "prepared", now), previous=previous, deadline=now + control.timeout)


def _halted(situation: Situation, action: Action, rule: Rule) -> bool:
    lacks_approval = needs_approval(rule, action.plan) and "approved" not in action.times
    return situation.ledger.stopped or situation.stopping or not rule.acts or lacks_approval


def _cannot_undo(space: Space | None, plan: Event, control: Control, read: Mapping[str, Any]) -> str | None:
    """A value to go back to comes from the target, or else is one that the operator has written down."""
    parameters = {parameter.name: parameter for parameter in space.parameters} if space else {}
    for name in plan.change:
        reported, listed = (
            plan.previous.get(name),
            (*control.allow[name], *getattr(parameters.get(name), "settings", ())),
        )
        if name not in read:
            if reported not in listed and not takes_release_back(plan):
                return (
                    f"the present value of {name} was not read from the target, and is not in the space or in `allow`"
                )
        elif name in plan.previous:
            with suppress(InputError):  # an undefined value or an expression cannot be compared
                text = str(read[name])
                value = parameters[name].read(text) if name in parameters else read_setting(name, text)
                if value != reported and (value in listed or not isinstance(value, str)):
                    return f"the target has {name} = {value}, but the windows say {reported}; check the hosts"
    return None
