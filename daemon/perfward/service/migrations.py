"""State in the formats of earlier releases, turned into today's. Nothing else knows those forms.

Every stored part starts with a byte that gives its format's version.
"""

from __future__ import annotations

import math
import zlib
from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np

from perfward.detection.state import encode
from perfward.model.wording import figure

VERSION = 2
VERSION_BYTE = bytes([VERSION])

Parts = dict[str, bytes]
_decode = msgspec.msgpack.decode


def is_known(value: bytes) -> bool:
    return value[:1] in (b"\1", VERSION_BYTE)


def upgraded(stored: Mapping[str, bytes]) -> Parts:
    """One service's parts, without their versions. Its trail of corrections is not among them."""
    parts = {name: value[1:] for name, value in stored.items()}
    if len(versions := {value[:1] for value in stored.values()}) > 1:
        raise ValueError("its parts are of different format versions")
    return _from_version_1(parts) if versions == {b"\1"} else parts


def labels(latest: bytes) -> dict[str, str]:
    """Of the part `latest` alone, as it is stored."""
    found: dict[str, str] = (
        _decode(latest[1:])[5] if latest[:1] == VERSION_BYTE else _padded(_decode(latest[1:]), _LATEST)[16]
    )
    return found


# Version 1, of release 0.1.0. Records are arrays, whose last fields the earliest state lacks.

_SIGNALS = ("traffic", "errors", "tail", "latency", "route_latency", "throughput")  # by number; the last was -1
_DRAWN = ("latency", "errors", "tail")
_HEAD: list[Any] = [None, None, None, None, None, [], [], b"", 0, []]
_REQUESTS: list[Any] = [0, 0, 0, 300.0, {}, [], [], b"", b"", [], None, 0.0, False, [], 0]
_LATEST: list[Any] = [0, None, 0, 0.0, {}, 0, 0, 0.0, 0.0, 0, None, b"", b"", None, {}, {}, {}, {}, 0, [], None]
_INCIDENT: list[Any] = [None, {}, 0, None, 0, 0.0, [], None, None, None, {}, []]
_LEVELS = 68  # bytes of a block that are latency's; its first 16, and the rest, are the excesses'


def _from_version_1(old: Parts) -> Parts:
    baseline, watermark, alert, loss, last, held, spans, *unexplained, recurring = _padded(_decode(old["head"]), _HEAD)
    latest = _padded(_decode(old["latest"]), _LATEST)
    new: Parts = {f"suspects/{name[8:]}": part for name, part in old.items() if name.startswith("metrics/")}
    states: dict[str, Any] = {}
    signals, shared = [], [alert]
    series, shifts = _decode(old["shifts"]) if "shifts" in old else ([], [])
    if "layout" in old and (last is not None or any(name.startswith("ref/") for name in old)):
        signals, states["throughput"] = ["throughput"], [baseline[:7] + baseline[9:], loss, last, held, *unexplained]
        new |= _throughput(old) | {"throughput/shifts": encode(series)}
    if "requests" in old:
        signals, shared = [*signals, *_SIGNALS[:5]], [alert, *_requests(old, states, new)]
    states["detector"] = [watermark, shared, latest[2] + round(1000 * latest[3]), spans, recurring, signals]
    if "shapes" in old:
        shapes, marked = _decode(old["shapes"])
        new["false_pages/shapes"] = encode([encode(_shape(shape)) for shape in shapes])
        new["false_pages/marked"] = encode([[_shape(page[0]), *page[1:]] for page in marked])
    if "trials" in old:
        trials = _decode(old["trials"])
        trials[1] = [[*trial[:9], [trial[1]] * len(trial[4])] for trial in trials[1]]
        new["releases/trials"] = encode(trials)
    advice, left_requests = _decode(old["outline"]) if "outline" in old else (None, False)
    has_routes = "requests" in old and not left_requests
    states["history"], summary = _history(old, latest, alert[0] == "firing", has_routes, shifts, new)
    new |= {"advice": encode(advice)} if advice else {}
    return new | {"head": encode(states), "latest": encode([*summary, signals == ["throughput"]])}


def _throughput(old: Parts) -> Parts:
    new = {f"throughput/{name}": part for name, part in old.items() if name.startswith("noise/")}
    for name in (name for name in old if name.startswith("ref/")):
        reference = _decode(old[name])
        del reference[13:14]
        if len(reference) > 13 and not any(reference[17:]):  # a gain with no probation
            reference[13] = 0.0
        new[f"throughput/{name}"] = encode(reference)
    return new | {"throughput/schema": old["layout"]}


def _requests(old: Parts, states: dict[str, Any], new: Parts) -> list[Any]:
    """Adds to `states` and `new`. Gives the history of configuration, and the count of learned windows."""
    state = _padded(_decode(old["requests"]), _REQUESTS)
    learned, warmed, time, seconds, routes, traffic, configs, excesses, rows, episodes, incident = state[:11]
    refusing, displaced, surge, unfitted = state[11:]
    for failing in incident[0] if incident else ():
        failing[0] = _SIGNALS[failing[0]]
    times = b"".join(rows[at : at + 8] for at in range(0, len(rows), 20))
    states["routes"] = [warmed, time, refusing, *traffic[:2]]
    states["runs"], states["excesses"] = [time, seconds, incident], [_SIGNALS[:5], b"", times, unfitted]
    states["traffic"], states["errors"] = traffic[2:], [displaced]
    states["latency"] = [learned, time, rows, unfitted, configs[2], configs[4], configs[5], 0.0, 0.0, surge]
    curve, calibration = _decode(old["fit"]) if "fit" in old else ([], [])
    new["routes/references"], new["runs/episodes"] = (
        encode(routes),
        encode([[_SIGNALS[e[0]], *e[1:]] for e in episodes]),
    )
    new["excesses/earlier"], new["excesses/calibration"], new["latency/curve"] = (
        excesses,
        encode(calibration),
        encode(curve),
    )
    new |= {name: old[was] for was, name in (("days", "traffic/days"), ("drift", "latency/drift")) if was in old}
    for place, block in sorted((int(name[6:]), part) for name, part in old.items() if name.startswith("block/")):
        for name, half in (("latency", block[:_LEVELS]), ("excesses", block[:16] + block[_LEVELS:])):
            page = f"{name}/blocks/{place // 8}"
            new[page] = new.get(page, b"").ljust(place % 8 * len(half), b"\0") + half
    return [[*configs[:4], *configs[6:]], learned]


def _history(
    old: Parts, latest: list[Any], firing: bool, has_routes: bool, shifts: list[Any], new: Parts
) -> tuple[list[Any], list[Any]]:
    """Adds its parts to `new`. Gives its state, and the summary."""
    seen, verdict, start, seconds, config, *counts, incident, points, figures = latest[:13]
    cause, causes, workload, sent_labels, routes, onset, opened, corrected = latest[13:21]
    changes, began = _decode(old["changes"]) if "changes" in old else [], {}
    for name, part in old.items():
        kind, _, number = name.partition("/")
        if kind in ("opened", "incident"):
            own = _incident(_decode(zlib.decompress(part) if kind == "opened" else part), changes, seconds)
            new[f"history/incident/{number}"], began[own[2][1]] = zlib.compress(encode(own)), own[2]
        elif kind in ("chunk", "points"):
            table = _transposed(zlib.decompress(part), -1, 24) if kind == "chunk" else part
            rows = np.frombuffer(table, np.uint8).reshape(24, -1)
            _, drawn, wide = _rows(rows[:, :22].tobytes(), rows[:, 22:].tobytes())
            chunk = [rows[:, :22].T.tobytes(), drawn, wide and _transposed(wide, 24, -1)]
            new[f"history/chunk/{number}"] = zlib.compress(encode(chunk))
        elif kind in ("changes", "releases"):
            new[f"history/{kind}"] = part
    if shifts:
        near = ([text for time, text in changes if abs(time - at) <= 3 * 3_600_000][-3:] for at, _ in shifts)
        new["history/shifts"] = encode([[*shift, texts] for shift, texts in zip(shifts, near, strict=True)])
    verdict = verdict and _verdict(verdict)
    opened = [began.get(own[1], own) for own in opened] or [began[time] for time in sorted(began)[-1:]]
    work = "traffic" if has_routes and "throughput" not in ((verdict or {}).get("signals") or ()) else "throughput"
    cause = cause or (verdict or {}).get("cause") if incident else None
    recent = [
        config,
        workload,
        *counts,
        incident,
        cause,
        causes,
        _rows(points, figures),
        work,
        routes if has_routes else None,
    ]
    return recent, [seen, verdict, start, seconds, firing, sent_labels, onset, opened, corrected, True, None, None]


def _incident(fields: list[Any], changes: list[Any], seconds: float) -> list[Any]:
    opening, condition, start, *middle, opened, overruled, routes, near = _padded(fields, _INCIDENT)
    if opened is None:
        opened, near = [start] * 3, [own for own in changes if start - 12_000 * seconds <= own[0] <= start]
    return [_verdict(opening), condition, [*opened, near[-3:]], *middle, overruled, routes, near]


def _verdict(verdict: dict[str, Any]) -> dict[str, Any]:
    """Throughput was not among its signals, and at first it had no cause."""
    observed, expected = verdict["throughput"], verdict["expected"]
    if verdict["p_value"] is not None and "signals" not in verdict:
        own = {"observed": observed, "expected": expected, "limit": verdict["lower"], "p_value": verdict["p_value"]}
        verdict["signals"] = {"throughput": own}
    if verdict["firing"] and "cause" not in verdict:
        against = "" if expected is None else f" against {figure('per_second', expected)} expected"
        summary = f"throughput {figure('per_second', observed)}{against}"
        verdict["cause"] = {"signal": "throughput", "routes": [], "summary": summary}
    return verdict


def _rows(points: bytes, figures: bytes) -> list[Any]:
    """Figures were of three fixed signals, in half precision."""
    wide = np.frombuffer(figures, "<f2").astype("<f4")
    filled = np.pad(wide, (0, len(points) // 22 * 9 - len(wide)), constant_values=math.nan)
    return [points, _DRAWN, filled.tobytes()] if figures else [points, (), b""]


def _transposed(table: bytes, height: int, width: int) -> bytes:
    return np.frombuffer(table, np.uint8).reshape(height, width).T.tobytes()


def _shape(shape: list[Any]) -> list[Any]:
    return [*shape[:3], {_SIGNALS[number]: size for number, size in shape[3].items()}]


def _padded(fields: list[Any], defaults: list[Any]) -> list[Any]:
    return (fields + defaults[len(fields) :])[: len(defaults)]
