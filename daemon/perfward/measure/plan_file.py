"""A measurement plan, from YAML."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

import yaml

from perfward.errors import InputError, quoted
from perfward.measure.plan import Attribute, BlockTarget, Command, CommandTarget, Plan, Values, WildFlyTarget
from perfward.model.space import MAX_SETTINGS, Settings, Space
from perfward.model.spelling import to_number
from perfward.model.times import read_duration
from perfward.profiles.design import amounts_between
from perfward.profiles.space_file import read_space
from perfward.tables.yaml_file import Document, Node

_DRIVERS = ("command", "wildfly", "block_device")
_KEYS = ("space", "ranges", "around", "pairs", "repeats", "seed", "warm_up", "duration", "timeout", *_DRIVERS)
_WILDFLY_KEYS = ("management_url", "username", "password_file", "ca_file", "url", "datasource", "attributes")
_WILDFLY_ATTRIBUTES = {
    "worker_threads": "/subsystem=io/worker=default:task-max-threads",
    "datasource_pool": "/subsystem=datasources/data-source={}:max-pool-size",
    "ejb_pool": "/subsystem=ejb3/strict-max-bean-instance-pool=slsb-strict-max-pool:max-pool-size",
    "statement_cache": "/subsystem=datasources/data-source={}:prepared-statements-cache-size",
    "http2": "/subsystem=undertow/server=default-server/http-listener=default:enable-http2",
}
_ATTRIBUTE = re.compile(r"((?:/[^/=*]+=[^/=*]+)+):([\w.-]+)")
_LONGEST = 7 * 86_400


def read_plan(path: Path) -> Plan:
    document = Document(path)
    top = _Section(document, document.root, "the plan", _KEYS)
    space = read_space(top.path("space"))
    values = _values(top, space)
    drivers = [name for name in _DRIVERS if name in top.nodes]
    if len(drivers) != 1:
        raise document.error(document.root, f"the plan needs exactly one of {', '.join(_DRIVERS)}, to name its target")
    target: CommandTarget | WildFlyTarget | BlockTarget
    if drivers == ["command"]:
        target = _commands(top.section("command", ("apply", "read", "load")))
    elif drivers == ["wildfly"]:
        target = _wildfly(top.section("wildfly", _WILDFLY_KEYS), space)
    else:
        target = BlockTarget(top.section("block_device", ("device",)).path("device"))
    return Plan(
        space=space,
        files=(path, top.path("space")),
        values=values,
        around=_around(top.section("around", space.names), space, values),
        pairs=top.whole("pairs", 20, 1, 2000),
        repeats=top.whole("repeats", 2, 1, 1000),
        seed=top.whole("seed", 1, 0, 2**32),
        warm_up=top.seconds("warm_up", 10, 0),
        duration=top.seconds("duration", 30, 0.1),
        timeout=top.seconds("timeout", 300, 0.1),
        target=target,
    )


class _Section:
    def __init__(self, document: Document, node: Node, what: str, keys: Sequence[str]) -> None:
        self.document, self.node, self.what = document, node, what
        self.nodes = document.fields(node, what, keys)

    def error(self, key: str, message: str) -> InputError:
        return self.document.error(self.nodes.get(key, self.node), message)

    def section(self, key: str, keys: Sequence[str]) -> _Section:
        empty = yaml.MappingNode("", [], self.node.start_mark)
        return _Section(self.document, self.nodes.get(key, empty), f"`{key}`", keys)

    def text(self, key: str) -> str:
        text = self.document.text(self.nodes[key], f"`{key}`") if key in self.nodes else ""
        if not text or "\0" in text:
            raise self.error(key, f"{self.what} needs a value for `{key}`; add one")
        return text

    def texts(self, key: str) -> list[str]:
        node = self.nodes[key]
        items = node.value if isinstance(node, yaml.SequenceNode) else [node]
        return [self.document.text(item, f"each part of `{key}`") for item in items]

    def path(self, key: str) -> Path:
        return self.document.path.parent / Path(self.text(key)).expanduser()

    def whole(self, key: str, default: int, low: int, high: int) -> int:
        text = self.text(key) if key in self.nodes else str(default)
        if not (text.isdecimal() and len(text) < 20 and low <= int(text) <= high):
            raise self.error(key, f"`{key}` must be a whole number from {low} to {high}, not {quoted(text)}")
        return int(text)

    def seconds(self, key: str, default: float, least: float) -> float:
        text = self.text(key) if key in self.nodes else f"{default}s"
        with self.document.locating(self.nodes.get(key, self.node)):
            seconds = 0 if text == "0" else read_duration(text, f"`{key}`") / 1000
        if not least <= seconds <= _LONGEST:
            raise self.error(key, f"`{key}` must be from {least}s to 7d")
        return seconds

    def url(self, key: str) -> str:
        text = self.text(key)
        try:
            parts = urlsplit(text)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not parts.username
        except ValueError:
            usable = False
        if not usable or re.search(r"[^!-~]", text):  # the text is not quoted, as it may hold a password
            raise self.error(key, f"`{key}` must be like http://host:8080/path, with no user, password or spaces")
        return text


def _values(top: _Section, space: Space) -> dict[str, Settings]:
    values = {p.name: p.settings for p in space.discrete}
    ranges = top.section("ranges", [p.name for p in space.continuous])
    for parameter in space.continuous:
        name = parameter.name
        if name not in ranges.nodes or len(ends := ranges.texts(name)) != 2:
            raise ranges.error(name, f"{name} is continuous, so `ranges` needs its ends, like `{name}: [4, 64]`")
        with top.document.locating(ranges.nodes[name]):
            low, high = map(parameter.read, ends)
            if parameter.geometric and min(low, high) == 0:
                raise InputError(f"the range of {name} must lie above zero")
            values[name] = amounts_between(parameter, low, high, MAX_SETTINGS)
    return values


def _around(section: _Section, space: Space, values: dict[str, Settings]) -> Values:
    around, discrete = {}, {p.name: p for p in space.discrete}
    for name in section.nodes:
        text = section.text(name)
        with section.document.locating(section.nodes[name]):
            around[name] = discrete[name].read(text) if name in discrete else to_number(text, name)
            if around[name] not in values[name]:
                raise InputError(f"{name} {quoted(text)} is not measured; use one of {quoted(list(values[name]), 200)}")
    return around


def _commands(section: _Section) -> CommandTarget:
    def command(key: str) -> Command:
        if not isinstance(section.nodes.get(key), yaml.SequenceNode):
            return "/bin/sh", "-c", section.text(key)
        words = section.texts(key)
        if not words or "\0" in "".join(words):
            raise section.error(key, f"`{key}` needs a program and its arguments")
        return tuple(words)

    folder = section.document.path.parent.resolve()
    if "apply" in section.nodes or "read" in section.nodes:  # what cannot be read cannot be checked or restored
        return CommandTarget(folder, command("load"), command("apply"), command("read"))
    return CommandTarget(folder, command("load"), None, None)


def _wildfly(section: _Section, space: Space) -> WildFlyTarget:
    names = [p.name for p in space.parameters if p.role == "config"]
    given, attributes = section.section("attributes", names), {}
    datasource = section.text("datasource") if "datasource" in section.nodes else "ExampleDS"
    for name in names:
        text = given.text(name) if name in given.nodes else _WILDFLY_ATTRIBUTES.get(name, "").format(datasource)
        if not (match := _ATTRIBUTE.fullmatch(text)):
            example = _WILDFLY_ATTRIBUTES["worker_threads"]
            raise given.error(name, f"say under `attributes` which attribute {name} is, like `{name}: {example}`")
        address = tuple((kind, which) for kind, which in (part.split("=") for part in match[1].split("/")[1:]))
        attributes[name] = Attribute(address, match[2])
    return WildFlyTarget(
        management_url=section.url("management_url").rstrip("/").removesuffix("/management"),
        username=section.text("username"),
        password_file=section.path("password_file"),
        ca_file=section.path("ca_file") if "ca_file" in section.nodes else None,
        url=section.url("url"),
        attributes=attributes,
    )
