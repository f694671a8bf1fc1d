"""The past excesses of a service's signals: the last windows' in full, and two weeks' as blocks."""

from __future__ import annotations

import math
from array import array
from collections.abc import Sequence
from functools import cache
from struct import Struct
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from perfward.alerting import calibration
from perfward.alerting.calibration import DENSE, NOT_JUDGED, SPANS, SPARSE, Calibration
from perfward.detection.constants import BLOCK, MEMORY
from perfward.detection.journal import TIMES, Journal
from perfward.detection.state import Saved, Stateful

UNSETTLED = 6  # the newest blocks, which set no limit: a leak takes half a day to show
SAMPLED = slice(3, None, 8)  # the windows of a block whose excesses are kept
KEPT = MEMORY + BLOCK  # windows
FRESH = 12  # windows that are stored with each window. The earlier ones are a part of their own.

Span = tuple[int, int]

_TIME, _TIMES = Struct("<q"), Struct("<qq")


class Latest(msgspec.Struct, array_like=True, gc=False):
    columns: tuple[str, ...] = ()  # the signals, in the order of their figures
    fresh: bytes = b""  # packed floats, by window and column
    times: bytes = b""  # of the learned windows that are not yet a block
    unfitted: int = 0  # blocks since the last fit
    spans: tuple[Span, ...] = (*DENSE, *SPARSE)  # that the blocks have heights of


class Excesses(Stateful):
    name, State = "excesses", Latest
    state: Latest

    def __init__(self, saved: Saved) -> None:
        super().__init__(saved)
        self.calibration = saved.part("calibration", Calibration)
        self.journal = Journal(_block(len(self.state.columns), len(self.state.spans)), saved.parts)
        self._earlier = saved.parts.get("earlier", b"")

    def parts(self) -> dict[str, object]:
        return {"calibration": self.calibration, "earlier": self._earlier, **self.journal.parts()}

    def arrange(self, columns: tuple[str, ...]) -> None:
        """For these signals. One that is new has not been judged so far."""
        old, spans = self.state.columns, self.state.spans
        if (columns, SPANS) == (old, spans):
            return
        recent = np.full((KEPT, len(columns)), NOT_JUDGED, "<f4")
        before, blocks = self.journal.blocks, np.zeros(len(self.journal.blocks), _block(len(columns), len(SPANS)))
        blocks["first"], blocks["last"] = before["first"], before["last"]
        blocks["heights"] = blocks["samples"] = NOT_JUDGED
        for column, name in enumerate(columns):
            if name in old:
                recent[:, column] = self.recent(was := old.index(name))
                blocks["heights"][:, column] = _bounded(before["heights"][:, was], spans)
                blocks["samples"][:, :, column] = before["samples"][:, :, was]
        self.state.columns, self.state.spans, self.state.fresh = columns, SPANS, b""
        self._earlier, self.journal.blocks = recent.tobytes(), blocks
        self._refit()
        self.changed |= self.parts()

    def add(self, excesses: Sequence[float]) -> None:
        state = self.state
        state.fresh += array("f", excesses).tobytes()
        if len(state.fresh) >= 4 * FRESH * len(excesses):
            self._earlier = self.changed["earlier"] = self._all()
            state.fresh = b""

    def recent(self, column: int) -> array[float]:
        """Oldest first."""
        return array("f", self._all())[column :: len(self.state.columns)]

    def clear(self) -> None:
        """An incident's windows must not start the next one, nor count as noise."""
        self._earlier = self.changed["earlier"] = array("f", [NOT_JUDGED] * KEPT * len(self.state.columns)).tobytes()
        self.state.fresh = b""

    def learn(self, time: int) -> bool:
        """The last window was outside incidents. Says whether the calibration has changed."""
        state = self.state
        state.times += _TIME.pack(time)
        if len(state.times) < BLOCK * _TIME.size:
            return False
        recent = np.frombuffer(self._all(), "<f4").reshape(KEPT, -1)
        figures = np.concatenate((calibration.heights(recent), recent[-BLOCK:][SAMPLED]), None).astype("<f2")
        self.changed |= self.journal.add(_TIMES.pack(_TIME.unpack_from(state.times)[0] or 1, time) + figures.tobytes())
        state.times, state.unfitted = b"", state.unfitted + 1
        if due := self.journal.needs_fit(state.unfitted):
            self._refit()
        return due

    def drop(self, since: int, until: int) -> None:
        self.changed |= self.journal.drop(since, until)
        self.state.times = array("q", [t for t in array("q", self.state.times) if not since <= t <= until]).tobytes()
        self._refit()

    def _all(self) -> bytes:
        return self._earlier[len(self.state.fresh) :] + self.state.fresh

    def _refit(self) -> None:
        """The newest blocks may be the start of a leak, which must not raise the limits that it is to pass."""
        self.calibration, self.state.unfitted = Calibration(), 0
        if len(blocks := self.journal.oldest_first()):
            settled = blocks[: len(blocks) - min(len(blocks) // 4, UNSETTLED)]
            heights, samples = settled["heights"].astype(np.float64), settled["samples"].astype(np.float64)
            self.calibration = calibration.fit(heights, samples.reshape(-1, len(self.state.columns)))
        self.changed["calibration"] = self.calibration


def _bounded(heights: NDArray[np.float16], spans: Sequence[Span]) -> NDArray[np.float16]:
    """A span that the blocks lack is no higher than any that its run must contain."""

    def bounding(k: int, m: int) -> list[int]:
        return [i for i, (fewer, within) in enumerate(spans) if fewer <= math.ceil(k / math.ceil(m / within))]

    found = [heights[:, [spans.index(span)] if span in spans else bounding(*span)].min(1) for span in SPANS]
    return np.transpose(found)


@cache
def _block(columns: int, spans: int) -> np.dtype[Any]:
    sampled = len(range(BLOCK)[SAMPLED])
    return np.dtype([*TIMES, ("heights", "<f2", (columns, spans)), ("samples", "<f2", (sampled, columns))])
