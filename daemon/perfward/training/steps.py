"""Change profiles from past request windows."""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Collection, Iterable
from statistics import median

from msgspec.structs import replace

from perfward.detection.constants import MEMORY
from perfward.detection.steps import Config, moves
from perfward.model.verdict import Verdict
from perfward.model.window import Window
from perfward.profiles.latency_steps import Move, RequestBundle, build_steps
from perfward.service.detector import Detector
from perfward.service.settings import ServiceSettings

FEWEST = 6  # windows on each side of a change


def train_steps(windows: Iterable[Window], settings: Collection[str] = ()) -> RequestBundle:
    """Each service's windows come in order. With `settings`, only those get profiles."""
    services: dict[str, _Changes] = defaultdict(_Changes)
    for window in windows:
        services[window.service].add(window)
    seen = [step for own in services.values() for step in own.finish() if not settings or step[0].parameter in settings]
    return RequestBundle(len(services), sum(own.windows for own in services.values()), len(seen), build_steps(seen))


class _Changes:
    """One service's changes of one setting, each with latency in the hours after it over latency in those before.

    The detector is told of no configuration, so its expectations take out load and time of day, and nothing else.
    """

    def __init__(self) -> None:
        self._detector, self.windows = Detector(ServiceSettings()), 0
        self._old: Config = {}
        self._config: Config = {}
        self._before: list[float] = []  # the last log ratios under `_old`
        self._first: list[float] = []  # and the first and last under `_config`
        self._last: deque[float] = deque(maxlen=MEMORY)
        self._steps: list[tuple[Move, float]] = []

    def add(self, window: Window) -> None:
        if not isinstance(
            verdict := self._detector.judge(replace(window, config={}, condition=None, parts={})), Verdict
        ):
            return
        self.windows += 1
        if window.config != self._config:
            self.finish()
            self._old, self._config, self._before, self._first = self._config, window.config, list(self._last), []
            self._last.clear()
        latency = verdict.signals.get("latency") if verdict.signals else None
        if latency and latency.observed and latency.expected and not window.transitional:
            self._last.append(ratio := math.log(latency.observed / latency.expected))
            self._first += [ratio] * (len(self._first) < MEMORY)

    def finish(self) -> list[tuple[Move, float]]:
        if len(changed := moves(self._old, self._config)) == 1 and min(len(self._before), len(self._first)) >= FEWEST:
            self._steps.append((changed[0], median(self._first) - median(self._before)))
        return self._steps
