"""What an operator has called a false page does not page again, unless it is larger or lasts longer.

An incident's shape is how long it lasted, and the greatest excess that each signal had during it.
"""

from __future__ import annotations

import math
from collections.abc import Mapping

import msgspec

from perfward.detection.state import Saved, Stateful, encode
from perfward.errors import InputError, quoted
from perfward.model.times import DAY, HOUR

KEPT = 8  # incidents, as many as a service's page shows, and as many false pages
GROWTH = 1.5  # times the size and the length, as for a daily job
LONGEST = 6 * HOUR  # trouble that lasts longer is a new level, which `accept` is for
APART = HOUR  # without an excused window, after which the next is another occurrence
REMEMBERED = 30 * DAY


def grown(excess: float) -> float:
    """50% larger. Where it is a log ratio, that goes for the ratio itself too."""
    return min(GROWTH * excess, excess + math.log(GROWTH))


class Shape(msgspec.Struct, array_like=True, gc=False):
    incident_id: str
    start: int
    end: int
    sizes: dict[str, float] = {}


class FalsePage(msgspec.Struct, array_like=True, gc=False):
    shape: Shape
    until: int
    began: int = 0  # the latest similar incident
    seen: int = 0

    def covers(self, sizes: Mapping[str, float], time: int) -> bool:
        return time < self.until and all(x <= grown(self.shape.sizes.get(name, 0.0)) for name, x in sizes.items())

    @property
    def length(self) -> int:
        return min(round(GROWTH * (self.shape.end - self.shape.start)), LONGEST)


_shape = msgspec.msgpack.Decoder(Shape).decode


class FalsePages(Stateful):
    name = "false_pages"

    def __init__(self, saved: Saved) -> None:
        super().__init__(saved)
        self._shapes = saved.part("shapes", list[bytes])  # seldom read, and a third of the memory when encoded
        self._false = saved.part("marked", list[FalsePage])

    def parts(self) -> dict[str, object]:
        return {"shapes": self._shapes, "marked": self._false}

    def note(self, incident_id: str, start: int, end: int, sizes: Mapping[str, float]) -> None:
        """A bad window of an incident whose trouble began at `start`."""
        if self._shapes and (shape := _shape(self._shapes[-1])).incident_id == incident_id:
            earlier = self._shapes[:-1]
        else:
            earlier, shape = self._shapes[1 - KEPT :], Shape(incident_id, start, end)
        shape.end = end
        shape.sizes |= {name: size for name, size in sizes.items() if size > shape.sizes.get(name, 0.0)}
        self._shapes = self.changed["shapes"] = [*earlier, encode(shape)]

    def mark(self, incident_id: str | None, time: int) -> FalsePage:
        """The latest incident, unless one is named."""
        shapes = list(map(_shape, self._shapes))
        shape = next((s for s in reversed(shapes) if incident_id in (None, s.incident_id)), None)
        if shape is None:
            known = f"its last is {shapes[-1].incident_id}" if shapes else "it has had none"
            named = "" if incident_id is None else f" {quoted(incident_id)}"
            raise InputError(f"the service has no incident{named} to call a false page; {known}", "unknown_incident")
        page = FalsePage(shape, time + REMEMBERED)
        others = [other for other in self._false if other.shape.incident_id != shape.incident_id]
        self._false = self.changed["marked"] = [*others[1 - KEPT :], page]
        return page

    def drop(self, since: int, until: int) -> None:
        """Take back the marks on the incidents in this range."""
        kept = [page for page in self._false if page.shape.start > until or page.shape.end < since]
        self._false = self.changed["marked"] = kept

    def resembles(self, sizes: Mapping[str, float], time: int) -> bool:
        """Whether these excesses are no larger than a false page's, however long they have lasted."""
        return any(page.covers(sizes, time) for page in self._false)

    def excuses(self, sizes: Mapping[str, float], start: int, end: int) -> bool:
        """Whether a suspect window, with these excesses, is like a false page so far."""
        excused = False
        for page in self._false:
            if page.covers(sizes, start):
                page.began, page.seen = start if start - page.seen > APART else page.began, end
                excused, self.changed["marked"] = excused or end - page.began <= page.length, self._false
        return excused
