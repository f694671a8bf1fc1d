"""An operator's correction as a message."""

from __future__ import annotations

from typing import Any, get_args

import msgspec

from perfward.errors import InputError, quoted
from perfward.model.times import read_duration, read_time, timestamp
from perfward.model.window import Action, Correction

MAX_NOTE = 1000


def read_correction(record: dict[str, Any]) -> Correction:
    kind: Any = str(record["kind"]).strip().lower().replace("-", "_")
    if kind not in get_args(Action):
        raise InputError(f"kind {quoted(kind)} is none of window, early, {', '.join(get_args(Action))}", "unknown_kind")
    since, until = (None if record.get(name) is None else read_time(record[name], name) for name in ("since", "until"))
    if kind == "drop" and (since is None or until is None):
        raise InputError("a drop needs `since` and `until`", "missing_field")
    if kind == "maintenance" and (until is None) != (record.get("end") is True):
        raise InputError('a maintenance needs either `until` or `"end": true`', "missing_field")
    if since is not None and until is not None and until < since:
        raise InputError("`until` is before `since`; swap them", "invalid_time")
    texts = ["" if record.get(name) is None else str(record[name]) for name in ("id", "by", "note")]
    if any(len(text) > MAX_NOTE or not text.isprintable() for text in texts):
        raise InputError(f"id, by and note hold at most {MAX_NOTE} printable characters each", "too_large")
    every = (
        None if kind != "maintenance" or record.get("every") is None else read_duration(str(record["every"]), "every")
    )
    if every is not None and (since is None or until is None or until - since >= every):
        raise InputError("a maintenance that recurs needs `since`, and must end before its next start", "invalid_time")
    incident = None if record.get("incident") is None else str(record["incident"])
    by, note, existing = texts[1], texts[2], record.get("existing") is True
    return Correction(record["service"], kind, since, until, texts[0], by, note, every, incident, existing)


def write_correction(correction: Correction) -> bytes:
    record = {
        name: value
        for name, value in msgspec.structs.asdict(correction).items()
        if value is not False and value not in (None, "")
    }
    record |= {name: timestamp(record[name]) for name in ("since", "until") if name in record}
    if correction.every is not None:
        record["every"] = f"{correction.every / 1000:.0f}s"
    if correction.kind == "maintenance" and correction.until is None:
        record["end"] = True
    return msgspec.json.encode(record)


def may_come_first(correction: Correction) -> bool:
    """Whether it may be the first that is heard of its service. A pattern names none, and would silence nothing."""
    return correction.kind == "maintenance" and not correction.existing and "*" not in correction.service
