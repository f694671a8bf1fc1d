"""When each controller's present rollout began, which is when it first asked the gate.

This is not stored, and each worker has its own. A start that is noticed late only makes the gate wait longer.
"""

from __future__ import annotations

from dataclasses import dataclass

MOST = 20_000  # controllers, since anyone who may read can name one
PAUSE = 900_000  # milliseconds, which is less than a whole rollout takes. A controller asks about every minute.


@dataclass(slots=True)
class Rollout:
    identity: int
    since: int  # by the windows' time
    asked: int  # by the daemon's clock
    steadily: bool = False  # it has been asked about twice within a pause
    decided: int | None = None  # when its controller was last told to promote or roll back, by the windows' time


class Rollouts:
    def __init__(self) -> None:
        self._present: dict[int, Rollout] = {}  # the one that asked longest ago is first

    def asked(self, service: str, controller: str, identity: str, present: int, now: int) -> Rollout:
        """`present` is `now` by the windows' time. A retry or a revert repeats an id, so a pause ends a rollout too."""
        rollout = self._present.pop(key := hash((service, controller)), None)
        if (
            rollout is None
            or rollout.identity != hash(identity)
            or (rollout.steadily and now - rollout.asked > PAUSE)  # or else it may just ask that seldom
            or (rollout.decided is not None and present - rollout.decided > PAUSE)
        ):
            rollout = Rollout(hash(identity), present, now)
        rollout.since = min(rollout.since, present)  # which is earlier only if a clock has jumped back
        rollout.steadily |= PAUSE / 100 < now - rollout.asked <= PAUSE  # Flagger calls its two hooks together
        rollout.asked = now
        self._present[key] = rollout
        if len(self._present) > MOST:
            del self._present[next(iter(self._present))]
        return rollout
