"""Write YAML, and edit a user's YAML without changing what the rest of it says."""

from __future__ import annotations

import io
from difflib import SequenceMatcher
from typing import Any

import yaml
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.resolver import VersionedResolver
from ruamel.yaml.util import load_yaml_guess_indent

from perfward.errors import InputError


class _OnlyText(VersionedResolver):
    """Every value stays text, as the configuration reads it, so `~`, `TRUE` and `1.10` are written back unchanged."""

    versioned_resolver: Any = {}  # noqa: RUF012


def as_yaml(content: object) -> str:
    return yaml.safe_dump(content, sort_keys=False, allow_unicode=True, width=2**16)


def with_keys(text: str, section: str, changes: dict[str, object], items: dict[str, list[object]]) -> str:
    """With these keys of a section set, or removed where the value is None, and `items` put first in their lists."""
    editor, edited = YAML(), io.StringIO()
    editor.Resolver, editor.preserve_quotes, editor.width = _OnlyText, True, 2**16
    try:
        document, indent, dash = load_yaml_guess_indent(text.replace("\r\n", "\n"), yaml=editor)
    except YAMLError:  # its message quotes the line, which may hold a secret
        raise InputError(f"the configuration's YAML cannot be edited; change `{section}` in it by hand") from None
    editor.indent(mapping=dash or indent, sequence=indent if dash is not None else None, offset=dash)
    keys = document.setdefault(section, editor.map())
    for key, value in editor.load(as_yaml(changes)).items():
        if changes[key] is None:
            keys.pop(key, None)
        elif key in keys:
            keys[key] = value
        else:  # first, because the comment above the next section is attached to the last key
            keys.insert(0, key, value)
    for name, first in editor.load(as_yaml(items)).items():
        for item in reversed(first):
            document.setdefault(name, editor.seq()).insert(0, item)
    editor.dump(document, edited)
    lines = _with_lost_comments(text.splitlines(), edited.getvalue().splitlines())
    return ("\r\n" if "\r\n" in text else "\n").join([*lines, ""])


def _with_lost_comments(old: list[str], new: list[str]) -> list[str]:
    """ruamel.yaml drops the comments and blank lines that follow a replaced value, or that surround the document."""
    before, after, lines = [line.strip() for line in old], [line.strip() for line in new], []
    for _, i, j, k, m in SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
        lines += new[k:m] + [old[n] for n in range(i, j) if before[n][:1] in ("", "#") and before[n] not in after[k:m]]
    return lines
