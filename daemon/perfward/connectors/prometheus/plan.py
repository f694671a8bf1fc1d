"""The `collect` section with its presets, secrets and certificates read and checked."""

from __future__ import annotations

import ssl
from dataclasses import dataclass
from pathlib import Path

from perfward.connectors.prometheus.recipe import Recipe, make_recipe
from perfward.errors import InputError
from perfward.formats.collect_config import Collect
from perfward.formats.config_file import read_secret
from perfward.formats.files import open_input
from perfward.formats.section import Tls
from perfward.formats.times import read_duration


@dataclass(frozen=True)
class Plan:
    """Times are milliseconds."""

    settings: Collect
    recipes: tuple[Recipe, ...]
    window: int
    delay: int
    backfill: int

    def due(self, now: int) -> int:
        """The end of the last window that can be collected."""
        return (now - self.delay) // self.window * self.window


def load_plan(settings: Collect) -> Plan:
    if not settings.sources:
        raise InputError("nothing to collect; pass --preset, or list a preset or queries under collect.sources")
    window, delay, backfill = (read_duration(text, "") for text in (settings.window, settings.delay, settings.backfill))
    recipes: list[Recipe] = []
    for number, source in enumerate(settings.sources):
        name = source.preset or "custom"
        try:
            taken = any(recipe.name == name for recipe in recipes)
            recipes.append(make_recipe(source, f"{name}-{number}" if taken else name, window))
        except InputError as error:
            raise error.at(f"collect.sources.{number}") from None
    secret(settings)
    trust(settings.tls)
    return Plan(settings, tuple(recipes), window, delay, backfill)


def secret(settings: Collect) -> str | None:
    """The password or the token, as its file has it now."""
    if settings.basic_auth:
        return read_secret(settings.basic_auth.password_file)
    if settings.bearer_token_file is None:
        return None
    token = read_secret(settings.bearer_token_file).strip()
    if not (token and token.isascii() and token.isprintable()):
        raise InputError("must hold the token alone, on one line").at(settings.bearer_token_file)
    return token


def trust(tls: Tls | None) -> ssl.SSLContext:
    tls = tls or Tls()
    for path in filter(None, (tls.ca_file, tls.cert_file, tls.key_file)):
        open_input(Path(path)).close()
    try:
        context = ssl.create_default_context(cafile=tls.ca_file)
    except ssl.SSLError:
        raise InputError("holds no certificate; give the authority's, in PEM form").at(tls.ca_file) from None
    password = read_secret(tls.key_password_file) if tls.key_password_file else ""
    try:
        if tls.cert_file:
            context.load_cert_chain(tls.cert_file, tls.key_file, lambda: password)
    except ssl.SSLError:
        problem = f"does not go with the key {tls.key_file}; give both in PEM form, and check key_password_file"
        raise InputError(problem).at(tls.cert_file) from None
    return context
