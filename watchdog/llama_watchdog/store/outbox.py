"""Messages that wait for delivery. A row is marked only after it is sent, so a crash repeats rather than loses."""

import json
import sqlite3
from dataclasses import asdict, dataclass

from llama_watchdog.store.database import Database


@dataclass(frozen=True)
class Message:
    topic: str  # the same for an alert's start and its end
    severity: str
    resolved: bool
    title: str
    body: str


def enqueue(connection: sqlite3.Connection, target: str, message: Message, now: float) -> None:
    row = (now, target, json.dumps(asdict(message)))
    connection.execute("INSERT INTO outbox (created, target, message) VALUES (?, ?, ?)", row)


class Outbox:
    """One target's rows, oldest first."""

    def __init__(self, database: Database, target: str) -> None:
        self._database = database
        self._target = target

    def waiting(self) -> list[tuple[int, Message]]:
        query = "SELECT id, message FROM outbox WHERE target = ? AND done IS NULL ORDER BY id"
        with self._database.transaction() as connection:
            return [(id_, Message(**json.loads(text))) for id_, text in connection.execute(query, (self._target,))]

    def note_attempt(self, row: int, error: str | None, done: float | None) -> None:
        with self._database.transaction() as connection:
            query = "UPDATE outbox SET attempts = attempts + 1, error = ?, done = ? WHERE id = ?"
            connection.execute(query, (error, done, row))
