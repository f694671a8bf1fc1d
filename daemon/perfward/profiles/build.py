"""Build a bundle from test-bed runs, from a production history, or from both."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import median

import numpy as np

from perfward.errors import InputError
from perfward.model.space import Amounts, Cell, Run, Space, moved
from perfward.profiles import pairing
from perfward.profiles.bundle import Bundle, Point, StepProfile
from perfward.profiles.outliers import without_outliers
from perfward.profiles.surface_fit import MAX_POINTS, MIN_SETTINGS, fit_surface, spread_out

MAX_RATIOS = 2000  # per profile; more are thinned to evenly spaced ranks


def build_bundle(space: Space, runs: Sequence[Run], history: Sequence[Sequence[Run]] = (), left_out: int = 0) -> Bundle:
    """`history` has each service's healthy windows. Runs are paired only within one service or the test bed."""
    usable = [[r for r in source if r.throughput > 0 and not space.idle(r.condition)] for source in (runs, *history)]
    if not any(usable):
        raise InputError("no run has both demand and throughput above zero; there is nothing to build profiles from")
    sources = [pairing.group(space, usable[0])]
    repeats = pairing.repeat_ratios(sources[0])
    for windows in usable[1:]:
        cells = _cells(space, windows)
        repeats += pairing.repeat_ratios(cells)
        sources.append({key: [median(levels)] for key, levels in cells.items()})

    ratios: dict[tuple[str, tuple[int, int] | None], list[float]] = defaultdict(list)
    for groups in sources:
        for axis, discrete in enumerate(space.discrete):
            for step, found in sorted(pairing.discrete_ratios(space, groups, axis).items()):
                ratios[discrete.name, step] += found
            ratios[discrete.name, None] += pairing.any_step_ratios(space, groups, axis)
        for axis, continuous in enumerate(space.continuous):
            ratios[continuous.name, None] += pairing.continuous_ratios(groups, axis)
    if space.saturation == "loss" and not runs:
        ratios = {step: without_outliers(found) for step, found in ratios.items()}

    # Services differ in size, so their levels cannot share a surface. The richest source supplies it.
    richest = list(max(sources, key=len).items())
    points = tuple(
        Point(settings, tuple(round(x, 6) for x in coordinates), round(median(levels), 6), len(levels))
        for (settings, coordinates), levels in (richest[i] for i in spread_out(len(richest), MAX_POINTS))
    )
    used = sum(map(len, usable))
    return Bundle(
        space=space,
        origin="observational" if any(usable[1:]) else "test_bed",
        runs=used,
        left_out=left_out + len(runs) + sum(map(len, history)) - used,
        steps=tuple(StepProfile(name, step, _thinned(found)) for (name, step), found in ratios.items() if found),
        repeats=_thinned(repeats),
        points=points,
        surface=fit_surface(space, points) if _surface_fits_all_services(space, sources, points) else None,
    )


def _surface_fits_all_services(space: Space, sources: list[pairing.Groups], points: tuple[Point, ...]) -> bool:
    """One service among several, with only releases of its own, would lend the others nothing but its size."""
    services = [groups for groups in sources[1:] if groups]
    if len(services) < 2 or len(sources[0]) >= max(map(len, services)):
        return True
    listed = {tuple(p.index.get(s) for p, s in zip(space.discrete, point.settings, strict=True)) for point in points}
    return len(listed) >= MIN_SETTINGS


def _cells(space: Space, windows: Sequence[Run]) -> pairing.Groups:
    """Windows by cell, each moved to its cell's centre along the slope around that cell."""
    cells: dict[Cell, list[tuple[Amounts, float]]] = defaultdict(list)
    for (settings, amounts), throughput in windows:
        coordinates = space.coordinates(amounts)
        cells[space.cell(settings, coordinates)].append((coordinates, math.log(throughput)))
    groups: pairing.Groups = {}
    for (settings, bins), members in cells.items():
        centre = space.centre((settings, bins))
        around = list(members)
        for axis in range(len(bins)):
            for side in (-1, 1):
                around += cells.get(moved((settings, bins), axis, side), [])
        offsets, levels = np.array([x for x, _ in around]) - centre, np.array([y for _, y in around])
        centred = offsets - offsets.mean(axis=0)
        slopes = np.linalg.solve(centred.T @ centred + 1e-4 * np.eye(len(bins)), centred.T @ levels)
        groups[settings, centre] = (levels - offsets @ slopes)[: len(members)].tolist()
    return groups


def _thinned(ratios: list[float]) -> tuple[float, ...]:
    ordered = np.sort(ratios)
    ranks = np.linspace(0, len(ordered) - 1, min(len(ordered), MAX_RATIOS)).round().astype(int)
    return tuple(round(float(ratio), 6) + 0.0 for ratio in ordered[ranks])
