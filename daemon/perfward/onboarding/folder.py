"""The folder that `init` writes. What the user has changed in it is never lost."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from perfward.config.collect import Collect
from perfward.config.file import read_config
from perfward.config.schema import Binding
from perfward.onboarding.yaml_text import as_yaml, with_keys
from perfward.tables.files import atomic_write, read_text

CONFIG, SPACE, BUNDLE, WINDOWS, REPORT, RULES = (
    *("perfward.yaml", "space.yaml", "profiles.bundle"),
    *("windows.jsonl", "report.html", "rules.yml"),
)
_MAX_BYTES = 2**22  # of an edited file


def write_unless_edited(path: Path, manual: str, body: str, force: bool, notes: list[str]) -> None:
    """The file's first line ends in a hash of the rest, as it was written."""
    heading, _, rest = (read_text(path, _MAX_BYTES) if path.exists() else "").replace("\r\n", "\n").partition("\n")
    if path.exists() and not heading.endswith(_hash(rest)):
        if not force:
            notes.append(f"Kept {path}, which has been edited. --force replaces it.")
            return
        notes.append(f"Replaced {path}. The edited one is now {_back_up(path).name}.")
    _write(path, f"# Written by `perfward init`, which keeps it once you edit it. See {manual}. {_hash(body)}\n{body}")


def write_config(path: Path, settings: Collect, notes: list[str], bindings: Sequence[Binding] = ()) -> None:
    """In a file that exists, only those keys of `collect` change that now differ, and further bundles are added."""
    wanted = _without_defaults(settings)
    profiles = [_without_defaults(binding) for binding in (*bindings[1:], *bindings[:1])]  # the first matches all
    if not path.exists():
        text = as_yaml({"profiles": profiles, "embedded": {"state": "state"}, "collect": wanted})
        _write(path, f"# Written by `perfward init`. See docs/configuration.md and docs/prometheus.md.\n{text}")
        return
    config, text = read_config(path, {}, {}), read_text(path, _MAX_BYTES)
    present, listed = (
        _without_defaults(config.collect) or {},
        {Path(binding.bundle).name for binding in config.profiles},
    )
    changes = {key: wanted.get(key) for key in wanted | present if wanted.get(key) != present.get(key)}
    if (added := [binding for binding in profiles[:-1] if binding["bundle"] not in listed]) or changes:
        text = with_keys(text, "collect", changes, {"profiles": added} if added else {})
        keys = ", ".join([*(f"collect.{key}" for key in changes), *["profiles"] * bool(added)])
        notes.append(f"Changed {keys} in {path}, and kept the rest. The old file is now {_back_up(path).name}.")
        _write(path, text)


def _back_up(path: Path) -> Path:
    names = (path.with_name(f"{path.name}.{number}.old") for number in range(1, 2**31))
    with atomic_write(copy := next(name for name in names if not name.exists())) as file:
        file.write(path.read_bytes())
    return copy


def _write(path: Path, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode())


def _hash(body: str) -> str:
    return hashlib.sha256(body.encode()).hexdigest()[:12]


def _without_defaults(value: object, name: str = "") -> Any:
    """As plain data. Paths become absolute, since the new file may be in another folder."""
    if isinstance(value, msgspec.Struct):
        fields = [(field, getattr(value, field.name)) for field in msgspec.structs.fields(value)]
        return {f.name: _without_defaults(v, f.name) for f, v in fields if v != f.default and v != {}}
    if isinstance(value, tuple):
        return [_without_defaults(item, name) for item in value]
    if isinstance(value, dict):
        return {key: _without_defaults(item) for key, item in value.items()}
    return str(Path(str(value)).absolute()) if name.endswith(("_file", "_files")) else value
