"""Options and terminal output that several commands share. Every command loads this, so slow imports wait."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_type_hints

import typer

from perfward.errors import InputError, visible

if TYPE_CHECKING:
    from perfward.config.schema import Config

ConfigFile = Annotated[Path | None, typer.Option("--config", metavar="FILE", help="The daemon's YAML configuration.")]
Profiles = Annotated[
    Path | None,
    typer.Option("--profiles", metavar="BUNDLE", help="A bundle for every service. Request windows need none."),
]
Brokers = Annotated[str | None, typer.Option("--kafka", metavar="HOST:PORT", help="Kafka brokers, comma-separated.")]
State = Annotated[Path | None, typer.Option(metavar="DIR", help="The state folder of a daemon with no broker.")]
Listen = Annotated[
    str | None,
    typer.Option("--web.listen-address", metavar="HOST:PORT", help="Where to serve. [default: 127.0.0.1:9464]"),
]
Decimal = Annotated[Literal[".", ","] | None, typer.Option(help="The decimal mark of a CSV file, if it is ambiguous.")]

QUIET_SECONDS = 10


def with_option_group(command: Callable[..., None]) -> Callable[..., None]:
    """The command's first parameter is a dataclass, whose fields become its last options. Typer has no such groups."""
    first, *own = inspect.signature(command, eval_str=True).parameters.values()
    hints = get_type_hints(first.annotation, include_extras=True)
    shared = [p.replace(annotation=hints[name]) for name, p in inspect.signature(first.annotation).parameters.items()]

    @wraps(command)
    def run(**given: Any) -> None:
        command(first.annotation(**{name: given.pop(name) for name in hints}), **given)

    vars(run)["__signature__"] = inspect.Signature([*own, *shared])
    return run


def configuration(
    file: Path | None,
    profiles: Path | None = None,
    kafka: str | None = None,
    state: Path | None = None,
    listen: str | None = None,
) -> Config:
    from perfward.config.file import read_config

    flags: dict[str, object] = {
        "profiles": profiles and [{"bundle": str(profiles)}],
        "kafka.brokers": kafka and kafka.split(","),
        "embedded.state": state and str(state),
        "web.listen_address": listen,
    }
    return read_config(file, os.environ, flags)


def refuse_to_overwrite(outputs: list[Path | None], inputs: list[Path | None]) -> None:
    taken = {path.resolve() for path in inputs if path}
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise InputError("is also an input or another output; choose another name to write to").at(path)
        taken.add(path.resolve())


def some(names: Iterable[str], limit: int = 6) -> str:
    listed = list(names)
    return ", ".join(listed[:limit]) + (f" and {len(listed) - limit} more" if len(listed) > limit else "")


@contextmanager
def progress(text: str, total: int | None = None) -> Iterator[Callable[[str | None, int], None]]:
    """A bar on a terminal; elsewhere a line now and then. Call the result with new text or with how far it has got."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    console = Console(stderr=True, markup=False, emoji=False)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(visible(text), total=total)
        said = bar.get_time()

        def update(text: str | None, done: int) -> None:
            nonlocal said
            bar.update(task, description=text and visible(text), completed=done)
            if not console.is_terminal and bar.get_time() > said + QUIET_SECONDS:
                said = bar.get_time()
                console.print(bar.tasks[0].description + (f": {done / total:.0%}" if total else ""), highlight=False)

        yield update
