"""State, verdicts and refused messages in one SQLite file. A batch is one transaction."""

from __future__ import annotations

import logging
import sqlite3
import zlib
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import groupby
from pathlib import Path
from typing import Literal

from perfward.backends.sqlite import database
from perfward.backends.sqlite.database import explaining
from perfward.backends.sqlite.folder import finish_import, import_waits, lock
from perfward.errors import OperationError, quoted

log = logging.getLogger(__name__)

VERSION = 1
KEEP_REJECTED, KEEP_REJECTED_BYTES = 10_000, 2**26
LARGE = 3000  # bytes. A smaller part lies within one page, which SQLite's own check covers.

Journal = Literal["verdicts", "rejected"]
Entries = Iterable[tuple[str | None, bytes]]  # the service, and a line of JSON
Parts = Sequence[tuple[str, str, bytes | None]]

SCHEMA = f"""
BEGIN;
CREATE TABLE state (service TEXT NOT NULL, part TEXT NOT NULL, value BLOB NOT NULL, PRIMARY KEY (service, part));
CREATE TABLE verdicts (id INTEGER PRIMARY KEY, service TEXT, json BLOB NOT NULL);
CREATE TABLE rejected (id INTEGER PRIMARY KEY, service TEXT, json BLOB NOT NULL);
PRAGMA user_version = {VERSION};
COMMIT;
"""
SUMS = (
    "CREATE TABLE IF NOT EXISTS sums (service TEXT, part TEXT, crc INTEGER, PRIMARY KEY (service, part)) WITHOUT ROWID;"
)


def check_version(db: sqlite3.Connection, path: Path) -> None:
    if (version := db.execute("PRAGMA user_version").fetchone()[0]) > VERSION:
        raise OperationError(
            f"{path}: has format version {version}, and this release reads {VERSION}; upgrade perfward"
        )
    if not version:
        raise database.DamageError(path, "it holds none of perfward's tables")


def check(db: sqlite3.Connection, path: Path) -> None:
    database.check(db, path)
    if db.execute("SELECT 1 FROM sqlite_master WHERE name = 'sums'").fetchone():
        query = f"SELECT service, value, crc FROM sums JOIN state USING (service, part) WHERE length(value) > {LARGE}"
        for service, value, crc in db.execute(query):
            if zlib.crc32(value) != crc:
                raise database.DamageError(path, f"the state of {quoted(service)} is not what was written")


def services(db: sqlite3.Connection) -> Iterator[tuple[str, dict[str, bytes]]]:
    rows = db.execute("SELECT service, part, value FROM state ORDER BY service")
    for service, parts in groupby(rows, key=lambda row: row[0]):
        yield service, {part: value for _, part, value in parts}


def write(db: sqlite3.Connection, parts: Parts) -> None:
    db.executemany("REPLACE INTO state VALUES (?, ?, ?)", [p for p in parts if p[2] is not None])
    sums = [(service, part, zlib.crc32(value)) for service, part, value in parts if value and len(value) > LARGE]
    db.executemany("REPLACE INTO sums VALUES (?, ?, ?)", sums)
    removed = [p[:2] for p in parts if p[2] is None]
    for table in ("state", "sums"):
        db.executemany(f"DELETE FROM {table} WHERE service = ? AND part = ?", removed)


def _trim_rejected(db: sqlite3.Connection) -> None:
    size = 0
    for number, length in db.execute("SELECT id, length(json) FROM rejected ORDER BY id DESC").fetchall():
        if (size := size + length) > KEEP_REJECTED_BYTES:
            db.execute("DELETE FROM rejected WHERE id <= ?", (number,))
            return


class SqliteStore:
    def __init__(self, folder: Path, keep_verdicts: int) -> None:
        self._folder = folder.absolute()
        self._path = self._folder / database.STATE
        self._keep: dict[Journal, int] = {"verdicts": keep_verdicts, "rejected": KEEP_REJECTED}
        if (held := lock(folder)) is None:
            raise OperationError(f"{self._path}: is in use by another perfward; stop that one or choose another folder")
        self._lock = held
        try:
            self._open()
        except OperationError:
            held.close()
            raise

    def import_waits(self) -> bool:
        return import_waits(self._folder)

    def reopen(self) -> None:
        """On the imported files."""
        self._db.close()
        self._open()

    def close(self) -> None:
        self._db.close()
        self._lock.close()

    def services(self) -> Iterator[tuple[str, dict[str, bytes]]]:
        """After a check of the whole file."""
        with explaining(self._path, "cannot be read"):
            check(self._db, self._path)
            yield from services(self._db)

    def parts(self, service: str) -> dict[str, bytes]:
        with explaining(self._path, "cannot be read"):
            return dict(self._db.execute("SELECT part, value FROM state WHERE service = ?", (service,)))

    def commit(self, parts: Parts, journals: dict[Journal, Entries]) -> None:
        with explaining(self._path, "nothing was stored, so send it again"), self._db as db:
            write(db, parts)
            for name, entries in journals.items():
                added = db.executemany(f"INSERT INTO {name} (service, json) VALUES (?, ?)", entries).rowcount
                db.execute(f"DELETE FROM {name} WHERE id <= (SELECT max(id) FROM {name}) - ?", (self._keep[name],))
                if name == "rejected" and added:
                    _trim_rejected(db)

    def read(self, journal: Journal, after: int, service: str | None) -> Generator[tuple[int, bytes]]:
        """Safe from any thread, while batches are written."""
        with explaining(self._path, "cannot be read"), closing(database.connect(self._path, read_only=True)) as db:
            wanted = "id > ? AND (? IS NULL OR service = ?) AND length(json)"
            yield from db.execute(
                f"SELECT id, json FROM {journal} WHERE {wanted} ORDER BY id", (after, service, service)
            )

    def _open(self) -> None:
        finish_import(self._folder)
        with explaining(self._path, "cannot be opened"):
            if not database.exists(self._path):
                log.info("there is no stored state, so every service starts afresh", extra={"file": str(self._path)})
                database.create(self._path, SCHEMA)
            self._db = database.connect(self._path)
            try:
                check_version(self._db, self._path)
                self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;" + SUMS)
            except BaseException:
                self._db.close()
                raise
