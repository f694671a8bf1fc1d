"""What can become of a message, besides a verdict."""

from __future__ import annotations

from typing import Literal

import msgspec

from perfward.model.verdict import Verdict


class Refusal(msgspec.Struct):
    """No verdict. `status` is how it is counted."""

    status: Literal["rejected", "duplicate", "late"]
    reason_code: str
    reason: str
    service: str | None = None


class Misplaced(msgspec.Struct):
    """The service belongs to another part of the fleet."""

    service: str


class AuditEntry(msgspec.Struct, kw_only=True):
    """A correction that was applied. This structure is stored, and is the public JSON format."""

    time: str
    service: str
    kind: str
    since: str | None = None
    until: str | None = None
    id: str = ""
    by: str = ""
    note: str = ""
    after: str | None = None  # the start of the last window before it
    result: str


class Glanced(msgspec.Struct):
    """An early record has been taken in. Its window's verdict is yet to come."""

    service: str
    paged: Verdict | None  # how the service stands, if the record has made its incident critical


Outcome = Verdict | Refusal | Misplaced | AuditEntry | Glanced

SET_ASIDE = "internal_error"  # the code of a message that made perfward itself fail


def set_aside(error: Exception, service: str | None) -> Refusal:
    cause = f"{type(error).__name__}: {error}"[:300].encode(errors="replace").decode()
    reason = f"perfward failed on this message ({cause}), and went on as if it had not come; please report this"
    return Refusal("rejected", SET_ASIDE, reason, service)


MAX_KEPT = 2**16  # of a refused message; as escaped JSON that is still far below Kafka's limit on a record


def refusal_record(refusal: Refusal, message: bytes, **origin: object) -> bytes:
    """The public JSON form of a refusal, with the message that it is about."""
    text = message[:MAX_KEPT].decode(errors="backslashreplace")
    record = {**msgspec.structs.asdict(refusal), **origin, "message": text, "truncated": len(message) > MAX_KEPT}
    return msgspec.json.encode(record)
