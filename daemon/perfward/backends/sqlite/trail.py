"""The trail of reconfiguration with no broker. The state folder's lock makes this daemon its only writer."""

from __future__ import annotations

import queue
import sqlite3
from contextlib import suppress
from pathlib import Path

import msgspec

from perfward.backends.sqlite import database
from perfward.errors import OperationError
from perfward.fleet.ledger import REPLACED, Event, Message, read_event

SCHEMA = "CREATE TABLE events (number INTEGER PRIMARY KEY, json TEXT NOT NULL)"


def events(db: sqlite3.Connection, path: Path) -> list[bytes]:
    database.check(db, path)
    return [text.encode() for (text,) in db.execute("SELECT json FROM events ORDER BY number").fetchall()]


def insert(db: sqlite3.Connection, event: Event) -> None:
    db.execute("INSERT INTO events VALUES (?, ?)", (event.number, msgspec.json.encode(event).decode()))


class SqliteTrail:
    def __init__(self, folder: Path) -> None:
        self._path = folder / database.ACTIONS
        self._inbox: queue.SimpleQueue[Message] = queue.SimpleQueue()
        with database.explaining(self._path, "cannot be opened"):
            if not database.exists(self._path):
                database.create(self._path, SCHEMA)
            self._inode = self._path.stat().st_ino
            self._db = database.connect(self._path)
            self._db.execute("PRAGMA synchronous = EXTRA")
            rows = events(self._db, self._path)
        for row in rows:
            self._inbox.put(read_event(row, str(self._path)))

    def submit(self, message: Message) -> None:
        self._inbox.put(message)

    def receive(self, seconds: float) -> list[Message]:
        messages = []
        with suppress(queue.Empty):
            messages.append(self._inbox.get(timeout=seconds))
            while True:
                messages.append(self._inbox.get_nowait())
        return messages

    def leads(self) -> bool:
        with suppress(FileNotFoundError):
            if self._path.stat().st_ino == self._inode:
                return True
        raise OperationError(REPLACED)

    def append(self, event: Event) -> None:
        with database.explaining(self._path, "cannot be written"), self._db as db:
            insert(db, event)

    def close(self) -> None:
        self._db.close()
