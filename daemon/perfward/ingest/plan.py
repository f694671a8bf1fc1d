"""The `collect` section with its presets, secrets and certificates read and checked."""

from __future__ import annotations

from dataclasses import dataclass

from perfward.config.certificates import trust
from perfward.config.collect import Collect, Source
from perfward.config.file import read_secret
from perfward.errors import InputError
from perfward.ingest.recipe import Recipe, make_recipe
from perfward.ingest.requests.recipe import PRESET, RequestRecipe, make_request_recipe
from perfward.model.times import read_duration


@dataclass(frozen=True)
class Plan:
    """Times are milliseconds."""

    settings: Collect
    recipes: tuple[Recipe | RequestRecipe, ...]
    window: int
    delay: int
    backfill: int

    def due(self, now: int) -> int:
        """The end of the last window that can be collected."""
        return (now - self.delay) // self.window * self.window


def load_plan(settings: Collect) -> Plan:
    """With no sources, it is every service's requests."""
    window, delay = (read_duration(text, "") for text in (settings.window, settings.delay))
    recipes: list[Recipe | RequestRecipe] = []
    for number, source in enumerate(settings.sources or (Source(preset=PRESET),)):
        name, make = source.preset or "custom", make_request_recipe if source.preset == PRESET else make_recipe
        try:
            taken = any(recipe.name == name for recipe in recipes)
            recipes.append(make(source, f"{name}-{number}" if taken else name, window))
        except InputError as error:
            raise error.at(f"collect.sources.{number}") from None
    usual = "14d" if any(isinstance(recipe, RequestRecipe) for recipe in recipes) else "2d"
    backfill = read_duration(settings.backfill or usual, "")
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
