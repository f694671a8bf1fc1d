"""A service's state as named parts, so that a window rewrites only those it touched.

`head` holds every small state by name, and `latest` the summary that other workers keep. Both change with each
window. `NAME/KEY` is a larger part of one of those names.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping

import msgspec

from perfward.detection.state import Changes, Saved, Stateful, encode

HEAD, LATEST, ADVICE = "head", "latest", "advice"

_states = msgspec.msgpack.Decoder(dict[str, msgspec.Raw]).decode


def unpack(parts: Mapping[str, bytes]) -> dict[str, Saved]:
    states, by_name = _states(parts[HEAD]) if HEAD in parts else {}, defaultdict[str, dict[str, bytes]](dict)
    for part, value in parts.items():
        name, _, key = part.partition("/")
        if key:
            by_name[name][key] = value
    return {name: Saved(states[name].copy() if name in states else None, by_name[name]) for name in {*states, *by_name}}


def changes(holders: Iterable[Stateful], parked: Mapping[str, Saved]) -> Changes:
    """Since the last call. What is `parked` belongs to signals that are not in use, and stays as it is."""
    parts: Changes = {}
    states: dict[str, object] = {name: own.state for name, own in parked.items() if own.state} if parked else {}
    for holder in holders:
        if holder.state:
            states[holder.name] = holder.state
        for key, value in holder.changes().items():
            parts[f"{holder.name}/{key}"] = value if value is None or type(value) is bytes else encode(value)
    parts[HEAD] = encode(states)
    return parts


def everything(holders: Iterable[Stateful], parked: Mapping[str, Saved]) -> dict[str, bytes]:
    saved = {**parked, **{holder.name: saved_of(holder) for holder in holders}}
    parts = {f"{name}/{key}": value for name, own in saved.items() for key, value in own.parts.items()}
    return parts | {HEAD: encode({name: own.state for name, own in saved.items() if own.state})}


def saved_of(holder: Stateful) -> Saved:
    parts = {key: value if type(value) is bytes else encode(value) for key, value in holder.parts().items()}
    return Saved(msgspec.Raw(encode(holder.state)) if holder.state else None, parts)
