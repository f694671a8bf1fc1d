"""All that one service is judged by."""

from __future__ import annotations

import msgspec

from perfward.detection.policy import Policy
from perfward.detection.sensitivity import Sensitivity
from perfward.model.labels import Labels
from perfward.profiles.latency_steps import RequestBundle
from perfward.signals.throughput.model import Model


class ServiceSettings(msgspec.Struct, frozen=True, gc=False):
    model: Model | None = None  # without it, throughput cannot be judged
    policy: Policy = Policy()
    bundle: RequestBundle = RequestBundle()
    sensitivity: Sensitivity = Sensitivity()
    labels: Labels = {}  # from the configuration. No verdict depends on them.

    def profiles(self) -> dict[str, object]:
        """By the signal that they are for."""
        return {"latency": self.bundle} | ({"throughput": self.model} if self.model else {})
