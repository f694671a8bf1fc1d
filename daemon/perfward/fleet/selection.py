"""Services by what a person types: words to search for, a pattern, or labels."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable
from fnmatch import fnmatchcase

from perfward.errors import InputError, quoted
from perfward.model.labels import Labels


def folded(text: str) -> str:
    """
    >>> folded(" Café\u00a0Straße ")
    'cafe strasse'
    """
    letters = unicodedata.normalize("NFKD", text.casefold())
    return " ".join("".join(c for c in letters if unicodedata.category(c) not in ("Mn", "Cf")).split())


def read_selectors(texts: Iterable[str]) -> list[tuple[str, str]]:
    selectors = []
    for text in texts:
        name, equals, value = text.partition("=")
        if not (equals and name.strip()):
            raise InputError(f"write the label {quoted(text)} as NAME=VALUE, such as team=payments")
        selectors.append((name.strip(), value.strip().strip('"')))
    return selectors


def has_labels(labels: Labels, selectors: Iterable[tuple[str, str]]) -> bool:
    return all(labels.get(name, "") == value for name, value in selectors)


def select(services: dict[str, Labels], pattern: str, selectors: list[tuple[str, str]]) -> list[str]:
    """A service's own name selects it alone, whatever characters are in it."""
    names = [pattern] if pattern in services else [name for name in services if fnmatchcase(name, pattern)]
    return sorted(name for name in names if has_labels(services[name], selectors))
