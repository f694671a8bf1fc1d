"""The data folders that ship with perfward: inside the package when installed, or else in the checkout."""

from __future__ import annotations

from pathlib import Path


def bundled(relative: str) -> Path:
    package = Path(__file__).resolve().parent
    installed = package / "_bundled"
    return (installed if installed.is_dir() else package.parent.parent) / relative
