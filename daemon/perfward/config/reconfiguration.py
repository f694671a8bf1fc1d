"""The `reconfiguration` section of the configuration."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from msgspec import Meta

from perfward.config.section import Section
from perfward.service.advice.rules import ACTING, Mode

Budget = Annotated[int, Meta(ge=0)]


class Actuator(Section, frozen=True, kw_only=True):
    playbook: Literal["wildfly", "block_io", "log_level"] | None = None
    playbook_file: str | None = None
    webhook: str | None = None
    token_file: str | None = None
    inventory_file: str | None = None
    hosts: str | None = None
    variables: dict[str, Any] = {}  # noqa: RUF012
    allow_reload: bool = False
    timeout: str = "5m"

    def __post_init__(self) -> None:
        if [self.playbook, self.playbook_file, self.webhook].count(None) != 2:
            raise ValueError("give exactly one of playbook, playbook_file and webhook")
        if self.webhook is None and not (self.inventory_file and self.hosts):
            raise ValueError("a playbook needs inventory_file, and in hosts the hosts or group to change")
        if self.webhook is not None and (not self.webhook.startswith(("http://", "https://")) or "@" in self.webhook):
            raise ValueError("webhook must start with http:// or https://, and a secret belongs in token_file")
        for name in self.variables:
            if any(word in name.lower() for word in ("pass", "secret", "token")) and not name.endswith("_file"):
                raise ValueError(f"variables.{name} would be written to disk; name a file, or use Ansible Vault")
        if self.milliseconds("timeout") < 1000:
            raise ValueError("timeout must be a second or more")


class Control(Actuator, frozen=True, kw_only=True):
    allow: Annotated[dict[str, tuple[str, ...]], Meta(min_length=1)]
    rename: dict[str, str] = {}  # noqa: RUF012


class RaiseLogs(Actuator, frozen=True, kw_only=True):
    level: str = "DEBUG"
    duration: str = "15m"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.milliseconds("duration")


class Service(Section, frozen=True):
    name: str
    mode: Mode = "off"
    traps: bool = False
    cooldown: str = "1h"
    budget: Budget = 3
    verify_windows: Annotated[int, Meta(ge=2, le=12)] = 3
    zones_file: str | None = None
    controls: tuple[Control, ...] = ()
    raise_logs: RaiseLogs | None = None

    def __post_init__(self) -> None:
        self.milliseconds("cooldown")
        if self.mode in ACTING:
            if not (self.controls or self.raise_logs):
                raise ValueError(f"the mode {self.mode} needs controls or raise_logs")
            if "*" in self.name:
                raise ValueError(f"the mode {self.mode} changes one service's hosts, so name cannot be a pattern")


class Reconfiguration(Section, frozen=True):
    cooldown: str = "10m"
    budget: Budget = 10
    services: tuple[Service, ...] = ()

    def __post_init__(self) -> None:
        self.milliseconds("cooldown")

    def acts(self) -> bool:
        """Whether any service has a way to be changed, so that a trail is kept."""
        return any(service.controls or service.raise_logs for service in self.services)
