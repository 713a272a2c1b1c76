"""Messages that wait for delivery. A row is marked only after it is sent, so a crash repeats rather than loses."""

import contextlib
import json
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass

from llama_watchdog.store.database import Database


@dataclass(frozen=True)
class Message:
    topic: str  # the same for an alert's start and its end
    severity: str
    resolved: bool
    title: str
    body: str
    hold: float = 0.0  # seconds for which it waits for other messages to go with


@dataclass(eq=False)
class Row:
    id: int | None  # None until it is in the database
    created: float
    message: Message


class Outbox:
    """One target's rows, oldest first. They are served from memory, so that a failing disk holds none up."""

    def __init__(self, database: Database, target: str) -> None:
        self._database, self._target = database, target
        self._lock = threading.Lock()
        self._new: list[Row] = []
        self._rows: list[Row] = []
        self._unmarked: list[tuple[float, int]] = []  # sent, though the database does not say so yet
        query = "SELECT id, created, message FROM outbox WHERE target = ? AND done IS NULL ORDER BY id"
        with contextlib.suppress(sqlite3.Error), database.transaction() as connection:
            rows = connection.execute(query, (target,))
            self._rows = [Row(id_, created, Message(**json.loads(text))) for id_, created, text in rows]

    @property
    def has_unsaved(self) -> bool:
        return bool(self._new or self._unmarked) or any(row.id is None for row in self.waiting())

    def add(self, message: Message, now: float) -> None:
        """Queues a message. It is not sent before the next `saving` block has ended."""
        self._new.append(Row(None, now, message))

    def waiting(self) -> list[Row]:
        return self._rows

    @contextlib.contextmanager
    def saving(self) -> Iterator[None]:
        """Wraps the transaction that calls `write`. After it, new rows are released for sending even if it failed."""
        with self._lock:
            unsaved = [row for row in self._rows + self._new if row.id is None]
            try:
                yield
            except sqlite3.Error:
                for row in unsaved:
                    row.id = None
                raise
            else:
                self._unmarked = []
            finally:
                self._rows, self._new = self._rows + self._new, []

    def write(self, connection: sqlite3.Connection) -> None:
        for row in self._rows + self._new:
            if row.id is None:
                values = (row.created, self._target, json.dumps(asdict(row.message)))
                query = "INSERT INTO outbox (created, target, message) VALUES (?, ?, ?)"
                row.id = connection.execute(query, values).lastrowid
        self._mark(connection)

    def note_failure(self, rows: Iterable[Row], error: str) -> None:
        with contextlib.suppress(sqlite3.Error), self._database.transaction() as connection:
            query = "UPDATE outbox SET attempts = attempts + 1, error = ? WHERE id = ?"
            connection.executemany(query, [(error, row.id) for row in rows])

    def note_done(self, rows: Sequence[Row], now: float) -> None:
        with self._lock:
            self._rows = [row for row in self._rows if row not in rows]
            self._unmarked += [(now, row.id) for row in rows if row.id is not None]
            with contextlib.suppress(sqlite3.Error):
                with self._database.transaction() as connection:
                    self._mark(connection)
                self._unmarked = []

    def _mark(self, connection: sqlite3.Connection) -> None:
        query = "UPDATE outbox SET attempts = attempts + 1, error = NULL, done = ? WHERE id = ?"
        connection.executemany(query, self._unmarked)


def hand_over(connection: sqlite3.Connection, heirs: Sequence[str], staying: Sequence[str]) -> None:
    """Moves the waiting messages of removed targets to the first of the `heirs` that has never had a message."""
    for heir in heirs:
        if not connection.execute("SELECT 1 FROM outbox WHERE target = ?", (heir,)).fetchone():
            query = "UPDATE outbox SET target = ? WHERE done IS NULL AND target NOT IN (SELECT value FROM json_each(?))"
            connection.execute(query, (heir, json.dumps(staying)))


def last_created(connection: sqlite3.Connection, topic: str) -> float | None:
    query = "SELECT max(created) FROM outbox WHERE json_extract(message, '$.topic') = ?"
    (created,) = connection.execute(query, (topic,)).fetchone()
    return None if created is None else float(created)
