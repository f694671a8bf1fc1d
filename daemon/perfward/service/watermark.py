"""Whether a window is the service's next one."""

from __future__ import annotations

from typing import Literal

import msgspec

from perfward.model.times import HOUR

Skip = Literal["duplicate", "late"]

JUMP = HOUR
CONFIRMED = 12


class Watermark(msgspec.Struct, array_like=True, gc=False):
    """Windows must come in order of `start`.

    A window from a wrong clock would make every later one late. So a jump forward stays in doubt for
    `CONFIRMED` windows, and during that time a window from inside the gap takes the service back.
    The very first window is in doubt until there is a second.
    """

    last: int | None = None
    count: int = 0
    gaps: list[tuple[int, int, int]] = []  # from, to, and the count at which it is confirmed
    doubtful: list[int] = []  # the starts since the first of those gaps
    stray: list[int] = []  # the starts that were judged after a jump that was then taken back
    run: tuple[int, int] | None = None  # the first start and the spacing of the evenly spaced windows up to `last`

    def admit(self, start: int) -> Skip | None:
        last = self.last
        if start in self.stray:
            return "duplicate"
        if last is None:
            self.gaps = [(-1, start, 1)]
        elif start <= last:
            gap = next((gap for gap in self.gaps if gap[0] < start <= gap[1] - JUMP // 2), None)
            if gap is None:
                seen = start == last or (self.run and start >= self.run[0] and (last - start) % self.run[1] == 0)
                return "duplicate" if seen else "late"
            self.stray = [*self.stray, *(time for time in self.doubtful if time > start)][-CONFIRMED:]
            self.gaps, self.run = self.gaps[: self.gaps.index(gap)], None
            self.doubtful = [time for time in self.doubtful if time < start]
        else:
            if start - last > JUMP:
                self.gaps = [*self.gaps, (last, start, self.count + CONFIRMED)]
            if self.run is None or self.run[1] != start - last:
                self.run = last, start - last
        self.last, self.count = start, self.count + 1
        if self.gaps or self.doubtful:
            self.gaps = [gap for gap in self.gaps if gap[2] >= self.count]
            self.doubtful = [*self.doubtful, start][-CONFIRMED:] if self.gaps else []
        return None

    def rewind_if_past(self, time: int) -> None:
        """No window can have started after `time`. If one did, the daemon's own clock was ahead, and is right again."""
        if self.last is not None and self.last > time + JUMP and not self.gaps:
            self.last, self.run = None, None

    def confirm(self) -> None:
        """An incident has opened. Older windows that fill a gap must not resolve it."""
        self.gaps = []
