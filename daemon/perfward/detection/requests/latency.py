"""Latency: each route against itself, averaged by requests as a price index is, and the worst busy route alone.

A crawler on a slow route therefore changes nothing but the load.
"""

from __future__ import annotations

import math
from statistics import median_high

from perfward.detection.requests.checks import Reading
from perfward.detection.requests.constants import BUSY, COST_POWER, MEMORY, SPREAD
from perfward.detection.requests.routes import RouteReference, Seen

STRAY = 0.5  # log ratio; no window moves an established route's level as if it were further off
OUTVOTED = 1.0  # log ratio; a first window that is less far off is noise, and averaged away within the cautious hours


def measure(routes: list[Seen], seconds: float) -> float:
    """Work out each route's level, and give the log of the load that all of them make.

    The level is the log mean. A histogram shows how much of that is due to a few slow requests, and that part
    is replaced by its usual size. What is left moves like the geometric mean, yet does not jump at bucket bounds.
    """
    load = 0.0
    for seen in routes:
        route, reference = seen.route, seen.reference
        buckets, count, discount = route.buckets, route.count, 0.0
        if buckets is not None and buckets.bounds == reference.bounds:
            seen.typical, skew = buckets.means(route.cumulative, count)
            seen.skew, discount = skew, skew - reference.skew if reference.histograms > 1 else 0.0
        if route.seconds is not None:
            seen.level = math.log(route.seconds / count) - discount
        load += count * reference.cost
    return math.log(load / seconds) if load else math.nan


def read(
    routes: list[Seen], common: float, allowance: float, warm_up: int
) -> tuple[Reading | None, Reading | None, str | None]:
    """The index, and the worst route with its name. `common` is what the condition adds to every level."""
    count = slower = spent = due = 0.0
    judged = []
    for seen in routes:
        if seen.level is not None and seen.reference.timed >= warm_up:
            requests, expected = seen.route.count, seen.reference.level + common
            if seen.reference.failing > 0.01:
                expected += _hidden_by_failures(seen)
            seen.slower = own = seen.level - expected
            count, slower = count + requests, slower + requests * own
            spent, due = spent + (seen.route.seconds or 0.0), due + requests * math.exp(expected)
            if requests >= BUSY:
                judged.append((own, requests, seen))
    if not count:
        return None, None, None
    slack = allowance + SPREAD / math.sqrt(count)
    index, worst, name = Reading(spent / count, due / count, slower / count - slack, slack), None, None
    for own, requests, seen in judged:
        if requests < count:
            others = (slower - requests * own) / (count - requests)
            slack = seen.reference.spread + SPREAD / math.sqrt(requests) + (others if others > allowance else allowance)
            if worst is None or own - slack > worst.excess:
                mean = (seen.route.seconds or 0.0) / requests
                worst = Reading(mean, math.exp((seen.level or 0.0) - own), own - slack, slack)
                name = seen.name
    return index, worst, name


def _hidden_by_failures(seen: Seen) -> float:
    """Failures may take no time. A level that was learned while more failed than do now may be too low by this much."""
    served = 1 - seen.route.errors / seen.route.count
    return math.log(max(served / max(1 - seen.reference.failing, 0.01), 1.0))


def excess(seen: Seen) -> float:
    return -math.inf if seen.slower is None else seen.slower - 2 * SPREAD / math.sqrt(seen.route.count)


def learn(seen: Seen, common: float, index: float, warm_up: int) -> None:
    """`index` is how much slower than expected all routes were. That is the service's to learn, not this route's."""
    reference = seen.reference
    if seen.skew is not None:
        gain = 1 / reference.histograms if seen.gain * reference.histograms < 1 else seen.gain
        reference.skew += gain * (seen.skew - reference.skew)
    if seen.level is None:
        return
    reference.timed += 1
    own = seen.level - common - reference.level
    if reference.timed <= warm_up:
        reference.level += own / reference.timed
        reference.first_levels = (*reference.first_levels[1 - MEMORY :], seen.level - common)
        if reference.timed == warm_up:
            _end_warm_up(reference, common, warm_up)
        return
    step = own - index if reference.timed > MEMORY else own
    reference.level += seen.gain * (STRAY if step > STRAY else step if step > -STRAY else -STRAY)
    reference.spread += seen.gain * (abs(own - index) - reference.spread)


def _end_warm_up(reference: RouteReference, common: float, warm_up: int) -> None:
    """Windows far from the median are outvoted, and a tie waits for another. A histogram with any starts anew."""
    middle, count = median_high(reference.first_levels), len(reference.first_levels)
    near = [level for level in reference.first_levels if abs(level - middle) <= OUTVOTED]
    if 2 * len(near) <= count < min(2 * warm_up, MEMORY):
        reference.timed -= 1
        return
    if len(near) < count:
        reference.level, reference.bounds = sum(near) / len(near), ()
    reference.first_levels, reference.cost = (), reference.cost or math.exp(COST_POWER * (reference.level + common))
