"""One line per event on standard error: JSON for programs, or text on a terminal.

`logging` has no JSON format and no filter for repeats, and a library for either would be as long to configure.
"""

from __future__ import annotations

import json
import logging
import sys
from datetime import UTC, datetime

from perfward.config.schema import Log

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}
# Kafka's clients report these as failures at every first start, and retry them at once.
_ROUTINE = ("GroupCoordinatorNotAvailableError", "Not coordinator: retrying", "load in progress: retrying")
REPEAT_SECONDS = 60


class _Repeats(logging.Filter):
    """While a broker is down, aiokafka says so twenty times a second. Each line is let through once a minute."""

    def __init__(self) -> None:
        super().__init__()
        self._since, self._said = 0.0, set[str]()

    def filter(self, record: logging.LogRecord) -> bool:
        if not record.name.startswith("aiokafka"):
            return True
        if not 0 <= record.created - self._since < REPEAT_SECONDS:
            self._since, self._said = record.created, set()
        new = (message := record.getMessage()) not in self._said
        self._said.add(message)
        return new


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        level, message = record.levelname.lower(), record.getMessage()
        ours = record.name.startswith("perfward")
        fields = {name: value for name, value in vars(record).items() if ours and name not in _STANDARD}
        trace = self.formatException(record.exc_info) if record.exc_info else ""
        if self._as_json:
            entry = {"time": time, "level": level, "logger": record.name, "message": message, **fields}
            return json.dumps(entry | {"exception": trace} if trace else entry, default=str)
        pairs = "".join(
            f" {name}={json.dumps(value, default=str, ensure_ascii=False)}" for name, value in fields.items()
        )
        return f"{time} {level:7} {message}{pairs}\n{trace}".rstrip()


def configure(settings: Log) -> None:
    """The level applies to perfward alone. Kafka's clients print credentials when they are asked for detail."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(
        _Formatter(settings.format == "json" or (settings.format == "auto" and not sys.stderr.isatty()))
    )
    handler.addFilter(lambda record: not any(sign in record.getMessage() for sign in _ROUTINE))
    handler.addFilter(_Repeats())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    logging.getLogger("perfward").setLevel(settings.level.upper())
    # For a malformed request, aiohttp quotes the offending line, which may be the one with the token.
    logging.getLogger("aiohttp.server").addFilter(_not_a_bad_request)


def _not_a_bad_request(record: logging.LogRecord) -> bool:
    return not (record.exc_info and record.exc_info[0] and record.exc_info[0].__module__ == "aiohttp.http_exceptions")
