"""`perfward measure`."""

from __future__ import annotations

import shlex
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from perfward.cli.options import progress, refuse_to_overwrite
from perfward.errors import OperationError, located
from perfward.measure.plan import Plan, Values
from perfward.measure.plan_file import read_plan
from perfward.measure.results import Results
from perfward.measure.runner import Interrupted, Runner, driver_for
from perfward.profiles import pairing
from perfward.profiles.design import design
from perfward.profiles.distribution import deviation


def measure(
    plan_file: Annotated[Path, typer.Argument(metavar="PLAN", help="What to measure and where, in YAML.")],
    out: Annotated[Path, typer.Option(metavar="MEASUREMENTS", help="The CSV file to write, or to continue.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the runs that are left; touch nothing.")] = False,
) -> None:
    plan = read_plan(plan_file)
    refuse_to_overwrite([out], list(plan.files))
    with located(plan_file):
        runs = design(plan.space, plan.values, plan.pairs, plan.repeats, plan.seed, plan.around)
    results = Results(out, plan.space)
    if dry_run:
        left = results.remaining(runs)
        print("".join(f"{_spelled(values)}\n" for values in left), end="")
        _say(_work_left(plan, runs, left))
        return
    driver = driver_for(plan)
    runner = Runner(plan.space, driver, results)
    try:
        with results.locked():
            if runner.recover():
                _say(f"Restored the settings that an earlier measurement left on {driver.target}.")
            if left := results.remaining(runs):
                _say(f"Measuring {driver.target}. {_work_left(plan, runs, left)}")
                with progress("Measuring", len(runs)) as update:
                    runner.run(left, _reporter(len(runs), len(left), update))
    except Interrupted as stop:
        _say("Interrupted. The original settings are restored, and the same command goes on from here.")
        raise typer.Exit(128 + stop.number) from None
    if failed := len(results.remaining(runs)):
        raise OperationError(
            f"{failed} of {len(runs)} runs failed, and are listed in {results.failures}; the rest are in {out}. "
            "The original settings are restored, and the same command tries the failed runs again"
        )
    print(_summary(plan, results))


def _say(text: str) -> None:
    print(text, file=sys.stderr)


def _spelled(values: Values) -> str:
    return " ".join(f"{name}={value}" for name, value in values.items())


def _span(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def _work_left(plan: Plan, runs: Sequence[Values], left: Sequence[Values]) -> str:
    conditions = len({tuple(values.values()) for values in runs})
    done = f", of which {len(runs) - len(left)} are done" if len(left) < len(runs) else ""
    load = _span(len(left) * (plan.warm_up + plan.duration))
    return f"{len(runs)} runs of {conditions} conditions{done}: {load} of load to go, plus the time to change settings."


def _reporter(total: int, left: int, update: Callable[[str | None, int], None]) -> Callable[[Values, str | None], None]:
    began, tried = time.monotonic(), 0
    update(None, total - left)

    def report(values: Values, error: str | None) -> None:
        nonlocal tried
        tried += 1
        if error:
            _say(f"Failed: {_spelled(values)}: {error}")
        time_left = (time.monotonic() - began) / tried * (left - tried)
        update(f"Run {total - left + tried} of {total}, about {_span(time_left)} left", total - left + tried)

    return report


def _summary(plan: Plan, results: Results) -> str:
    runs = [run for run in results.runs() if run.throughput > 0 and not plan.space.idle(run.condition)]
    text = f"{results.path} has {len(runs)} runs."
    if ratios := pairing.repeat_ratios(pairing.group(plan.space, runs)):
        median, high = np.quantile(np.abs(deviation(ratios)), [0.5, 0.95])
        text += f" Repeats differ by {median:.1%} at the median, and by {high:.1%} at the 95th percentile."
    build = ["perfward", "profiles", "build", "--space", str(plan.files[1]), str(results.path), "--out", "BUNDLE"]
    return f"{text}\nNext: {shlex.join(build)}"
