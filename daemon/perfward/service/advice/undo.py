"""An incident that began with a change of settings is mended by undoing that."""

from __future__ import annotations

import math
from statistics import median

from perfward.alerting.runs import Runs
from perfward.model.release import release_setting
from perfward.model.verdict import rounded
from perfward.model.wording import settings
from perfward.releases.trials import Trials
from perfward.service.advice.rules import Change
from perfward.service.advice.throughput import Advice, Option
from perfward.signals import declared


def advise_undo(runs: Runs, trials: Trials) -> Advice:
    """There is no test bed behind a request service, so no other change is known to help."""
    state, rate = runs.state, rounded(runs.context.routes.state.typical)
    failed, good = trials.failing(), trials.trials.established
    if (
        failed
        and failed.cause
        and good not in (None, failed.name)
        and good
        and (failed.shown.canary or not state.incident)
    ):
        signal, gain = failed.cause.signal, _gain(failed.cause.signal, failed.excess)
        back: Change = dict.fromkeys(failed.cause.since, good)
        option = Option(back, rate, gain, gain, "the release before it")
        return Advice("incident", failed.shown.reason, (option,), signal)
    if (incident := state.incident) is None:
        return Advice("none", "There is no incident, and request windows give no other advice.")
    signal, present = declared(incident.primary.name).reported_as, runs.context.shared.configs.present
    undo = {name: old for name, old in incident.undo.items() if present.get(name) == incident.began_with[name]}
    if (setting := release_setting(present)) in undo:  # the release before may have failed too
        undo = {name: old for name, old in undo.items() if name != setting}
        undo |= {setting: good} if good not in (None, present[setting]) and good else {}
    if not undo:
        return Advice("incident", "Configuration does not explain this incident, so no change is advised.", (), signal)
    gain = _gain(signal, median(incident.primary.sizes))
    changes = [undo, *({name: value} for name, value in undo.items() if len(undo) > 1)]
    options = (Option(change, rate, gain, gain, "the windows before the change") for change in changes)
    began = settings({name: incident.began_with[name] for name in undo})
    return Advice("incident", f"The {signal} incident began with {began}.", tuple(options), signal)


def troubled(runs: Runs, trials: Trials) -> tuple[str, ...]:
    """The signals whose part in the open incident showed in the last window."""
    incident, failed = runs.state.incident, trials.failing()
    own = tuple(declared(own.name).reported_as for own in incident.failing if not own.good) if incident else ()
    return (*own, failed.cause.signal) if failed and failed.cause and not failed.absent else own


def failed_release(trials: Trials) -> Change:
    """The setting of one that ran in the last window. While a canary does, it is the release that there is to undo."""
    failed = trials.failing()
    return failed.cause.since if failed and failed.cause and not failed.absent else {}


def ratios(runs: Runs, trials: Trials) -> dict[str, float]:
    """Of the last window: by signal, the log of how much better than expected it was, and at most zero."""
    excesses: dict[str, float] = {}
    for name, reading in runs.context.readings.items():
        excesses[declared(name).reported_as] = max(reading.excess, excesses.get(declared(name).reported_as, 0.0))
    if (trial := trials.failing()) and trial.cause and trial.shown.canary and not trial.absent:
        excesses[trial.cause.signal] = max(trial.excess, 0.0)
    for name, excess in excesses.items():
        if (signal := declared(name)).unit == "share":  # which is often zero, so it counts from its smallest effect
            excesses[name] = math.log1p(excess / signal.effect(runs.context.sensitivity))
    return {name: round(-excess, 4) for name, excess in excesses.items()}


def _gain(signal: str, excess: float) -> float:
    """In per cent, from a share of requests or a log ratio."""
    return round(100 * (excess if declared(signal).unit == "share" else math.expm1(min(excess, 50.0))), 1)
