"""When each controller's present rollout began, which is when it first asked the gate.

This is not stored, and each worker has its own. A start that is noticed late only makes the gate wait longer.
"""

from __future__ import annotations

from typing import NamedTuple

from perfward.engine.snapshot import ServiceSnapshot

MOST = 20_000  # controllers, since anyone who may read can name one
PAUSE = 900_000  # milliseconds, which is less than a whole other rollout takes. A controller asks about every minute.


class _Rollout(NamedTuple):
    identity: int
    since: int
    asked: int
    newest: object  # the service's newest trial then


class Rollouts:
    def __init__(self) -> None:
        self._present: dict[int, _Rollout] = {}  # the one that asked longest ago is first

    def since(self, service: ServiceSnapshot, controller: str, rollout: str, present: int) -> int:
        """`present` is by the windows' time. A revert repeats an id, and other workers may have answered in between."""
        key, newest = hash((service.name, controller)), [own.first for own in service.history.releases()[-1:]]
        now, known = service.history.latest.seen, self._present.pop(key, None)
        if known is None or known.identity != hash(rollout) or (now - known.asked > PAUSE and newest != known.newest):
            since = present
        else:
            since = min(known.since, present)  # which is earlier only if a clock has jumped back
        self._present[key] = _Rollout(hash(rollout), since, now, newest)
        if len(self._present) > MOST:
            del self._present[next(iter(self._present))]
        return since
