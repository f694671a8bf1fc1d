"""A space that suits the windows of a history."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from perfward.ingest.batch import Record
from perfward.ingest.prometheus.queries.source import QuerySource
from perfward.model.space import Setting

MAX_CHOICES, MAX_LEVELS = 8, 32
UNKNOWN = "unknown"


def throughput_space(source: QuerySource, records: Sequence[Record]) -> dict[str, object]:
    """In the form of a space's file."""
    parameters: dict[str, dict[str, object]] = {}
    for name, setting in source.config.items():
        seen = {record.config[name] for record in records}
        if seen != {setting.default}:
            parameters[name] = {"role": "config", **_settings(seen, setting.default)}
    for name in source.workload:
        amounts = [record.workload[name] for record in records]
        kind = (
            {"factor": 2, "demand": True} if name == source.demand else _scale(amounts, source.preset.steps.get(name))
        )
        parameters[name] = {"role": "workload", **kind}
    space: dict[str, object] = {"name": source.name, "unit": source.preset.unit}
    if source.demand == "concurrency":
        space["saturation"] = "loss"  # more requests under way and no more completed is just how a slowdown looks
    return space | {"parameters": parameters}


def request_space(seen: dict[str, set[Setting]]) -> dict[str, object]:
    """For request windows, the settings that profiles are learned for."""
    parameters = {name: {"role": "config", **_settings(values, None)} for name, values in sorted(seen.items())}
    return {"name": "requests", "parameters": parameters}


def _settings(seen: set[Setting], default: str | None) -> dict[str, object]:
    """Many values, such as releases, are not listed: the next one will be new anyway."""
    numbers = sorted(value for value in seen if not isinstance(value, str))
    if len(numbers) == len(seen) <= MAX_LEVELS:
        return {"levels": numbers}
    texts = {str(value).lower(): str(value) for value in sorted(seen, key=str)} if len(seen) <= MAX_CHOICES else {}
    spare = default or UNKNOWN  # it also keeps releases such as 1.10 from being read as numbers
    return {"choices": list((texts | {spare.lower(): spare}).values())}


def _scale(amounts: list[float], step: float | None) -> dict[str, object]:
    if step is None and min(amounts) > 0:
        return {"factor": 2}
    low, high = np.quantile(amounts, [0.05, 0.95])
    return {"step": step or float(f"{(high - low) / 2:.1g}") or 1}
