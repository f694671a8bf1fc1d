"""A change profile beside what was seen, as a verdict shows it."""

from __future__ import annotations

from perfward.model.arrays import Floats
from perfward.model.verdict import Evidence
from perfward.profiles.distribution import deviation, histogram


def profile_evidence(profile: str, origin: str, ratios: Floats, observed: float) -> Evidence:
    """`ratios` are in order."""
    seen, low, high = deviation([observed, ratios[len(ratios) // 100], ratios[-1 - len(ratios) // 100]]).tolist()
    widest = max(abs(seen), abs(low), abs(high))
    reach = next((reach for reach in (0.1, 0.2, 0.4, 0.6) if widest < 0.9 * reach), 1.0)
    return Evidence(profile, origin, len(ratios), reach, histogram(ratios, reach), round(seen, 4))
