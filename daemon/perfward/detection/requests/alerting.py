"""From a window's excesses to what the alert is told: runs open an incident, and daily recurrences are excused."""

from __future__ import annotations

from array import array
from statistics import median

from perfward.detection.alert import Observation
from perfward.detection.false_pages import FalsePages
from perfward.detection.requests import recurrence
from perfward.detection.requests.baseline import Baseline, Comparison
from perfward.detection.requests.calibration import passed
from perfward.detection.requests.checks import CHECKS, LATENCY, NOT_JUDGED, TRAFFIC
from perfward.detection.requests.constants import MEMORY, RECURS_GROWTH, RELAPSE
from perfward.detection.requests.incident import Incident, Trouble
from perfward.detection.requests.journal import EXCESSES
from perfward.detection.requests.recurrence import Episode
from perfward.detection.requests.state import NO_EXCESSES, RequestState
from perfward.detection.requests.traffic import FEW
from perfward.model.window import Window

GOOD = Observation(False, 0.0)
ONSET = 3  # windows by which a run may seem to start before the change that caused it
FLIPPING = 6  # returns, from which two configurations just take turns; a release is seldom tried a fourth time


def excuse(baseline: Baseline, window: Window, excesses: list[float], suspects: list[int]) -> list[int]:
    """The suspect checks whose excess recurs at this time of day. Theirs is taken out of `excesses`."""
    episodes, excused = baseline.state.episodes, []
    troubled = [trouble.check for trouble in incident.troubles] if (incident := baseline.state.incident) else []
    for check in suspects:
        usual, excess = recurrence.usual_peak(episodes, check, window.start), excesses[check]
        down = recurrence.is_unusable(check, excess)
        if usual is not None and excess <= RECURS_GROWTH * usual and check not in troubled and not down:
            if excess > usual / 2:
                recurrence.record(episodes, Episode(check, window.start, window.end, excess))
            excesses[check] = NOT_JUDGED
            excused.append(check)
    return excused


def dismiss(
    baseline: Baseline, window: Window, excesses: list[float], suspects: list[int], false_pages: FalsePages
) -> list[int]:
    """The suspect checks, if together they are like a false page. Their excesses are taken out of `excesses`."""
    sizes = {check: excesses[check] for check in suspects if excesses[check] != NOT_JUDGED}
    if baseline.state.incident or not sizes or not false_pages.excuses(sizes, window.start, window.end):
        return []
    for check in sizes:
        excesses[check] = NOT_JUDGED
    return list(sizes)


def note_unpaged(baseline: Baseline, window: Window, excesses: list[float]) -> None:
    """A job that caution lets pass on a service's first days still counts towards its recurring."""
    state = baseline.state
    for check, before in enumerate(EXCESSES.unpack(state.excesses[-EXCESSES.size :])):
        if before > baseline.effects[check] < excesses[check]:
            episode = Episode(
                check, 2 * window.start - window.end, window.end, max(before, excesses[check]), doubtful=True
            )
            recurrence.record(state.episodes, episode)


def observe(
    baseline: Baseline, window: Window, found: Comparison, excesses: list[float], suspects: list[int]
) -> Observation | None:
    """Null if the window cannot show whether an incident goes on."""
    state, limits = baseline.state, baseline.limits
    state.excesses = state.excesses[EXCESSES.size :] + EXCESSES.pack(*excesses)
    incident, bad, confirmed = state.incident, False, False
    if incident is None and not suspects:
        return GOOD
    for trouble in incident.troubles if incident else ():
        bad |= trouble.follow(excesses[trouble.check], window.end, limits)
    for check in suspects:
        if excesses[check] == NOT_JUDGED or (incident and any(trouble.check == check for trouble in incident.troubles)):
            continue
        recent = array("f", state.excesses)[check :: len(CHECKS)]
        if run := passed(recent, limits.runs[check], baseline.policy.fire_after):
            trouble = Trouble.of(check, recent[-run[0] :], run[1], window.start, window.end - window.start)
            lately = trouble.start - MEMORY * (window.end - window.start)
            if any(episode.paged and episode.check == check and episode.end > lately for episode in state.episodes):
                trouble.gap = max(trouble.gap, RELAPSE)
            incident = state.incident = incident or _open(state, trouble, recent)
            incident.troubles = sorted([*incident.troubles, trouble], key=lambda trouble: trouble.check)
            bad = confirmed = True
    if incident is None:
        return GOOD
    due = traffic.expected * window.seconds if (traffic := found.readings[TRAFFIC]) else 0.0
    untimed = any(t.check >= LATENCY for t in incident.troubles) and not any(s.route.seconds for s in found.routes)
    if not bad and (
        not found.count or untimed or (incident.troubles[0].check == TRAFFIC and max(due, found.count) <= FEW)
    ):
        return None
    return Observation(bad, 0.0, confirmed, incident.patience)


def note_recovery(baseline: Baseline, rate: float) -> None:
    """The open incident has ended by itself, in a window with this many requests a second."""
    state = baseline.state
    for trouble in state.incident.troubles if state.incident else ():
        back = rate > state.traffic.typical / 2
        episode = Episode(trouble.check, trouble.start, trouble.end, trouble.peak, paged=True, came_back=back)
        recurrence.record(state.episodes, episode)
        if episode.is_outage:  # the traffic of its first windows was learned before it was confirmed
            baseline.forget_traffic(trouble.start, trouble.end)


def close(state: RequestState) -> None:
    """The incident's windows must not start the next one, nor count as noise."""
    state.incident, state.excesses, state.configs.trial = None, NO_EXCESSES, []


def _open(state: RequestState, trouble: Trouble, recent: array[float]) -> Incident:
    """It began with the last change if it was not there before that, and has been there in most windows since."""
    configs, length = state.configs, round(1000 * state.seconds)
    since = [excess for excess in recent[-configs.windows :] if excess > NOT_JUDGED]
    steady = trouble.start <= configs.changed + ONSET * length or median(since) > trouble.limit / 2
    if configs.windows > MEMORY or trouble.start < configs.changed - ONSET * length or not steady:
        return Incident()
    if configs.returns >= FLIPPING:
        return Incident()
    began_with = {name: new for name, new in configs.present.items() if configs.previous.get(name, new) != new}
    if (
        isinstance(more := began_with.get("replicas"), int)
        and isinstance(old := configs.previous["replicas"], int)
        and more > old
    ):
        del began_with["replicas"]  # an autoscaler answers trouble, and does not make it
    return Incident([], began_with, {name: configs.previous[name] for name in began_with})
