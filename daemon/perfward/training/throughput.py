"""Profiles from a production history, whose incidents must not widen them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from perfward.model.space import Run, Space
from perfward.model.verdict import Verdict
from perfward.model.window import Window
from perfward.profiles.build import build_bundle
from perfward.profiles.bundle import Bundle
from perfward.profiles.outliers import far_below
from perfward.service.detector import Detector
from perfward.service.settings import ServiceSettings
from perfward.signals.throughput.model import Model


def train(space: Space, runs: Sequence[Run], windows: Sequence[Window], progress: Callable[[str], None]) -> Bundle:
    """Build once, let that draft find the history's incidents, and build again without them."""
    services: dict[str, dict[int, Window]] = {}
    for window in sorted(windows, key=lambda w: (w.service, w.start)):
        if not window.transitional:
            services.setdefault(window.service, {}).setdefault(window.start, window)
    history = [list(by_start.values()) for by_start in services.values()]
    if space.saturation == "loss":
        history = [_near_their_curve(space, service) for service in history]
    if history:
        progress("Drafting profiles")
        draft = Model(build_bundle(space, runs, [_runs(service) for service in history]))
        progress("Finding past incidents")
        history = [_healthy(draft, service) for service in history]
    progress("Building profiles")
    return build_bundle(space, runs, [_runs(service) for service in history], len(windows) - sum(map(len, history)))


def _runs(windows: list[Window]) -> list[Run]:
    return [Run(window.condition, window.throughput) for window in windows if window.condition is not None]


def _near_their_curve(space: Space, windows: list[Window]) -> list[Window]:
    """Slowdowns that reach a new high in demand would blunt even the draft, which could then not find them."""
    return [window for window, low in zip(windows, far_below(space, _runs(windows)), strict=True) if not low]


def _healthy(model: Model, windows: list[Window]) -> list[Window]:
    detector = Detector(ServiceSettings(model))
    firing = [isinstance(verdict, Verdict) and verdict.firing for verdict in map(detector.judge, windows)]
    return [window for i, window in enumerate(windows) if not any(firing[i : i + 2])]  # an alert fires a window late
