"""What happens to the simulated fleet, and the narration. Every figure in it comes from the verdicts."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import msgspec

from perfward.backends.sqlite.backend import EmbeddedBackend
from perfward.demo.shop import SERVICE, Shop
from perfward.demo.web_service import USUAL, State, WebService
from perfward.measure.plan import Values
from perfward.model.times import DAY, HOUR, read_time
from perfward.model.verdict import Severity, Verdict
from perfward.model.wording import figure

WINDOW = HOUR // 12
CHECKOUT, CATALOG = "simulated-checkout", "simulated-catalog"
BEFORE: Values = {"worker_threads": 32, "datasource_pool": 32, "ejb_pool": 32, "statement_cache": 32, "http2": "on"}
AFTER: Values = BEFORE | {"datasource_pool": 8}

COLOURS = {"critical": "red", "warning": "yellow"}

Record = dict[str, object]


class Scene(NamedTuple):
    title: str
    text: str
    hours: float
    seconds: float  # of real time
    about: str  # the service
    config: Values = BEFORE  # the shop's
    health: float = 1.0
    release: str = "1.4.1"  # the checkout's
    state: State = USUAL  # of the web service that it is about


SCENES = (
    Scene("An ordinary day", "Each service warms up, and gets a reference for each level of load.", 18, 2, CHECKOUT),
    Scene("A quiet night", "The shop's throughput falls by three quarters, but so does demand.", 10, 3, SERVICE),
    Scene("The next morning", "Demand climbs again.", 3, 1, SERVICE),
    Scene(
        "A crawler",
        "It sends the catalog five times as many searches. They are slow, so the mean latency rises.",
        *(1.5, 3, CATALOG),
        state=State(busier={"GET /search": 5}),
    ),
    Scene(
        "A bad release",
        "Release 1.4.2 of the checkout takes three times as long to pay.",
        *(1, 10, CHECKOUT),
        release="1.4.2",
        state=State(slower={"POST /pay": 3}),
    ),
    Scene("The rollback", "The checkout is back on 1.4.1.", 1.5, 3, CHECKOUT),
    Scene(
        "A planned change",
        "The shop's datasource pool goes from 32 to 8. The test bed showed what that costs.",
        *(3, 4, SERVICE, AFTER),
    ),
    Scene("A fault", "With nothing else changed, the database slows. That costs 15%.", 1.5, 15, SERVICE, AFTER, 0.85),
    Scene("The repair", "The fault is gone.", 2.5, 3, SERVICE, AFTER),
)


class Cast:
    """The shop sends its throughput, and the two web services their requests."""

    def __init__(self, shop: Shop) -> None:
        self._shop, self._web = shop, (WebService(CHECKOUT, 1), WebService(CATALOG, 2, rate=200))
        self.story_time: int | None = None  # while it is being told

    def now(self) -> int:
        return self.story_time or time.time_ns() // 1_000_000

    def windows(self, start: int, scene: Scene) -> list[Record]:
        records = [self._shop.window(start, scene.config, scene.health)]
        for service in self._web:
            config = {"release": scene.release if service.name == CHECKOUT else "2.0.0"}
            records.append(service.window(start, config, scene.state if service.name == scene.about else USUAL))
        return records


def scenes(cast: Cast, now: int) -> Iterator[tuple[Scene, list[list[Record]]]]:
    """Each scene's windows, by moment. The story starts at 02:00 UTC, on the last day that lets it end before `now`."""
    start = (now - 2 * HOUR - round(sum(scene.hours for scene in SCENES) * HOUR)) // DAY * DAY + 2 * HOUR
    for scene in SCENES:
        end = start + round(scene.hours * HOUR)
        yield scene, [cast.windows(moment, scene) for moment in range(start, end, WINDOW)]
        start = end


async def tell(cast: Cast, daemon: EmbeddedBackend, address: str, speed: float, say: Callable[[str], None]) -> None:
    """Never returns: after the story, the services go on in real time."""
    severities: dict[str, Severity | None] = {}
    next_start = 0
    say("[bold]perfward demo[/]: three [bold]simulated[/] services, at accelerated time. Ctrl-C stops it.")
    say(f"{CHECKOUT} and {CATALOG} send requests by route, and need no profiles.")
    say(f"{SERVICE} sends its throughput. That, and its profiles, come from measurements of a real WildFly.")
    say(f"Watch them at [link]{address}/[/]  Metrics: {address}/metrics")
    for scene, moments in scenes(cast, time.time_ns() // 1_000_000):
        say(f"\n[bold]{str(moments[0][0]['start'])[11:16]}  {scene.title}.[/] {scene.text}")
        verdicts = []
        for records in moments:
            cast.story_time = read_time(records[0]["start"], "start") + WINDOW
            for verdict in await daemon.ingest(list(map(msgspec.json.encode, records))):
                assert isinstance(verdict, Verdict)
                verdicts.append(verdict)
                if (verdict.severity or None) != (was := severities.get(verdict.service)):
                    severities[verdict.service] = verdict.severity or None
                    say(_alert_line(verdict, was))
            await asyncio.sleep(scene.seconds / len(moments) / speed)
        if not any(verdict.firing for verdict in verdicts):
            say(_quiet_line([verdict for verdict in verdicts if verdict.service == scene.about], scene))
        next_start = read_time(verdicts[-1].start, "start") + WINDOW
    say(f"\nThe story is over. Each service now sends a window every five minutes; still serving on {address}")
    cast.story_time = None
    while True:
        due = range(next_start, time.time_ns() // 1_000_000 - WINDOW, WINDOW)
        await daemon.ingest([msgspec.json.encode(one) for start in due for one in cast.windows(start, SCENES[-1])])
        next_start += len(due) * WINDOW
        await asyncio.sleep(30)


def _figures(verdict: Verdict) -> str:
    if own := (verdict.signals or {}).get("latency"):
        return f"latency {figure('seconds', own.observed)} against {figure('seconds', own.expected)} expected"
    return f"{verdict.throughput:.0f} requests/s against {verdict.expected:.0f} expected, p <= {verdict.p_value:.2g}"


def _alert_line(verdict: Verdict, was: Severity | None) -> str:
    if verdict.severity:
        label = f"[bold {COLOURS[verdict.severity]}]{'Now' if was else 'ALERT FIRING,'} {verdict.severity}[/]"
    else:
        label = f"[bold green]{'Warning subsided' if was == 'warning' else 'Alert resolved'}[/]"
    text = f"       {label} for {verdict.service} at {verdict.start[11:16]}: "
    if verdict.cause and verdict.service != SERVICE:
        return f"{text}{verdict.cause.summary}."
    text += f"{_figures(verdict)}." + (f"\n       {verdict.reason}" if verdict.firing else "")
    if verdict.suspects:
        first = verdict.suspects[0]
        text += (
            f"\n       The most suspect metric is {first.metric}: {first.observed:.3g}, against {first.reference:.3g}."
        )
    return text


def _quiet_line(verdicts: list[Verdict], scene: Scene) -> str:
    judged = [verdict for verdict in verdicts if verdict.expected is not None]
    if scene.about != SERVICE:
        return f"       [green]No alert.[/] The last window of {scene.about}: {_figures(judged[-1])}."
    changed = scene.config is AFTER
    shown = judged[0] if changed else min(judged, key=lambda verdict: verdict.throughput)
    which = "The first window" if changed else "The lowest window"
    was = f" It had been {shown.reference.throughput:.0f}." if changed and shown.reference else ""
    return f"       [green]No alert.[/] {which}: {_figures(shown)}.{was}"
