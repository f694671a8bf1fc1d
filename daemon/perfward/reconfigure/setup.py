"""From the `reconfiguration` section to rules that are checked against the spaces, and a running coordinator."""

from __future__ import annotations

import asyncio
import hashlib
import importlib.util
import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import urlsplit

from perfward.backends.sqlite.database import ACTIONS
from perfward.backends.sqlite.trail import SqliteTrail
from perfward.config import reconfiguration as section
from perfward.config.file import read_secret
from perfward.config.schema import Config
from perfward.diagnosis.readers.zones_file import read_zones
from perfward.errors import InputError, OperationError, located, quoted
from perfward.fleet.catalog import Catalog, no_bundle
from perfward.fleet.coordination import Coordination
from perfward.fleet.ledger import Action
from perfward.fleet.status import DaemonStatus
from perfward.model.settings import read_setting
from perfward.model.space import Setting, Space
from perfward.reconfigure.actuators import playbook, webhook
from perfward.reconfigure.actuators.job import Job
from perfward.reconfigure.coordinator import RETRY_SECONDS, Channel, Coordinator
from perfward.reconfigure.lifecycle import Result
from perfward.service.advice.rules import Control, Pace, Rule, Rules
from perfward.tables.files import open_input

log = logging.getLogger(__name__)

LOG_SETTING = "log_level"


@dataclass(frozen=True)
class Reconfiguring:
    rules: Rules = field(default_factory=Rules)
    actuators: dict[tuple[str, str], section.Actuator] = field(default_factory=dict)  # by service and target

    def perform(self, action: Action) -> Result:
        """The run that the action's last event announces."""
        plan, step = action.plan, action.last.step
        if (actuator := self.actuators.get((plan.service, plan.target))) is None:
            return Result(f"the configuration no longer has {plan.target}", untouched=True)
        names = actuator.rename if isinstance(actuator, section.Control) else {}
        values = action.previous if step == "rolling_back" else plan.change
        job = Job(
            "check" if step == "intended" else "apply" if step == "prepared" else "rollback",
            plan.action,
            plan.service,
            {names.get(name, name): value for name, value in values.items()},
            action.last.deadline / 1000,
        )
        result = (webhook.call if actuator.webhook else playbook.play)(actuator, job)
        # It may report more than it was asked to change, if undoing the change takes that too.
        ours = {names.get(name, name): name for name in plan.change}
        return result._replace(before={ours.get(name, name): value for name, value in result.before.items()})


def load_reconfiguring(config: section.Reconfiguration, catalog: Catalog) -> Reconfiguring:
    rules: list[Rule] = []
    actuators: dict[tuple[str, str], section.Actuator] = {}
    for service in config.services:
        with located(f"reconfiguration of {quoted(service.name)}"):
            if hiding := next((rule for rule in rules if fnmatchcase(service.name, rule.match)), None):
                raise InputError(f"{quoted(hiding.match)} comes first and matches it; put the narrower name first")
            rules.append(_rule(service, catalog))
        used = [*service.controls, *filter(None, [service.raise_logs])]
        actuators |= {(service.name, _target(actuator)): actuator for actuator in used}
    return Reconfiguring(Rules(_pace(config), tuple(rules)), actuators)


async def coordinate(status: DaemonStatus, config: Config, current: Callable[[], Reconfiguring]) -> None:
    """Until cancelled. Nothing is created until a service has controls, and no failure here ends the daemon."""
    kept = config.embedded is not None and await asyncio.to_thread(Path(config.embedded.state, ACTIONS).exists)
    while not (kept or current().actuators):  # noqa: ASYNC110
        await asyncio.sleep(1)
    waiting = status.coordination = Coordination()
    while True:
        try:
            channel = await asyncio.to_thread(_open, status, config)
            break
        except (InputError, OperationError) as error:
            if str(error) != waiting.problem:
                log.error("cannot reconfigure", extra={"reason": str(error)})
            waiting.problem = str(error)
            await asyncio.sleep(RETRY_SECONDS)
    coordinator, stop = Coordinator(status, channel, lambda action: current().perform(action)), threading.Event()
    status.coordination = coordinator.state
    running = asyncio.ensure_future(asyncio.to_thread(coordinator.run, stop))
    try:
        await asyncio.shield(running)
    finally:
        stop.set()
        await running


def _open(status: DaemonStatus, config: Config) -> Channel:
    if config.kafka is None:
        assert config.embedded is not None
        return SqliteTrail(Path(config.embedded.state))
    from perfward.backends.kafka.clients import Connection
    from perfward.backends.kafka.trail import KafkaTrail

    return KafkaTrail(Connection(config.kafka), lambda: 0 in status.fleets)


def _rule(service: section.Service, catalog: Catalog) -> Rule:
    model = catalog.find(service.name).model if service.controls or service.zones_file else None
    if model is None and service.zones_file:
        raise no_bundle(service.name)
    space = model.space if model else None
    controls = [_control(control, _allowed(control, space)) for control in service.controls]
    logs = _control(raising, {LOG_SETTING: (raising.level,)}) if (raising := service.raise_logs) else None
    targets = [control.target for control in (*controls, *filter(None, [logs]))]
    if len(set(targets)) < len(targets):
        raise InputError("two controls have the same playbook, hosts and variables; join them")
    return Rule(
        service.name,
        service.mode,
        _pace(service),
        service.traps,
        service.verify_windows,
        tuple(controls),
        logs,
        raising.milliseconds("duration") if raising else 0,
        tuple(read_zones(Path(service.zones_file), space)) if service.zones_file and space else (),
    )


def _pace(config: section.Service | section.Reconfiguration) -> Pace:
    return Pace(config.milliseconds("cooldown"), config.budget)


def _allowed(control: section.Control, space: Space | None) -> dict[str, tuple[Setting, ...]]:
    if space is None:  # a request service, whose settings are whatever its windows say
        return {name: tuple(read_setting(name, value) for value in values) for name, values in control.allow.items()}
    parameters = {p.name: p for p in space.parameters if p.role == "config"}
    if stray := next((name for name in (*control.allow, *control.rename) if name not in parameters), None):
        raise InputError(
            f"{quoted(stray)} is not a configuration parameter; the space has {', '.join(parameters)}. "
            "If the service sends request windows, leave it out of that bundle's `services`"
        )
    return {name: tuple(map(parameters[name].read, values)) for name, values in control.allow.items()}


def _control(actuator: section.Actuator, allow: dict[str, tuple[Setting, ...]]) -> Control:
    if actuator.webhook is None:
        if importlib.util.find_spec("ansible_runner") is None:
            raise InputError(
                "playbooks need Ansible; install perfward with its extra, as in `pip install '.[ansible]'`"
            )
        open_input(playbook.playbook_path(actuator)).close()
        if not Path(actuator.inventory_file or "").exists():
            raise InputError("does not exist; correct inventory_file").at(actuator.inventory_file)
    elif isinstance(actuator, section.RaiseLogs):
        raise InputError("raise_logs needs a playbook, which can read the level that is to be restored")
    elif actuator.token_file:
        read_secret(actuator.token_file)
    return Control(_target(actuator), allow, actuator.milliseconds("timeout"))


def _target(actuator: section.Actuator) -> str:
    """It ends in a digest of all else that says where a change goes."""
    rename = sorted(actuator.rename.items()) if isinstance(actuator, section.Control) else []
    files = [Path(name).resolve().as_posix() for name in (actuator.inventory_file, actuator.playbook_file) if name]
    digest = hashlib.sha256(
        repr((actuator.webhook, files, sorted(actuator.variables.items()), rename)).encode()
    ).hexdigest()
    if actuator.webhook:
        return f"the webhook at {urlsplit(actuator.webhook).netloc} ({digest[:6]})"
    return f"{playbook.playbook_path(actuator).name} on {actuator.hosts} ({digest[:6]})"
