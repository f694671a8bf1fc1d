"""Whether to propose or start an action for a service, and the operator's commands."""

from __future__ import annotations

import hashlib
from statistics import median

from msgspec.structs import replace

from perfward.fleet.coordination import Block
from perfward.fleet.ledger import Action, Command, Event, Ledger, Step, attempt
from perfward.model.times import HOUR
from perfward.reconfigure.guards import blocked, is_fresh
from perfward.reconfigure.verify import BEFORE, recovering
from perfward.service.advice.report import ServiceReport
from perfward.service.advice.rules import Pace, Rule
from perfward.service.advice.throughput import Advice, Option

APPROVAL_LASTS = HOUR
PROPOSAL_STANDS = 12 * HOUR


def next_step(ledger: Ledger, rule: Rule, fleet: Pace, report: ServiceReport, now: int) -> Event | Block | None:
    """The next step for a service with no action under way, or what is in the way of a wanted one."""
    service, proposal = report.service, ledger.open.get(report.service)
    if service in ledger.holds or not is_fresh(report.readings[-1], now):
        return None
    wanted = _wanted(ledger, rule, report, now)
    if proposal is not None:
        same = (plan for plan in wanted if (plan.change, plan.target) == (proposal.plan.change, proposal.plan.target))
        others, wanted = wanted, [replace(plan, action=proposal.plan.action) for plan in same]
        if not wanted:
            # A trap comes and goes with the load, and its proposal must not get a new id each time.
            untouched = proposal.plan.previous.items() <= report.readings[-1].values.items()
            young = proposal.plan.cause == "trap" and now < proposal.plan.time + PROPOSAL_STANDS
            if young and untouched and not (others and report.incident_id):
                return None
            return follow_up(proposal, "withdrawn", now, "it is no longer advised")
    if not (wanted and _steady(ledger, report)):
        return None
    plan = wanted[0]
    if needs_approval(rule, plan):
        if proposal is None:
            return replace(plan, step="proposed", windows=())
        if proposal.last.step != "approved":
            return None
    return blocked(ledger, service, rule.pace, fleet, now) or plan


def needs_approval(rule: Rule, plan: Event) -> bool:
    return rule.mode == "approve" or (plan.cause == "trap" and not rule.traps)


def withdrawal_if_lapsed(action: Action, rule: Rule | None, now: int) -> Event | None:
    """A proposal does not outlive its rule, nor an approval the hour in which it was given."""
    if rule is None or not rule.acts:
        return follow_up(action, "withdrawn", now, "the service's mode no longer allows it")
    if now > action.times.get("approved", now) + APPROVAL_LASTS:
        return follow_up(action, "withdrawn", now, "it could not start within an hour of its approval")
    return None


def answer_command(ledger: Ledger, command: Command, now: int) -> Event:
    """Every command is answered in the trail, also one that has no effect."""
    answer = Event("ignored", now, detail=command.note, command=command.id, by=command.by)
    if command.kind in ("stop", "resume"):
        return replace(answer, step="stopped" if command.kind == "stop" else "resumed")
    if command.kind == "clear":
        if command.subject in ledger.holds or command.subject in ledger.tried:
            return replace(answer, step="cleared", service=command.subject)
        return replace(answer, detail=f"there is nothing to clear for {command.subject}")
    action = next((a for a in ledger.open.values() if a.plan.action == command.subject and not a.started), None)
    if action is None:
        return replace(answer, detail=f"no proposal {command.subject} is waiting")
    step: Step = "approved" if command.kind == "approve" else "rejected"
    return replace(answer, step=step, service=action.plan.service, action=command.subject)


def follow_up(action: Action, step: Step, now: int, detail: str = "") -> Event:
    return Event(step, now, action.plan.service, action.plan.action, detail)


def _wanted(ledger: Ledger, rule: Rule, report: ServiceReport, now: int) -> list[Event]:
    """The intents that advice and allow-list agree on, best first."""
    advice, service, values = report.advice, report.service, report.readings[-1].values
    if advice.cause == "none" or report.readings[-1].expected is None:
        return []
    name = hashlib.sha256(f"{service} {now} {len(ledger.events)}".encode()).hexdigest()[:10]
    intent = Event("intended", now, service, name, incident_id=report.incident_id, windows=report.readings[-BEFORE:])
    plans = [
        replace(
            intent,
            cause=advice.cause,
            signal=advice.signal,
            detail=_expected_effect(advice, option),
            target=control.target,
            change=option.change,
            previous={parameter: values[parameter] for parameter in option.change},
            deadline=now + control.timeout,
        )
        for option in advice.options
        if (control := rule.allowing(option.change)) and all(name in values for name in option.change)
    ]
    plans = [plan for plan in plans if ledger.tried.get(service, set()).isdisjoint(attempt(plan))]
    if not plans and rule.logs and report.incident_id and report.incident_id not in ledger.logs_raised:
        change = {setting: allowed[0] for setting, allowed in rule.logs.allow.items()}
        detail = "There is no change to try, so logs are raised to help find the cause."
        deadline = now + rule.logs.timeout
        return [replace(intent, cause="logs", detail=detail, target=rule.logs.target, change=change, deadline=deadline)]
    return plans


def _expected_effect(advice: Advice, option: Option) -> str:
    if advice.signal != "throughput":
        return f"{advice.reason} Undoing that should bring {advice.signal} back to normal."
    gains = f"{option.gain_percent:+.0f}%, and at least {option.at_least_percent:+.0f}%"
    return f"{advice.reason} Expected: {gains}, by {option.evidence}."


def _steady(ledger: Ledger, report: ServiceReport) -> bool:
    """Whether the last windows give a level to judge a change against."""
    readings = report.readings[-BEFORE:]
    if len(readings) < BEFORE or readings[0].start < ledger.ended.get(report.service, 0):
        return False
    if readings[-1].start - readings[0].start > 2 * BEFORE * 1000 * median(r.seconds for r in readings):
        return False
    changed = {name for option in report.advice.options for name in option.change}
    if any(r.transitional or r.expected is None for r in readings):
        return False
    if any(r.values.get(name) != readings[-1].values[name] for r in readings for name in changed):
        return False
    return not (report.incident_id and recovering(readings, report.sigma, report.advice.signal))
