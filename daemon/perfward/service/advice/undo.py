"""Advice for a request service: an incident that began with a change of settings is mended by undoing that."""

from __future__ import annotations

import math
from statistics import median

from perfward.detection.requests.checks import SIGNALS
from perfward.detection.requests.signals import Requests
from perfward.model.release import release_setting
from perfward.model.verdict import Signal, rounded
from perfward.model.wording import settings
from perfward.service.advice.rules import Change
from perfward.service.advice.throughput import Advice, Option


def advise_undo(requests: Requests) -> Advice:
    """There is no test bed behind a request service, so no other change is known to help."""
    state = requests.baseline.state
    failed, good = requests.trials.failing(), requests.trials.state.established
    if (
        failed
        and failed.cause
        and good not in (None, failed.name)
        and good
        and (failed.shown.canary or not state.incident)
    ):
        signal, gain = failed.cause.signal, _gain(failed.cause.signal, failed.excess)
        back: Change = dict.fromkeys(failed.cause.since, good)
        option = Option(back, rounded(state.traffic.typical), gain, gain, "the release before it")
        return Advice("incident", failed.shown.reason, (option,), signal)
    if (incident := state.incident) is None:
        return Advice("none", "There is no incident, and request windows give no other advice.")
    signal, present = SIGNALS[incident.chief.check], state.configs.present
    undo = {name: old for name, old in incident.undo.items() if present.get(name) == incident.began_with[name]}
    if (setting := release_setting(present)) in undo:  # the release before may have failed too
        undo = {name: old for name, old in undo.items() if name != setting}
        undo |= {setting: good} if good not in (None, present[setting]) and good else {}
    if not undo:
        return Advice("incident", "Configuration does not explain this incident, so no change is advised.", (), signal)
    gain = _gain(signal, median(incident.chief.sizes))
    changes = [undo, *({name: value} for name, value in undo.items() if len(undo) > 1)]
    rate = rounded(state.traffic.typical)
    options = (Option(change, rate, gain, gain, "the windows before the change") for change in changes)
    began = settings({name: incident.began_with[name] for name in undo})
    return Advice("incident", f"The {signal} incident began with {began}.", tuple(options), signal)


def troubled(requests: Requests) -> tuple[Signal, ...]:
    """The signals whose part in the open incident showed in the last window."""
    incident, failed = requests.baseline.state.incident, requests.trials.failing()
    own = tuple(SIGNALS[trouble.check] for trouble in incident.troubles if not trouble.good) if incident else ()
    return (*own, failed.cause.signal) if failed and failed.cause and not failed.absent else own


def failed_release(requests: Requests) -> Change:
    """The setting of one that ran in the last window. While a canary does, it is the release that there is to undo."""
    failed = requests.trials.failing()
    return failed.cause.since if failed and failed.cause and not failed.absent else {}


def _gain(signal: Signal, excess: float) -> float:
    """In per cent, from a share of requests or a log ratio."""
    return round(100 * (excess if signal in ("errors", "tail") else math.expm1(min(excess, 50.0))), 1)
