"""How the parts of a detector are stored, each under its own name."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, TypeVar

import msgspec

T = TypeVar("T")
Changes = dict[str, bytes | None]  # by the part's name; null removes it

encode = msgspec.msgpack.Encoder().encode


class Saved(NamedTuple):
    """What was stored under one name."""

    state: msgspec.Raw | None = None
    parts: Mapping[str, bytes] = {}

    def part(self, key: str, kind: type[T]) -> T:
        """An empty one, if it was never stored."""
        return msgspec.msgpack.decode(self.parts[key], type=kind) if key in self.parts else kind()


class Stateful:
    """`state` is stored with every window, so keep it small. What is large, or seldom changes, goes in `parts`.

    States are stored as arrays. A new field goes last and has a default; any other change needs a migration.
    """

    name: ClassVar[str]
    State: ClassVar[Any] = dict

    def __init__(self, saved: Saved) -> None:
        self.state = self.State() if saved.state is None else msgspec.msgpack.decode(saved.state, type=self.State)
        self.changed: dict[str, object] = {}  # put a part here when it changes, or null when it goes

    def parts(self) -> dict[str, object]:
        """All of them. Bytes are stored as they are, and anything else as MessagePack."""
        return {}

    def changes(self) -> dict[str, object]:
        """The parts that have changed since the last call."""
        if changed := self.changed:
            self.changed = {}
        return changed
