"""Verdicts as JSON Lines, or as CSV for a spreadsheet."""

from __future__ import annotations

import csv
import io
from collections.abc import Callable

import msgspec

from perfward.model.verdict import Verdict
from perfward.tables.delimited import spreadsheet_text

_COLUMNS = (
    *("service", "start", "status", "p_value", "throughput", "expected", "lower"),
    *("firing", "incident_id", "reason_code", "reason", "bundle_id"),
)

_encoder = msgspec.json.Encoder()
to_json = _encoder.encode


def line_format(suffix: str) -> tuple[bytes, Callable[[list[Verdict]], bytes]]:
    """The header, and the function that writes verdicts, for a file with this suffix."""
    if suffix.lower() == ".csv":
        return _csv_line([*_COLUMNS, "changed", "signal", "routes", "severity"]), lambda verdicts: b"".join(
            map(_to_csv, verdicts)
        )
    return b"", _encoder.encode_lines


def _to_csv(verdict: Verdict) -> bytes:
    changed = " ".join(verdict.reference.changed) if verdict.reference else ""
    cause = (verdict.cause.signal, "; ".join(verdict.cause.routes)) if verdict.cause else ("", "")
    return _csv_line([*(getattr(verdict, column) for column in _COLUMNS), changed, *cause, verdict.severity or ""])


def _csv_line(cells: list[object]) -> bytes:
    line = io.StringIO()
    csv.writer(line, lineterminator="\n").writerow(map(spreadsheet_text, cells))
    return line.getvalue().encode()
