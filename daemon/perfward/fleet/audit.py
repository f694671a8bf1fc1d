"""The corrections that were applied to each service. A trail is never trimmed, and outlives its service."""

from __future__ import annotations

from collections.abc import MutableMapping

import msgspec

from perfward.wire.outcomes import AuditEntry

PREFIX = "audit/"  # and then the entry's number, as the name of its part

Published = dict[str, dict[int, AuditEntry]]  # by service and number. Any thread may copy one trail.

read_entry = msgspec.json.Decoder(AuditEntry).decode


class AuditTrails:
    """Nothing but `restore` and `truncate` takes longer for a longer trail."""

    def __init__(self) -> None:
        self.entries: dict[str, list[AuditEntry]] = {}
        self.published: Published = {}
        self._ids: dict[str, set[str]] = {}

    def has(self, service: str, correction_id: str) -> bool:
        return bool(correction_id) and correction_id in self._ids.get(service, ())

    def add(self, entry: AuditEntry) -> dict[str, bytes]:
        """Gives the part to store."""
        trail = self.entries.setdefault(entry.service, [])
        trail.append(entry)
        self._ids.setdefault(entry.service, set()).add(entry.id)
        return {f"{PREFIX}{len(trail) - 1}": msgspec.json.encode(entry)}

    def truncate(self, service: str, length: int) -> None:
        """Take back entries that have not been published."""
        if len(trail := self.entries.get(service, [])) > length:
            del trail[length:]
            self._ids[service] = {entry.id for entry in trail}

    def restore(self, service: str, parts: MutableMapping[str, bytes]) -> None:
        """Its parts, as they are stored, are taken out of `parts`."""
        numbers = sorted(int(part.removeprefix(PREFIX)) for part in parts if part.startswith(PREFIX))
        if numbers or service in self.entries:
            trail = self.entries[service] = [read_entry(parts.pop(f"{PREFIX}{number}")[1:]) for number in numbers]
            self._ids[service], self.published[service] = {entry.id for entry in trail}, dict(enumerate(trail))

    def publish(self, service: str) -> None:
        if trail := self.entries.get(service):
            shown = self.published.setdefault(service, {})
            shown.update(enumerate(trail[len(shown) :], len(shown)))
