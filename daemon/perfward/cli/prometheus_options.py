"""What `collect` and `init` share: where Prometheus is, what to ask it, and for which time."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from perfward.cli.options import progress
from perfward.errors import InputError, quoted

if TYPE_CHECKING:
    from perfward.config.schema import Config
    from perfward.ingest.batch import Collected
    from perfward.ingest.plan import Plan, PlannedSource
    from perfward.ingest.prometheus.reader import Survey

Address = Annotated[str | None, typer.Argument(metavar="PROMETHEUS", help="Such as http://127.0.0.1:9090.")]
PresetName = Annotated[
    str | None, typer.Option("--preset", metavar="NAME", help="requests, wildfly or node-disk. [default: requests]")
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
    from perfward.ingest.prometheus.presets import names_of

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
    changed = list(sources)
    for pair in names or ():
        name, equals, value = (part.strip() for part in pair.partition("="))
        if not equals:
            raise InputError(f"--set {quoted(pair)} has no value; write it like --set service=app")
        first = next((i for i, source in enumerate(changed) if name in names_of(source.preset)), 0)
        changed[first] = replace(changed[first], names=changed[first].names | {name: value})
    return config, load_plan(replace(config.collect, sources=tuple(changed)))


def read_history(
    plan: Plan, since: str, until: str | None, notes: list[str], survey: Survey | None = None
) -> Iterator[tuple[PlannedSource, Collected]]:
    """The whole windows that are due in that time, source by source. What was left out is added to `notes`."""
    from perfward.ingest.batch import LeftOut
    from perfward.ingest.lateness import RECENT
    from perfward.ingest.prometheus.client import Client
    from perfward.model.times import read_past, timestamp

    with closing(Client(plan.settings)) as client:
        now, step = client.now(), plan.window
        first = -(-max(read_past(since, "--since", now), 0) // step) * step
        last = min(read_past(until or "now", "--until", now) // step * step, plan.due(now))
        if first >= last:
            raise InputError(f"no whole window of {plan.settings.window} ended in that time; give an earlier --since")
        empty, live = [], last > now - RECENT * step
        for source in plan.sources:
            left_out, examples, problems, count = Counter[str](), dict[str, LeftOut](), dict[str, str](), 0
            with progress(f"Reading {source.name}", last - first) as update:
                for batch in plan.collect(client, source, first, last, live, survey):
                    yield from ((source, window) for window in batch.windows)
                    left_out.update(own.code for own in batch.left_out)
                    examples = {own.code: own for own in reversed(batch.left_out)} | examples
                    count, problems = count + len(batch.windows), batch.problems | problems
                    update(None, batch.until - first)
            reasons = [
                f"Windows left out as {code}: {left_out[code]}. For {quoted(service)} at {timestamp(start)}: {reason}."
                for start, service, code, reason in sorted(examples.values())
            ] + [*problems.values()]
            if not count:
                span, cause = f"from {timestamp(first)} to {timestamp(last)}", [*reasons, source.nothing_found][0]
                empty.append(f"{client.url} gives no window of {source.name} {span}. {cause}")
            notes += filter(None, [*reasons, source.warning]) if count else empty[-1:]
        if survey is not None:
            plan.survey_jobs(client, last, survey)
        if len(empty) == len(plan.sources):
            raise InputError(empty[0])
