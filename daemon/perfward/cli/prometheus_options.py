"""What `collect` and `init` share: where Prometheus is, what to ask it, and for which time."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from perfward.cli.options import progress
from perfward.errors import InputError, quoted

if TYPE_CHECKING:
    from perfward.config.schema import Config
    from perfward.ingest.batch import Collected, Survey
    from perfward.ingest.client import Client
    from perfward.ingest.plan import Plan

Address = Annotated[str | None, typer.Argument(metavar="PROMETHEUS", help="Such as http://127.0.0.1:9090.")]
PresetName = Annotated[
    str | None,
    typer.Option("--preset", metavar="NAME", help="requests, wildfly, node-disk or histogram. [default: requests]"),
]
Names = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="One of the preset's names, such as service=app. Repeatable."),
]
WindowLength = Annotated[
    str | None, typer.Option("--window", metavar="DURATION", help="At least four scrapes long. [default: 5m]")
]
CollectFile = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE", help="YAML with a `collect` section: credentials, or your own queries."),
]
TIME = "A timestamp, or how long ago, such as 14d."
Until = Annotated[str | None, typer.Option(metavar="TIME", help=f"{TIME} [default: now]")]


def collect_configuration(
    file: Path | None,
    url: str | None,
    preset: str | None,
    names: list[str] | None,
    window: str | None,
    kafka: str | None = None,
) -> tuple[Config, Plan]:
    from msgspec.structs import replace

    from perfward.config.collect import Source
    from perfward.config.file import read_config
    from perfward.ingest.plan import load_plan

    missing = InputError("say where Prometheus is: give its address, or --config with a `collect` section")
    if not (url or file or "PERFWARD_COLLECT__URL" in os.environ):
        raise missing
    flags = {"collect.url": url, "collect.window": window, "kafka.brokers": kafka and kafka.split(",")}
    config = read_config(file, os.environ, flags)
    if config.collect is None:
        raise missing
    sources = config.collect.sources
    if preset or not sources:
        sources = tuple(s for s in sources if s.preset == preset) or (Source(preset=preset or "requests"),)
    given = {}
    for pair in names or ():
        name, equals, value = pair.partition("=")
        if not equals:
            raise InputError(f"--set {quoted(pair)} has no value; write it like --set service=app")
        given[name.strip()] = value.strip()
    return config, load_plan(replace(config.collect, sources=tuple(replace(s, names=s.names | given) for s in sources)))


def span(client: Client, plan: Plan, since: str, until: str | None) -> tuple[int, int]:
    """The whole windows in it. Those that are not due yet are left out."""
    from perfward.model.times import read_past

    now, step = client.now(), plan.window
    first, last = (
        -(-max(read_past(since, "--since", now), 0) // step) * step,
        read_past(until or "now", "--until", now) // step * step,
    )
    if first >= (last := min(last, plan.due(now))):
        raise InputError(f"no whole window of {plan.settings.window} has ended in that time; give an earlier --since")
    return first, last


def read_history(
    client: Client, plan: Plan, since: int, until: int, notes: list[str], survey: Survey | None = None
) -> Iterator[Collected]:
    """Source by source. What was left out is added to `notes`, and what was found to `survey`."""
    from perfward.ingest.recipe import NO_DEMAND, Recipe
    from perfward.ingest.windows import batches
    from perfward.model.times import timestamp

    for recipe in plan.recipes:
        left_out, problems, count = Counter[str](), dict[str, str](), 0
        with progress(f"Reading {recipe.name}", until - since) as update:
            for batch in batches(client, recipe, since, until):
                yield from batch.windows
                left_out, problems = left_out + batch.left_out, batch.problems | problems
                count += len(batch.windows)
                if survey is not None:
                    survey.take(batch.survey)
                update(None, batch.until - since)
        if not count:
            cause = next((f"For {problems[code]}" for code, _ in left_out.most_common()), None)
            span = f"from {timestamp(since)} to {timestamp(until)}"
            cause = cause or next(iter(problems.values()), recipe.nothing_found)
            raise InputError(f"{client.url} gives no window of {recipe.name} {span}. {cause}")
        for code, problem in problems.items():
            notes.append(
                f"Windows left out as {code}: {left_out[code]}. For {problem}." if code in left_out else problem
            )
        if isinstance(recipe, Recipe) and recipe.demand is None:
            notes.append(NO_DEMAND)
