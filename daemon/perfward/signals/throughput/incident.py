"""Whether the loss of an open incident is still there, also after the condition has changed.

Under a new condition the expectation is uncertain, so an unchanged loss can look like health. Taking
that for a recovery would resolve the alert, learn the fault, and page again later.
"""

from __future__ import annotations

from statistics import median

import msgspec

from perfward.signals.throughput.baseline import Expectation, Sample
from perfward.signals.throughput.constants import CLEAR_CUT, COLLAPSE, OUTLIER, PERSISTENCE_ODDS, TRUSTED
from perfward.signals.throughput.scoring import Score


class Loss(msgspec.Struct, array_like=True, gc=False):
    """All figures are log ratios of observed to expected throughput, with no downward drift in the latter."""

    recent: list[float]  # of the last few windows that showed the loss; their median is its size
    last: float  # of the last window, less the bias
    bias: float = 0.0  # the part of the present ratio that is put down to an error in the expectation
    proven: bool = False  # some window has shown it beyond doubt, so it does not settle
    weak_evidence_windows: int = 0  # in a row
    onset: Sample | None = None  # its first window

    @classmethod
    def of(cls, score: Score, sample: Sample) -> Loss:
        return cls([score.ratio + score.sag], score.ratio + score.sag, onset=sample)

    def follow(self, before: Sample, sample: Sample, expectation: Expectation, score: Score) -> bool:
        """Take in one more window, and say whether the loss is still there. A recovery wins back half of it."""
        size, ratio = median(self.recent), score.ratio + score.sag
        recovery = size / 2
        if expectation.forecast is None:
            self.bias = 0.0
        elif sample.cell != before.cell:
            doubt = expectation.forecast.spread * expectation.widening
            if sample.cell[0] == before.cell[0]:  # a slight move: throughput itself shows a recovery best
                moves = zip(expectation.forecast.slopes, before.coordinates, sample.coordinates, strict=True)
                carried = self.last + sample.level - before.level - sum(slope * (b - a) for slope, a, b in moves)
                self.bias = min(max(ratio - carried, -doubt), doubt)
            else:
                was, other = (size, 0.0) if self.last < recovery else (0.0, size)
                self.bias = forecast_bias(ratio, was, other, doubt / OUTLIER, expectation.sigma)
        self.last = ratio - self.bias
        if self.last < recovery:
            self.recent = [*self.recent, self.last][-TRUSTED:]
        elif score.anomalous:  # that loss is over, and what remains is judged as a new one
            self.recent, self.last, self.bias, self.proven = [ratio], ratio, 0.0, False
            self.onset = sample
        else:
            return False
        self.proven = self.proven or (score.anomalous and _is_proof(expectation, score))
        strong = self.proven and (score.anomalous or ratio < recovery)
        self.weak_evidence_windows = 0 if strong else self.weak_evidence_windows + 1
        return True


def _is_proof(expectation: Expectation, score: Score) -> bool:
    """Whether an anomalous window is too far down for a wrong expectation to explain it."""
    if expectation.forecast is None and expectation.reference.count >= TRUSTED:
        return True
    return score.ratio < max(CLEAR_CUT * score.margin, COLLAPSE)


def forecast_bias(ratio: float, was: float, other: float, uncertainty: float, noise: float) -> float:
    """How much of `ratio` is the forecast's error, if the true ratio is either what it `was` or the `other`.

    The likelier of the two is taken, with Cauchy errors and `PERSISTENCE_ODDS` for the first.
    """
    variance = uncertainty**2 + noise**2
    stays = PERSISTENCE_ODDS * (variance + (ratio - other) ** 2) > variance + (ratio - was) ** 2
    return (ratio - (was if stays else other)) * uncertainty**2 / variance
