"""Hyper-rectangles around anomalous samples (Shen, Zhong and Li 2005, algorithm 4.1).

Samples are rows of codes: on each axis a sample has the rank of its value among the sampled values. A box
has, for each axis, a mask of the codes that it admits.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Indices = NDArray[np.intp]
Box = list[Mask]

HEALTHY_COST = 1.5  # a side is worth extending over samples of which three in five are anomalous
COINCIDENCE = 0.002  # an empty margin that is likelier than this is put down to sampling
FALSE_ZONES = 0.05
MAX_CORNERS, MAX_SEEDS, MAX_WORDS = 500, 200, 2**20


class Samples:
    def __init__(self, codes: Indices, ordered: list[bool], anomalous: Mask, purity: float) -> None:
        self.codes, self.ordered, self.anomalous, self.purity = codes, ordered, anomalous, purity - 1e-12
        self.sizes = [int(axis.max()) + 1 for axis in codes]
        self.shares = [np.bincount(axis) / len(axis) for axis in codes]

    def boxes(self) -> list[Box]:
        """The dominant box, then the dominant one among the anomalies that are left, until chance explains those."""
        found: list[Box] = []
        while (left := self._unexplained(found)).any():
            box = self._settle(self._grow(left), left)
            if not self._significant(box, left):
                break
            found.append(box)
        # An early box may have reached into a later one. Settle each on the anomalies that no other explains.
        for i in reversed(range(len(found))):
            left = self._unexplained(found[:i] + found[i + 1 :])
            if (self.inside(found[i]) & left).any():
                found[i] = self._settle(found[i], left)
            else:
                del found[i]
        return found

    def inside(self, box: Box, but: int | None = None) -> Mask:
        result = np.ones(len(self.anomalous), dtype=bool)
        for axis, side in enumerate(box):
            if axis != but and not side.all():
                result &= side[self.codes[axis]]
        return result

    def _unexplained(self, boxes: list[Box]) -> Mask:
        left = self.anomalous.copy()
        for box in boxes:
            left &= ~self.inside(box)
        return left

    def _grow(self, left: Mask) -> Box:
        """The paper's algorithm, counting with bit sets.

        Each corner has a set of samples per half-space that it bounds. Adding it to a box unites those sets
        with the box's, and the samples inside are the intersection.
        """
        counted = left | ~self.anomalous
        codes, wanted = self.codes[:, counted], _packed(left[counted])
        corners = _spread(np.flatnonzero(left), max(16, min(MAX_CORNERS, MAX_WORDS // (2 * len(codes) * len(wanted)))))
        spaces = np.array(
            [
                _packed(compare(row, self.codes[axis, corners, None]))
                for axis, row in enumerate(codes)
                for compare in ((np.greater_equal, np.less_equal) if self.ordered[axis] else (np.equal,))
            ]
        )
        best, most, seen = [0], 0, set()
        for seed in _spread(np.arange(len(corners)), MAX_SEEDS).tolist():
            members, box, count = [seed], spaces[:, seed], 0
            while (key := hash(box.tobytes())) not in seen:
                seen.add(key)
                inside = spaces[0] | box[0]
                for space, own in zip(spaces[1:], box[1:], strict=True):
                    inside &= space | own
                anomalies = np.bitwise_count(inside & wanted).sum(axis=1)
                anomalies[anomalies < self.purity * np.bitwise_count(inside).sum(axis=1)] = 0
                if anomalies[corner := int(anomalies.argmax())] <= count:
                    break
                members.append(corner)
                box, count = box | spaces[:, corner], int(anomalies[corner])
            if count > most:
                best, most = members, count
        return self._bounding(corners[best])

    def _bounding(self, members: Indices) -> Box:
        box = []
        for codes, size, ordered in zip(self.codes[:, members], self.sizes, self.ordered, strict=True):
            side = np.zeros(size, dtype=bool)
            side[slice(codes.min(), codes.max() + 1) if ordered else codes] = True
            box.append(side)
        return box

    def _settle(self, box: Box, left: Mask) -> Box:
        """Move each side to where anomalies give way to healthy samples.

        Growth alone spends the allowance of healthy samples on reaching stray anomalies.
        """
        worth = left - HEALTHY_COST * ~self.anomalous
        while True:
            box = self._opened(self._bounding(np.flatnonzero(self.inside(box) & left)))
            best, most = None, worth[self.inside(box)].sum()
            for axis, codes in enumerate(self.codes):
                others = self.inside(box, but=axis)
                by_code = np.bincount(codes[others], worth[others], self.sizes[axis]).astype(np.float64)
                side = _best_run(by_code) if self.ordered[axis] else by_code > 0
                if (total := by_code[side].sum()) > most and self._pure(others & side[codes], left):
                    best, most = [*box[:axis], side, *box[axis + 1 :]], total
            if best is None:
                return box
            box = best

    def _opened(self, box: Box) -> Box:
        """Drop the limits that no healthy sample speaks for, and that sampling alone could have produced."""
        while True:
            count, best, likeliest = int(self.inside(box).sum()), None, math.log(COINCIDENCE)
            for axis, side in enumerate(box):
                if side.all():
                    continue
                others, shares = self.inside(box, but=axis), self.shares[axis]
                ends = (np.logical_or.accumulate(side), np.logical_or.accumulate(side[::-1])[::-1])
                for wider in ends if self.ordered[axis] else (np.ones_like(side),):
                    margin = others & (wider & ~side)[self.codes[axis]]
                    if (wider == side).all() or not self.anomalous[margin].all():
                        continue
                    if margin.any():  # anomalies that another box explains too
                        wider = self._bounding(np.flatnonzero(margin | self.inside(box)))[axis] | side
                    chance = 0.0 if margin.any() else count * math.log(shares[side].sum() / shares[wider].sum())
                    if chance > likeliest:
                        best, likeliest = [*box[:axis], wider, *box[axis + 1 :]], chance
            if best is None:
                return box
            box = best

    def _pure(self, inside: Mask, left: Mask) -> bool:
        anomalies = int((inside & left).sum())
        return anomalies > 0 and anomalies >= self.purity * (anomalies + int((inside & ~self.anomalous).sum()))

    def _significant(self, box: Box, left: Mask) -> bool:
        """Whether anomalies scattered at the rate seen outside would fill none of the boxes that are this simple."""
        inside = self.inside(box)
        if not self._pure(inside, left):
            return False
        anomalies, healthy = int((inside & left).sum()), int((inside & ~self.anomalous).sum())
        stray, outside = int((left & ~inside).sum()), int(((left | ~self.anomalous) & ~inside).sum())
        if not stray:
            return anomalies > 1
        chance = anomalies * math.log(stray / outside) + math.log(math.comb(anomalies + healthy, healthy))
        limited = [axis for axis, side in enumerate(box) if not side.all()]
        choices = math.log(math.comb(len(box), len(limited)))
        for axis in limited:
            side, size = box[axis], self.sizes[axis]
            if self.ordered[axis]:
                choices += math.log(min(size, 20)) * (2 - int(side[0]) - int(side[-1]))
            else:
                choices += math.log(math.comb(size, int(side.sum())))
        return chance + choices < math.log(FALSE_ZONES)


def _packed(bits: Mask) -> NDArray[np.uint64]:
    packed = np.packbits(bits, axis=-1)
    return np.pad(packed, [*[(0, 0)] * (bits.ndim - 1), (0, -packed.shape[-1] % 8)]).view(np.uint64)


def _spread(items: Indices, limit: int) -> Indices:
    return items[np.linspace(0, len(items) - 1, min(len(items), limit)).round().astype(np.intp)]


def _best_run(worth: NDArray[np.float64]) -> Mask:
    """The consecutive codes with the largest sum."""
    sums = np.r_[0, worth.cumsum()]
    end = int(np.argmax(sums[1:] - np.minimum.accumulate(sums[:-1]))) + 1
    side = np.zeros(len(worth), dtype=bool)
    side[int(np.argmin(sums[:end])) : end] = True
    return side
