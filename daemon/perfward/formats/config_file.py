"""The configuration, from a YAML file, then `PERFWARD_*` variables, then flags. Later ones win."""

from __future__ import annotations

import difflib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import yaml
from msgspec import inspect

from perfward.errors import InputError, quoted
from perfward.formats.config import Config
from perfward.formats.files import read_text
from perfward.formats.yaml_file import Document, Node
from perfward.profiles.space import SWITCH

Key = tuple[str, ...]

PREFIX = "PERFWARD_"
_SCHEMA = inspect.type_info(Config)


def read_config(path: Path | None, environment: Mapping[str, str], flags: Mapping[str, object]) -> Config:
    """`flags` are keyed like `kafka.brokers`; those that are null were not given."""
    data: dict[str, Any] = {}
    origins: dict[Key, str] = {(): str(path or "the options")}
    if path is not None:
        document = Document(path)
        data = _from_node(document, document.root, _SCHEMA, (), origins)
    for name, text in sorted(environment.items()):
        # Only names with a double underscore are ours: Kubernetes sets PERFWARD_PORT and the like.
        if name.startswith(PREFIX) and "__" in name:
            key = tuple(name.removeprefix(PREFIX).lower().split("__"))
            try:
                _put(data, key, _from_text(text, _kind_of(key), key, Path()))
            except InputError as error:
                raise error.at(name) from None
            origins[key] = name
    for name, value in flags.items():
        if value is not None:
            _put(data, tuple(name.split(".")), value)
            origins[tuple(name.split("."))] = "the command line"
    for binding in data.get("profiles", ()):
        binding["detector"] = data.get("detector", {}) | binding.get("detector", {})
    try:
        msgspec.convert({"detector": data.get("detector", {})}, Config, strict=False)
        return msgspec.convert(data, Config, strict=False)
    except msgspec.ValidationError as error:
        problem, _, where = str(error).partition(" - at `$")
        key = tuple(re.findall(r"\w+", where))
        below = [origin for known, origin in origins.items() if known[: len(key)] == key]
        origin = origins.get(key) or (below[0] if below else origins[()])
        raise InputError(f"{'.'.join(key) or 'the configuration'}: {problem}; correct it").at(origin) from None


def read_secret(path: str) -> str:
    secret = read_text(Path(path), 2**20).strip("\r\n")
    if not secret:
        raise InputError("is empty; put the secret in it").at(path)
    return secret


def _plain(kind: inspect.Type) -> inspect.Type:
    """Without its `| None`."""
    return kind.types[0] if isinstance(kind, inspect.UnionType) else kind


def _field(kind: inspect.Type, name: str, parent: Key) -> inspect.Type:
    fields = {field.name: field.type for field in kind.fields} if isinstance(kind, inspect.StructType) else {}
    if name in fields:
        return _plain(fields[name])
    if f"{name}_file" in fields:
        remedy = f"put it in a file of its own and name that in {name}_file"
    elif close := difflib.get_close_matches(name, fields, 1):
        remedy = f"did you mean {close[0]}?"
    else:
        remedy = f"the keys are {', '.join(fields)}" if fields else "it takes a value"
    raise InputError(f"{'.'.join(parent) or 'the configuration'} has no key {quoted(name)}; {remedy}")


def _kind_of(key: Key) -> inspect.Type:
    kind = _SCHEMA
    for depth, name in enumerate(key):
        kind = _field(kind, name, key[:depth])
    return kind


def _put(data: dict[str, Any], key: Key, value: object) -> None:
    for name in key[:-1]:
        data = data.setdefault(name, {})
    data[key[-1]] = value


def _from_text(text: str, kind: inspect.Type, key: Key, folder: Path) -> object:
    if isinstance(kind, inspect.VarTupleType):
        return [_from_text(item.strip(), _plain(kind.item_type), key, folder) for item in text.split(",")]
    if isinstance(kind, inspect.StructType):
        if text:
            raise InputError(f"{'.'.join(key)} takes keys such as {kind.fields[0].name}, not a value")
        return {}
    if isinstance(kind, inspect.BoolType):
        return SWITCH.get(text.lower(), text)
    if key[-1].endswith("_file") or (key[-1] in ("bundle", "state") and key[-2] != "topics"):
        return str(folder / Path(text).expanduser())
    return text


def _from_node(document: Document, node: Node, kind: inspect.Type, key: Key, origins: dict[Key, str]) -> Any:
    origins.setdefault(key, f"{document.path}, line {node.start_mark.line + 1}")
    if isinstance(node, yaml.SequenceNode) and isinstance(kind, inspect.VarTupleType):
        item = _plain(kind.item_type)
        return [_from_node(document, child, item, (*key, str(i)), origins) for i, child in enumerate(node.value)]
    if isinstance(kind, inspect.StructType) and not (key and isinstance(node, yaml.ScalarNode)):
        data = {}
        for name, name_node, child in document.mapping(node, ".".join(key) or "the configuration"):
            try:
                field = _field(kind, name, key)
            except InputError as error:
                raise document.error(name_node, str(error)) from None
            data[name] = _from_node(document, child, field, (*key, name), origins)
        return data
    if isinstance(kind, inspect.VarTupleType) and not isinstance(node, yaml.ScalarNode):
        raise document.error(node, f"{'.'.join(key)} must be a list; start each entry with a dash")
    text = document.text(node, ".".join(key))
    try:
        return _from_text(text, kind, key, document.path.parent)
    except InputError as error:
        raise document.error(node, str(error)) from None
