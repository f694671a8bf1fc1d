"""The folder that `init` writes. What the user has changed in it is never lost."""

from __future__ import annotations

import hashlib
import json
import re
from pathlib import Path
from typing import Any

import msgspec
import yaml

from perfward.config.collect import Collect
from perfward.config.file import read_config
from perfward.tables.files import atomic_write, read_text

CONFIG, SPACE, BUNDLE, WINDOWS, REPORT, RULES = FILES = (
    *("perfward.yaml", "space.yaml", "profiles.bundle"),
    *("windows.jsonl", "report.html", "rules.yml"),
)
_MOST = 2**22  # bytes of an edited file


def as_yaml(content: object) -> str:
    return yaml.safe_dump(content, sort_keys=False, allow_unicode=True, width=2**16)


def is_edited(path: Path) -> bool:
    """Its first line holds a hash of the rest, as it was written."""
    if not path.exists():
        return False
    heading, _, body = read_text(path, _MOST).replace("\r\n", "\n").partition("\n")
    return not heading.endswith(_hash(body))


def write_unless_edited(path: Path, manual: str, body: str, force: bool, notes: list[str]) -> None:
    if is_edited(path):
        if not force:
            notes.append(f"Kept {path}, which has been edited. --force replaces it.")
            return
        notes.append(f"Replaced {path}. The edited one is now {_set_aside(path).name}.")
    _write(path, f"# Written by `perfward init`, which keeps it once you edit it. See {manual}. {_hash(body)}\n{body}")


def write_config(path: Path, settings: Collect, notes: list[str]) -> None:
    """In a file that exists, only those keys of `collect` change that now differ. Its comments stay."""
    wanted = _changed(settings)
    if not path.exists():
        config = {"profiles": [{"bundle": BUNDLE}], "embedded": {"state": "state"}, "collect": wanted}
        _write(
            path, f"# Written by `perfward init`. See docs/configuration.md and docs/prometheus.md.\n{as_yaml(config)}"
        )
        return
    present = read_config(path, {}, {}).collect
    held = _changed(present) if present else {}
    if differing := [key for key in wanted | held if wanted.get(key) != held.get(key)]:
        defaults: dict[str, Any] = {field.name: field.default for field in msgspec.structs.fields(Collect)} | {
            "headers": {}
        }
        text = read_text(path, _MOST)
        for key in differing:
            text = _with_key(text, key, wanted.get(key, defaults[key]))
        keys = ", ".join(f"collect.{key}" for key in differing)
        notes.append(f"Changed {keys} in {path}, and kept the rest. It was as in {_set_aside(path).name}.")
        _write(path, text)


def _with_key(text: str, key: str, value: object) -> str:
    """The configuration with one key of `collect` set, or taken out if it is null, and all other text as it was."""
    entry = f"{key}: {json.dumps(value, ensure_ascii=False)}"  # JSON is YAML, in a block as between braces
    mapping: Any = yaml.compose(text, yaml.BaseLoader)
    if section := next((node for name, node in mapping.value if name.value == "collect"), None):
        mapping = section
    else:
        entry = f"collect: {{{entry}}}"
    for name, node in mapping.value if section else ():
        if name.value == key:
            while isinstance(node, yaml.CollectionNode) and not node.flow_style:  # a block ends with its last value
                node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
            rest = text[node.end_mark.index :]
            if value is None:
                entry, rest = "", re.sub(r"^\s*,", "", rest)
            return str(text[: name.start_mark.index]) + entry + "\n" * bool(node.end_mark.column == 0) + rest
    first = mapping.value[0][0].start_mark
    return (
        text[: first.index] + entry + (", " if mapping.flow_style else "\n" + " " * first.column) + text[first.index :]
    )


def _set_aside(path: Path) -> Path:
    names = (path.with_name(f"{path.name}.{number}.old") for number in range(1, 2**31))
    with atomic_write(copy := next(name for name in names if not name.exists())) as file:
        file.write(path.read_bytes())
    return copy


def _write(path: Path, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode())


def _hash(body: str) -> str:
    return hashlib.sha256(body.encode()).hexdigest()[:12]


def _changed(value: object, name: str = "") -> Any:
    """As plain data, without defaults. Paths become absolute, since the new file may be in another folder."""
    if isinstance(value, msgspec.Struct):
        fields = [(field, getattr(value, field.name)) for field in msgspec.structs.fields(value)]
        return {f.name: _changed(v, f.name) for f, v in fields if v != f.default and v != {}}
    if isinstance(value, tuple):
        return [_changed(item, name) for item in value]
    if isinstance(value, dict):
        return {key: _changed(item) for key, item in value.items()}
    return str(Path(str(value)).absolute()) if name.endswith(("_file", "_files")) else value
