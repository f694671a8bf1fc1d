"""The signals. Every module here that has a `SIGNALS` is picked up, so a new one needs no other edit."""

from __future__ import annotations

from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from perfward.detection.protocol import Signal


@cache
def all_signals() -> dict[str, type[Signal]]:
    """By name, in order of rank."""
    modules = (import_module(f"{__name__}.{module.name}") for module in iter_modules(__path__))
    found = [signal for module in modules for signal in getattr(module, "SIGNALS", ())]
    return {signal.name: signal for signal in sorted(found, key=lambda signal: (signal.rank, signal.name))}


@cache
def declared(name: str) -> type[Signal]:
    """Stored history may name a signal that this release lacks. That is shown as a plain number."""
    return all_signals().get(name) or type(name, (Signal,), {"name": name})


@cache
def window_parts() -> tuple[tuple[str, type], ...]:
    """The fields of a window that signals have declared, with their types."""
    return tuple({own.field: own.Part for own in all_signals().values() if own.Part is not None}.items())
