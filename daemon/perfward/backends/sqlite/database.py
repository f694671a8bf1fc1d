"""Open and create SQLite files so that damage is found, and is called by its name."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from perfward.errors import OperationError

STATE, ACTIONS = "perfward.sqlite3", "actions.sqlite3"
SIDE_FILES = ("-wal", "-shm", "-journal")

_REMEDY = "restore an export with `perfward state import --force`, or move the folder away to start afresh"
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)  # the last is a table that is gone
_REMEDIES = {
    sqlite3.SQLITE_FULL: "free some disk space",
    sqlite3.SQLITE_IOERR: "check the disk, and free some disk space",
    sqlite3.SQLITE_BUSY: "close the other program that has it open",
}


class DamageError(OperationError):
    """Trying again cannot help."""

    def __init__(self, path: Path, finding: object) -> None:
        super().__init__(f"{path}: is damaged ({finding}); {_REMEDY}")


def explained(path: Path, what: str, error: sqlite3.Error) -> OperationError:
    code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF  # it has none if text is not UTF-8
    if code in _DAMAGE:
        return DamageError(path, error)
    return OperationError(f"{path}: {what} ({error}); {_REMEDIES.get(code, 'check its owner and permissions')}")


@contextmanager
def explaining(path: Path, what: str) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise explained(path, what, error) from None
    except OSError as error:
        raise OperationError(f"{path}: {what} ({error.strerror}); check its owner and permissions") from None


def exists(path: Path) -> bool:
    """SQLite would take an emptied file, or a log that has lost its file, for a new database."""
    if path.exists():
        if not path.stat().st_size:
            raise DamageError(path, "it has been emptied")
        return True
    if Path(f"{path}-wal").exists():
        raise DamageError(path, "it is missing, but its -wal file is there")
    return False


def create(path: Path, schema: str) -> None:
    """It appears whole or not at all, so a file that is empty has been emptied."""
    draft = path.with_suffix(".new")
    for suffix in ("", *SIDE_FILES):
        Path(f"{draft}{suffix}").unlink(missing_ok=True)
    with closing(sqlite3.connect(draft)) as db:
        db.executescript(schema)
    draft.replace(path)
    sync(path.parent)


def connect(path: Path, read_only: bool = False) -> sqlite3.Connection:
    return sqlite3.connect(
        f"{path.absolute().as_uri()}?mode={'ro' if read_only else 'rw'}", uri=True, check_same_thread=False
    )


@contextmanager
def reading(path: Path) -> Iterator[sqlite3.Connection]:
    """Also on a read-only mount, where SQLite cannot make the files that it locks with, unless a daemon has."""
    log = Path(f"{path}-wal")
    if os.access(path.parent, os.W_OK) or (log.exists() and Path(f"{path}-shm").exists()):
        with closing(connect(path, read_only=True)) as db:
            yield db
        return
    written = path.stat().st_mtime_ns
    unlocked = "vfs=unix-none" if log.exists() else "immutable=1"
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro&{unlocked}", uri=True)) as db:
        db.execute("PRAGMA locking_mode = EXCLUSIVE")  # so that the log's index is kept in memory
        yield db
    if path.stat().st_mtime_ns != written:
        raise OperationError(f"{path}: was written to while it was read; try again")


def check(db: sqlite3.Connection, path: Path) -> None:
    if (finding := db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
        raise DamageError(path, finding.splitlines()[-1])


def sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
