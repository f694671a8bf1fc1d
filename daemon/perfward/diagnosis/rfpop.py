"""Optimal partitioning under the biweight loss, by functional pruning (Fearnhead and Rigaill's R-FPOP).

With loss(x, m) = min((x - m)², k²), let F(t) be the least cost of the first t values, and R(t, m) the least cost
of the first t values with a last segment at level m that is still open, and may be empty:

    R(t, m)  = min(R(t - 1, m) + loss(x[t - 1], m), F(t) + penalty)
    F(t + L) = min over m of R(t, m) + the losses of the next L values

L is the minimum length. R is piecewise quadratic in m, and only the pieces below F(t) + penalty are kept.

`last_starts` is written in the part of Python that Numba compiles, and gives the same result either way.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache

TIE = 1e-9  # costs this close are equal, so that rounding does not decide which side an outlier joins

Search = Callable[[list[float], float, float, int], list[int]]


def last_starts(values: list[float], k: float, penalty: float, length: int) -> list[int]:
    """For each t, where the last segment starts in the best segmentation of the first t values."""
    n, cap, inf = len(values), k * k, math.inf
    best, starts = [inf] * (n + 1), [0] * (n + 1)
    # A piece reaches up to `right`, and costs `cost + count * (m - mean)²` for a segment that begins at `start`.
    pieces = [(inf, 0.0, 0.0, 0.0, 0)]
    window = sorted(values[:length])
    for t in range(n - length + 1):
        least, origin = inf, 0
        if length > 1:
            # Sweep m upwards. The window's values from `low` to `high` are within k of it.
            low = high = 0
            anchor = total = squares = 0.0
            for right, count, mean, cost, start in pieces:
                while True:
                    inside = high - low
                    candidate = cost + cap * (length - inside)
                    if inside:
                        offset = total / inside
                        gap = anchor + offset - mean
                        candidate += squares - total * offset + gap * gap * count * inside / (count + inside)
                    if candidate < least - TIE:
                        least, origin = candidate, start
                    enters = window[high] - k if high < length else inf
                    leaves = window[low] + k if inside else inf
                    if enters >= right and leaves >= right:
                        break
                    if enters <= leaves:
                        if not inside:
                            anchor, total, squares = window[high], 0.0, 0.0
                        gap = window[high] - anchor
                        total, squares, high = total + gap, squares + gap * gap, high + 1
                    else:
                        gap = window[low] - anchor
                        total, squares, low = total - gap, squares - gap * gap, low + 1
            if t + length < n:
                at = window.index(values[t])
                entering = values[t + length]
                while at and window[at - 1] > entering:
                    window[at] = window[at - 1]
                    at -= 1
                while at + 1 < length and window[at + 1] < entering:
                    window[at] = window[at + 1]
                    at += 1
                window[at] = entering

        x = values[t]
        near, far, left = x - k, x + k, -inf
        added = []
        for right, count, mean, cost, start in pieces:
            if right <= near or left >= far:
                added.append((right, count, mean, cost + cap, start))
            else:
                if left < near:
                    added.append((near, count, mean, cost + cap, start))
                shift = (x - mean) / (count + 1.0)
                grown = cost + shift * count * (x - mean)
                if right > far:
                    added.append((far, count + 1.0, mean + shift, grown, start))
                    added.append((right, count, mean, cost + cap, start))
                else:
                    added.append((right, count + 1.0, mean + shift, grown, start))
            left = right
        if length == 1:
            for piece in added:
                if piece[3] < least - TIE:
                    least, origin = piece[3], piece[4]
        best[t + length], starts[t + length] = least, origin

        # Where a piece costs more than starting anew, a flat piece takes its place.
        ceiling = best[t + 1] + penalty
        limit = ceiling + TIE
        pieces.clear()
        left = covered = -inf
        for right, count, mean, cost, start in added:
            if cost < limit:
                first, last = left, right
                if count:
                    reach = math.sqrt((limit - cost) / count)
                    if mean - reach > first:
                        first = mean - reach
                    if mean + reach < last:
                        last = mean + reach
                if first < last:
                    if covered < first:
                        pieces.append((first, 0.0, 0.0, ceiling, t + 1))
                    pieces.append((last, count, mean, cost, start))
                    covered = last
            left = right
        if covered < inf:
            pieces.append((inf, 0.0, 0.0, ceiling, t + 1))
    return starts


@cache
def compiled() -> Search:
    """Numba takes a second to load, and some more the first time on a machine."""
    import numba
    import numpy as np

    plain: Callable[..., list[int]] = last_starts  # compiled, it takes an array
    try:
        search = numba.njit(cache=True)(plain)
    except RuntimeError:  # nowhere to keep the machine code
        search = numba.njit(cache=False)(plain)
    return lambda values, k, penalty, length: search(np.array(values), k, penalty, length)
