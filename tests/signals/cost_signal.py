"""CPU seconds a request, from a window's `cost`."""

import msgspec

from perfward.detection.levels import LevelSignal
from perfward.wire.fields import Amount


class Cost(msgspec.Struct):
    cpu_seconds: Amount
    requests: Amount


class CpuCost(LevelSignal):
    name, field, Part = "cpu_cost", "cost", Cost
    noun, unit, smallest_effect = "CPU a request", "seconds", 0.3

    def measure(self, window):
        cost = window.parts["cost"]
        return cost.cpu_seconds / (cost.requests or 1), cost.requests / window.seconds


SIGNALS = (CpuCost,)
