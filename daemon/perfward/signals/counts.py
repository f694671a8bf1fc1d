"""How far chance alone takes a count of requests below what was due."""

from __future__ import annotations

import math

CHANCE = 1.5  # three standard deviations of the square root of a count


def most_due(count: float) -> float:
    """The most requests that may have been due, if so many came."""
    return (math.sqrt(count) + CHANCE) ** 2
