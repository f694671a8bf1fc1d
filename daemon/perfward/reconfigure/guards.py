"""What stands between a wanted change and its start. A rollback answers to the kill switch alone."""

from __future__ import annotations

from perfward.fleet.coordination import Block
from perfward.fleet.ledger import Ledger
from perfward.model.times import DAY
from perfward.service.advice.report import Reading
from perfward.service.advice.rules import Pace

CLOCK_SLACK = 60_000


def is_fresh(reading: Reading, now: int) -> bool:
    """Whether the window shows the present, and not a backlog or a wrong clock."""
    return -CLOCK_SLACK <= now - reading.end <= 2000 * reading.seconds + CLOCK_SLACK


def blocked(ledger: Ledger, service: str, own: Pace, fleet: Pace, now: int) -> Block | None:
    if ledger.stopped:
        return Block("kill_switch", "the kill switch is on")
    recent = [name for time, name in ledger.starts if time > now - DAY]
    if recent.count(service) >= own.budget:
        return Block("budget", f"the service's budget of {own.budget} a day is used up")
    if len(recent) >= fleet.budget:
        return Block("budget", f"the fleet's budget of {fleet.budget} a day is used up")
    # Raised log levels only wait for their time to pass, which holds up no other service.
    if any(a.started and (a.plan.cause, a.last.step) != ("logs", "applied") for a in ledger.open.values()):
        return Block("busy", "another action is under way")
    if service in ledger.ended and now < ledger.ended[service] + own.cooldown:
        return Block("cooldown", "the service's cooldown has not passed")
    if ledger.ended and now < max(ledger.ended.values()) + fleet.cooldown:
        return Block("cooldown", "the fleet's cooldown has not passed")
    return None
