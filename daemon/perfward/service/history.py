"""What pages and metrics show of a service. It follows from the verdicts and never feeds back into them."""

from __future__ import annotations

import math
import struct
import sys
import zlib
from collections.abc import Mapping

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from perfward.detection.state import Changes, encode
from perfward.model.labels import Labels
from perfward.model.release import ReleaseResult, release_setting
from perfward.model.space import Setting, Space
from perfward.model.verdict import Cause, Signal, Suspect, Verdict
from perfward.model.window import Correction, Window
from perfward.service.freshness import DELIVERIES, has_stopped, is_timely

CHUNK = 24  # windows
CHUNKS, INCIDENTS, CHANGES = 24, 8, 16  # how many the daemon keeps: two days of five-minute windows
OPENED = 3  # incidents whose times are at hand, so that an event outlasts a member's next ones
JUST_BEFORE = 12  # windows before an incident, whose changes of configuration it keeps
MEMORY = 2016  # the shares below are averages over about this many windows

STATUSES = ("normal", "anomalous", "unknown", "maintenance")
FALLBACKS = frozenset(("pooled_profile", "assumed_profile"))
POINT = np.dtype(
    [("start", "<i8"), ("throughput", "<f4"), ("expected", "<f4"), ("lower", "<f4"), ("status", "u1"), ("firing", "?")]
)
_pack = struct.Struct("<qfffB?").pack
DRAWN: tuple[Signal, ...] = ("latency", "errors", "tail")  # traffic is in the points
_FIGURES = struct.Struct(f"<{3 * len(DRAWN)}e")  # observed, expected and limit of each, in half precision
_NO_FIGURES = _FIGURES.pack(*[math.nan] * 3 * len(DRAWN))
_PLAIN = {"chunk": "points", "opened": "incident"}
PARTS = ("chunk/", "points/", "opened/", "incident/", "changes", "releases")


class ConfigChange(msgspec.Struct, array_like=True, gc=False):
    time: int
    text: str


class Overruled(msgspec.Struct, array_like=True, gc=False):
    """A correction, where it and not a recovery is what ended something."""

    kind: str
    by: str = ""
    note: str = ""


class Opened(msgspec.Struct, array_like=True, gc=False):
    onset: int  # the first of the anomalous windows in a row that led to it
    start: int  # the window that fired
    paged: int  # when that arrived, by the daemon's clock


class Incident(msgspec.Struct, array_like=True):
    opening: Verdict
    condition: dict[str, Setting]
    start: int
    end: int | None = None
    windows: int = 0
    worst: float = 0.0  # the largest share lost
    suspects: list[Suspect] = []  # the latest
    cause: Cause | None = None  # as it was when the incident last changed its kind
    opened: Opened | None = None
    overruled: Overruled | None = None
    routes: dict[str, bytes] = {}  # of the window that fired
    changes: list[ConfigChange] = []  # just before it. An autoscaler soon pushes them out of the service's own list.


class Latest(msgspec.Struct, array_like=True, gc=False):
    seen: int  # when the last window arrived, by the daemon's clock
    verdict: Verdict | None = None
    start: int = 0
    seconds: float = 0.0
    config: dict[str, Setting] = {}
    windows: int = 0
    judged: int = 0
    small_p: float = 0.0  # the share of judged windows outside incidents with p <= 0.05
    fallback: float = 0.0  # the share judged by a pooled or assumed profile
    incidents: int = 0
    incident: tuple[int, float] | None = None  # of the open one: windows, and the largest share lost
    points: bytes = b""  # not yet a full chunk
    figures: bytes = b""  # of the same windows, once one of them has signals
    cause: Cause | None = None  # of the open incident
    causes: dict[Signal, Cause] = {}  # its first of each signal, so that two which take turns make no new series
    workload: dict[str, Setting] = {}  # of a throughput window
    labels: Labels = {}  # of the last window that had the field
    routes: dict[str, bytes] = {}  # of the last window
    onset: int = 0  # the first of the last anomalous windows in a row
    opened: list[Opened] = []  # the last few incidents
    corrected: Overruled | None = None  # since the last window
    current: bool = True  # when the last window arrived, it told of the present, and so did the open incident
    silent: int | None = None  # for how long a running daemon has had no window, once it has looked
    lags: tuple[int, ...] = ()  # of the last windows of the last deliveries

    @property
    def end(self) -> int:
        return self.start + round(1000 * self.seconds)


_latest = msgspec.msgpack.Decoder(Latest).decode
_incident = msgspec.msgpack.Decoder(Incident).decode
_changes = msgspec.msgpack.Decoder(list[ConfigChange]).decode
_releases = msgspec.msgpack.Decoder(list[ReleaseResult]).decode
_NO_RECOVERY = {"maintenance": Overruled("maintenance"), "settled": Overruled("settled")}  # by the reason's code


class History:
    """`parts` hold everything but `latest`, and are read only when a page asks.

    `releases`, `chunk/N` and `opened/N` are compressed. The last two take the place of a plain `points/N` or
    `incident/N`, which state from an earlier release holds.
    """

    __slots__ = ("bounded", "changed", "latest", "parts")

    def __init__(self, now: int, stored: Mapping[str, bytes], bounded: bool = True) -> None:
        self.latest = _latest(stored["latest"]) if "latest" in stored else Latest(now)
        self.parts = {sys.intern(name): part for name, part in stored.items() if name.startswith(PARTS)}
        self.bounded = bounded
        self.changed: Changes = {}

    def note_arrival(self, window: Window, firing: bool, troubled: bool, now: int) -> None:
        """Before `record`. An incident is current from when a timely window shows its trouble, until a long silence."""
        latest = self.latest
        if latest.windows and now - latest.seen > 500 * window.seconds:  # the last window ended a delivery
            latest.lags = (*latest.lags, latest.seen - latest.end)[-DELIVERIES:]
        timely = is_timely(now - window.end, latest.lags, window.seconds)
        was = latest.current and latest.incident is not None and not has_stopped(now - latest.seen, window.seconds)
        latest.current, latest.silent = (was or (timely and troubled)) if firing else timely, None

    def record(self, window: Window, verdict: Verdict, space: Space | None, now: int, routes: dict[str, bytes]) -> None:
        latest = self.latest
        latest.routes, latest.corrected = routes, None
        if latest.verdict is None or latest.verdict.status != "anomalous":
            latest.onset = window.start
        latest.seen, latest.start, latest.seconds = now, window.start, window.seconds
        if window.labels is not None:
            latest.labels = window.labels
        expected, lower = (math.nan if x is None else min(x, 1e38) for x in (verdict.expected, verdict.lower))
        status = STATUSES.index("maintenance" if verdict.reason_code == "maintenance" else verdict.status)
        latest.points += _pack(window.start, window.throughput, expected, lower, status, verdict.firing)
        if verdict.signals or latest.figures:
            latest.figures = _filled(latest.figures, len(latest.points) // POINT.itemsize - 1) + _figures(verdict)
        latest.windows += 1
        if latest.windows % CHUNK == 0:
            self._put("chunk", latest.windows // CHUNK, CHUNKS, _by_column(latest.points, latest.figures))
            latest.points = latest.figures = b""
        if verdict.p_value is not None and not verdict.firing:
            latest.judged += 1
            gain = 1 / min(latest.judged, MEMORY)
            latest.small_p += gain * ((verdict.p_value <= 0.05) - latest.small_p)
            latest.fallback += gain * ((not FALLBACKS.isdisjoint(verdict.basis)) - latest.fallback)
        config = values = window.config
        if space is not None and window.condition is not None:
            config, values = config | space.config(window.condition), config | space.values(window.condition)
            latest.workload = {name: value for name, value in values.items() if name not in config}
        before, latest.config = latest.config, config
        if config != before:
            new = ((name, value) for name, value in config.items() if before and before.get(name) != value)
            moves = [f"{name} {before.get(name, 'unset')} \u2192 {value}" for name, value in new]
            self._note_change(window.start, moves)
        if latest.incident and latest.verdict and verdict.incident_id != latest.verdict.incident_id:
            self.close_incident(window.start, _NO_RECOVERY.get(verdict.reason_code))
        if verdict.firing:
            if latest.incident is None and not self._reopen(verdict.incident_id):
                latest.incidents += 1
                began = Opened(latest.onset, window.start, now)
                latest.opened, near = [*latest.opened[1 - OPENED :], began], self.changes_before(began.onset)
                opened = Incident(verdict, values, window.start, opened=began, routes=routes, changes=near)
                self._put("opened", latest.incidents, INCIDENTS, encode(opened))
            windows, worst = latest.incident or (0, 0.0)
            lost = 1 - verdict.throughput / verdict.expected if verdict.expected else 0
            latest.incident = windows + 1, max(worst, lost)
            if cause := verdict.cause:
                known = latest.causes.get(cause.signal)
                if known is None or cause.since.keys() - known.since.keys():  # such as a canary, once it is found out
                    latest.causes = latest.causes | {cause.signal: cause}
                latest.cause = latest.causes[cause.signal]
        latest.verdict = verdict

    def close_incident(self, time: int, overruled: Overruled | None = None) -> None:
        if self.latest.incident is not None:
            incident = self.incidents()[-1]
            incident.end, incident.overruled = time, overruled
            self.latest.incident, self.latest.cause, self.latest.causes = None, None, {}
            self._put("opened", self.latest.incidents, INCIDENTS, encode(incident))

    def correct(self, correction: Correction, firing: bool, in_maintenance: bool) -> None:
        """Both are as of after the correction."""
        latest, overruled = self.latest, Overruled(correction.kind, correction.by, correction.note)
        if correction.kind == "accept" or in_maintenance or (latest.incident is not None and not firing):
            latest.corrected = overruled
        elif latest.corrected and latest.corrected.kind == correction.kind == "maintenance":
            latest.corrected = None
        if not firing:
            self.close_incident(latest.end, overruled)
        if correction.kind == "false_page":
            for back, incident in enumerate(reversed(self.incidents())):
                if correction.incident in (None, incident.opening.incident_id):
                    incident.overruled = overruled
                    self._put("opened", latest.incidents - back, INCIDENTS, encode(incident))
                    break

    def note_releases(self, results: list[ReleaseResult]) -> None:
        if (part := zlib.compress(encode(results), 1)) != self.parts.get("releases"):
            known, running = {(own.release, own.first) for own in self.releases()}, self.latest.config.values()
            running_release = self.latest.config.get(release_setting(self.latest.config), "another")
            started = (own for own in results if (own.release, own.first) not in known and own.release not in running)
            self._note_change(
                self.latest.start, [f"release {own.release} started beside {running_release}" for own in started]
            )
            self.changed["releases"], self.parts = part, self.parts | {"releases": part}

    def releases(self) -> list[ReleaseResult]:
        """Oldest first."""
        return _releases(zlib.decompress(self.parts["releases"])) if "releases" in self.parts else []

    def changes(self) -> Changes:
        """The parts that have changed since the last call."""
        changed, self.changed = self.changed, {}
        changed["latest"] = encode(self.latest)
        return changed

    def copy(self) -> History:
        """One that later windows leave as it is. `parts` is replaced whenever it changes, so it can be shared."""
        copy = object.__new__(History)
        copy.latest, copy.parts, copy.bounded = replace(self.latest), self.parts, self.bounded
        return copy

    def points(self) -> NDArray[np.void]:
        points = np.frombuffer(b"".join(chunk for chunk, _ in self._chunks()), dtype=POINT)
        points = points[points["start"] <= self.latest.start]  # not those of a wrong clock
        return points[np.argsort(points["start"], kind="stable")]

    def signal_points(self) -> dict[Signal, NDArray[np.void]]:
        """For each signal that has figures, points with its observed value as `throughput` and its limit as `lower`."""
        chunks, latest = self._chunks(), self.latest
        points = np.frombuffer(b"".join(chunk for chunk, _ in chunks), dtype=POINT)
        packed = b"".join(_filled(figures, len(chunk) // POINT.itemsize) for chunk, figures in chunks)
        order = np.argsort(points["start"], kind="stable")[: int((points["start"] <= latest.start).sum())]
        figures, found = np.frombuffer(packed, "<f2").reshape(-1, len(DRAWN), 3)[order], {}
        for i, signal in enumerate(DRAWN):
            if not np.isnan(figures[:, i]).all():
                own = found[signal] = points[order]
                own["throughput"], own["expected"], own["lower"] = figures[:, i].T
        return found

    def incidents(self) -> list[Incident]:
        """Oldest first."""
        count, still_open = self.latest.incidents, self.latest.incident
        numbers = range(max(count - INCIDENTS, 0) if self.bounded else 0, count)
        found = []
        for number in numbers:
            if part := self.parts.get(self._name("opened", number + 1, INCIDENTS)):
                found.append(_incident(zlib.decompress(part)))
            elif part := self.parts.get(self._name("incident", number + 1, INCIDENTS)):
                found.append(_incident(part))
        if found and still_open:
            found[-1].windows, found[-1].worst = still_open
            found[-1].cause = self.latest.cause
            found[-1].suspects = (self.latest.verdict and self.latest.verdict.suspects) or []
        return found

    def config_changes(self) -> list[ConfigChange]:
        return _changes(self.parts["changes"]) if "changes" in self.parts else []

    def changes_before(self, onset: int) -> list[ConfigChange]:
        since = onset - JUST_BEFORE * 1000 * self.latest.seconds
        return [change for change in self.config_changes() if change.time >= since]

    def _reopen(self, incident_id: str | None) -> bool:
        """Open the last incident again, if it is this one that has come back."""
        latest = self.latest
        part = self.parts.get(self._name("opened", latest.incidents, INCIDENTS))
        if part is None or (incident := _incident(zlib.decompress(part))).opening.incident_id != incident_id:
            return False
        incident.overruled = None
        incident.end, latest.incident, latest.cause = None, (incident.windows, incident.worst), incident.cause
        self._put("opened", latest.incidents, INCIDENTS, encode(incident))
        return True

    def _note_change(self, time: int, moves: list[str]) -> None:
        if moves:
            changes = [*self.config_changes(), ConfigChange(time, ", ".join(moves)[:200])]
            part = self.changed["changes"] = encode(changes[-(CHANGES if self.bounded else 2000) :])
            self.parts = self.parts | {"changes": part}

    def _name(self, kind: str, number: int, limit: int) -> str:
        return f"{kind}/{number % limit if self.bounded else number}"

    def _put(self, kind: str, number: int, limit: int, part: bytes) -> None:
        name = sys.intern(self._name(kind, number, limit))
        parts = self.parts.copy()
        parts[name] = self.changed[name] = zlib.compress(part)
        if parts.pop(plain := self._name(_PLAIN[kind], number, limit), None):
            self.changed[plain] = None
        self.parts = parts

    def _chunks(self) -> list[tuple[bytes, bytes]]:
        """The points and the figures of each, in no order."""
        parts = self.parts.items()
        chunks = [_by_window(zlib.decompress(part)) for name, part in parts if name.startswith("chunk/")]
        chunks += [(part, b"") for name, part in parts if name.startswith("points/")]
        return [*chunks, (self.latest.points, self.latest.figures)]


def _by_column(points: bytes, figures: bytes) -> bytes:
    """The first byte of every window, then the second, and so on. That compresses far better."""
    return b"".join(np.frombuffer(rows, np.uint8).reshape(CHUNK, -1).T.tobytes() for rows in (points, figures) if rows)


def _by_window(chunk: bytes) -> tuple[bytes, bytes]:
    rows = np.frombuffer(chunk, np.uint8).reshape(-1, CHUNK).T
    return rows[:, : POINT.itemsize].tobytes(), rows[:, POINT.itemsize :].tobytes()


def _figures(verdict: Verdict) -> bytes:
    signals, values = verdict.signals or {}, []
    for signal in DRAWN:
        own = signals.get(signal)
        values += [min(x, 6e4) for x in (own.observed, own.expected, own.limit)] if own else [math.nan] * 3
    return _FIGURES.pack(*values)


def _filled(figures: bytes, windows: int) -> bytes:
    """Exactly this many windows' figures."""
    return (figures + _NO_FIGURES * (windows - len(figures) // _FIGURES.size))[: windows * _FIGURES.size]
