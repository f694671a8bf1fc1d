"""`perfward init`."""

from __future__ import annotations

import gc
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from perfward.cli import prometheus_options as options
from perfward.cli.options import progress

if TYPE_CHECKING:
    from perfward.fleet.backtest import Backtest, Notice
    from perfward.profiles.bundle import Bundle
    from perfward.profiles.latency_steps import RequestBundle

SHOWN = 100  # pages, and as many warnings; the report has all


def init(
    prometheus: options.Address = None,
    preset: options.PresetName = None,
    names: options.Names = None,
    window: options.WindowLength = None,
    config: options.CollectFile = None,
    since: Annotated[str, typer.Option(metavar="TIME", help=options.TIME)] = "14d",
    until: options.Until = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write.")] = Path("perfward"),
    force: Annotated[
        bool, typer.Option("--force", help="Also replace edited files, and a `histogram` source. Copies are kept.")
    ] = False,
) -> None:
    """Start from a Prometheus: find its services, backtest their history, and write a configuration."""
    from perfward.config.file import read_config
    from perfward.ingest.prometheus.reader import Survey
    from perfward.model.times import timestamp
    from perfward.onboarding import folder
    from perfward.onboarding import history as onboarding
    from perfward.onboarding.survey_text import describe_survey
    from perfward.startup import load_catalog

    own = out / folder.CONFIG
    if config is None and own.exists():  # the options apply on top of an earlier run's configuration
        config, earlier = own, read_config(own, {}, {}).collect
        if force and earlier and [source.preset for source in earlier.sources] == ["histogram"]:
            preset = preset or "requests"
    plan = options.collect_configuration(config, prometheus, preset, names, window)[1]
    notes, survey = list[str](), Survey()
    gc.set_threshold(100_000)  # little of what it allocates is cyclic
    try:
        saved = onboarding.save(out, options.read_history(plan, since, until, notes, survey), notes)
    finally:
        print(describe_survey(survey), end="", flush=True)
    services = f"{len(saved.windows)} service{'s' * (len(saved.windows) != 1)}"
    span = f"from {timestamp(saved.first)} to {timestamp(saved.last + plan.window)}"
    print(f"Read {saved.windows.total():,} windows of {services}, {span}.", flush=True)
    with progress("Proposing a space") as update:
        built = onboarding.build(out, saved, force, notes, lambda text: update(text, 0))
        folder.write_config(own, plan.settings, notes, [each.binding for each in built])
        update("Backtesting", 0)
        result = onboarding.replay(out, load_catalog(read_config(own, {}, {})), plan.settings.url, saved.split, notes)
    print(*notes, *(_describe_bundle(each.bundle) for each in built), sep="\n")
    _print_backtest(result)
    files = folder.CONFIG, *(name for each in built for name in (each.space, each.binding.bundle))
    files += folder.WINDOWS, folder.REPORT, folder.RULES
    print(f"\nWrote {', '.join(files)} in {out}. Open {out / folder.REPORT} to see each incident.")
    print(f"For alerts, have Prometheus scrape 127.0.0.1:9464 as the job perfward, and load {out / folder.RULES}.")
    print(f"Next:\n\n  perfward run --config {shlex.quote(str(own))}")


def _describe_bundle(bundle: Bundle | RequestBundle) -> str:
    from perfward.profiles.latency_steps import RequestBundle

    if not isinstance(bundle, RequestBundle):
        built = f"Built observational profiles of {', '.join(bundle.space.names) or 'noise alone'} from the first half"
        return f"{built}, without incidents, changes and idle time."
    learned = ", ".join(dict.fromkeys(step.parameter for step in bundle.steps))
    profiles = f"which gave profiles of {learned}" if learned else "too few for a profile"
    return f"The first half has {bundle.changes} changes of one setting, {profiles}. Others are assumed to cost little."


def _print_backtest(result: Backtest) -> None:
    from perfward.model.times import timestamp

    print(f"\nBacktest on the second half, from {timestamp(result.split)}.", end=" ")
    _print_notices("Pages", result.pages, result)
    _print_notices("Warnings", result.warnings, result)


def _print_notices(title: str, notices: list[Notice], result: Backtest) -> None:
    from perfward.model.times import timestamp
    from perfward.model.wording import duration

    held_out, shown = result.held_out(notices), notices[-SHOWN:]
    earlier, width = len(notices) - len(held_out), max((len(own.service) for own in shown), default=0)
    rate = f"in {result.weeks:.3g} service-weeks, or {result.per_week(notices):.2f} a service-week"
    print(f"{title}: {len(held_out)} {rate}.")
    if earlier:
        print(f"In the first half there would have been {earlier}.")
    if len(shown) < len(notices):
        print(f"The last {SHOWN}:")
    for own in shown:
        length = "to the end" if own.lasted is None else f"for {duration(own.lasted)}"
        print(f"  {timestamp(own.start)}  {own.service:{width}}  {own.kind} {length}: {own.what}")
