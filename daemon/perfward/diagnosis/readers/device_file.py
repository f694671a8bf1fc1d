"""A storage device for the I/O model, from YAML."""

from __future__ import annotations

import math
from pathlib import Path

import yaml

from perfward.bundled import bundled
from perfward.diagnosis.io_model import Device, Seek
from perfward.errors import InputError, quoted
from perfward.tables.yaml_file import Document, Node


def device_path(name: str) -> Path:
    """A file, or else the name of a device that ships with perfward."""
    shipped = {path.stem: path for path in sorted(bundled("profiles/devices").glob("*.yaml"))}
    if not Path(name).exists() and name not in shipped:
        raise InputError(f"--device {quoted(name)} is not a file; give a YAML file or one of {', '.join(shipped)}")
    return Path(name) if Path(name).exists() else shipped[name]


def read_device(path: Path) -> Device:
    document = Document(path)

    def fields(node: Node, what: str, known: tuple[str, ...], needed: tuple[str, ...]) -> dict[str, Node]:
        found = document.fields(node, what, known)
        if missing := [name for name in needed if name not in found]:
            raise document.error(node, f"{what} lacks {', '.join(missing)}; add it")
        return found

    def number(node: Node, name: str, low: float, high: float = 1e9) -> float:
        if not low <= (value := document.number(node, f"`{name}`")) <= high:
            raise document.error(node, f"`{name}` must be from {low:g} to {high:g}, not {value:g}")
        return value

    given = fields(document.root, "the device", Device._fields, ("transfer_mb_per_s",))
    rates = given["transfer_mb_per_s"]
    listed = rates.value if isinstance(rates, yaml.SequenceNode) and rates.value else [rates]
    seek = None
    if "seek" in given:
        curve = fields(given["seek"], "`seek`", Seek._fields, Seek._fields)
        seek = Seek(*(number(curve[name], name, 0, 1 if name == "e" else 1e9) for name in Seek._fields))
        short, long = seek.a + seek.b * math.sqrt(seek.e), seek.c + seek.d * seek.e
        if not math.isclose(short, long, rel_tol=0.2):
            problem = f"the seek curve jumps from {short:.3g} to {long:.3g} ms at e; its two parts must nearly meet"
            raise document.error(given["seek"], problem)
    return Device(
        document.text(given["name"], "`name`") if "name" in given else path.stem,
        tuple(number(rate, "transfer_mb_per_s", 1e-3) for rate in listed),
        seek,
        number(given["rpm"], "rpm", 100) if "rpm" in given else None,
        number(given["access_ms"], "access_ms", 0) if "access_ms" in given else 0.0,
        round(number(given["channels"], "channels", 1)) if "channels" in given else 1,
    )
