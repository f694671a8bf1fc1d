"""Whether a window is the service's next one."""

from __future__ import annotations

from typing import Literal

import msgspec

from perfward.detection.window import HOUR

Skip = Literal["duplicate", "late"]

JUMP = HOUR
CONFIRMED = 12


class Order(msgspec.Struct, array_like=True, gc=False):
    """Windows must come in order of `start`.

    A window from a wrong clock would make every later one late. So a jump forward stays in doubt for
    `CONFIRMED` windows, and during that time a window from inside the gap takes the service back.
    The very first window is in doubt until there is a second.
    """

    last: int | None = None
    count: int = 0
    gaps: list[tuple[int, int, int]] = []  # from, to, and the count at which it is confirmed
    stray: tuple[int, int] | None = None  # the span of the last jump that was taken back
    run: tuple[int, int] | None = None  # the first start and the spacing of the evenly spaced windows up to `last`

    def admit(self, start: int) -> Skip | None:
        last = self.last
        if last is None:
            self.gaps = [(-1, start, 1)]
        elif start <= last:
            gap = next((gap for gap in self.gaps if gap[0] < start <= gap[1] - JUMP // 2), None)
            if gap is None:
                seen = start == last or (self.run and start >= self.run[0] and (last - start) % self.run[1] == 0)
                return "duplicate" if seen else "late"
            self.stray, self.gaps, self.run = (gap[1], last), self.gaps[: self.gaps.index(gap)], None
        else:
            if start - last > JUMP:
                if self.stray is not None and self.stray[0] <= start <= self.stray[1]:
                    return "duplicate"
                self.gaps = [*self.gaps, (last, start, self.count + CONFIRMED)]
            if self.run is None or self.run[1] != start - last:
                self.run = last, start - last
        self.last, self.count = start, self.count + 1
        if self.gaps and self.gaps[0][2] < self.count:
            self.gaps = self.gaps[1:]
        return None
