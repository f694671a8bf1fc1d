"""The failures that a user can act on. The command line turns them into exit codes."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class InputError(Exception):
    """A file, message or option cannot be used. The text names the cause and the remedy."""

    def __init__(self, message: str, code: str = "invalid") -> None:
        super().__init__(visible(message))
        self.code = code

    def at(self, source: object, line: int | None = None) -> InputError:
        """The same error, prefixed with where it was found."""
        where = f"{source}, line {line}" if line else str(source)
        return InputError(f"{where}: {self}", self.code)


class OperationError(Exception):
    """The input was fine, but a server, the disk or stored state stands in the way."""

    def __str__(self) -> str:
        return visible(super().__str__())


@contextmanager
def located(source: object, line: int | None = None) -> Iterator[None]:
    """Prefixes any `InputError` of the block with where it was found."""
    try:
        yield
    except InputError as error:
        raise error.at(source, line) from None


def visible(text: str) -> str:
    """Characters that would drive a terminal, written out as `\\x1b` is. Tabs and line feeds stay."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def quoted(value: object, limit: int = 60) -> str:
    """A user's value, made short and printable for a message."""
    text = repr(value)
    return text if len(text) <= limit else text[: limit - 3] + "..."
