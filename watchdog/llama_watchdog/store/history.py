"""Keeps frames: samples as their changes, and every request and event."""

import json
import sqlite3
import threading
from collections.abc import Sequence
from typing import Any

from llama_watchdog.signals.samples import Frame, PastPoint, Point, Subject
from llama_watchdog.signals.units import Value
from llama_watchdog.store.database import Database

SAMPLES_KEPT = 2 * 86400.0
RECORDS_KEPT = 90 * 86400.0

# Every value is written again this often, so that old rows can be deleted without losing one that still stands.
_REPEAT_EVERY = 900.0
_MOST_UNSAVED_FRAMES = 1000

Series = tuple[Subject, str]
Bookmarks = dict[str, dict[str, Any]]


class History:
    """Frames are gathered in memory and saved together, to spare the disk."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._unsaved: list[tuple[Frame, Sequence[PastPoint], Bookmarks]] = []
        self._saving = threading.Lock()
        self._repeated_at = float("-inf")
        with database.transaction() as connection:
            self._standing = _standing_values(connection)

    def add(self, frame: Frame, past: Sequence[PastPoint] = (), bookmarks: Bookmarks | None = None) -> None:
        """A log's bookmark is saved with the requests before it, so that a crash neither loses nor repeats one."""
        if len(self._unsaved) < _MOST_UNSAVED_FRAMES:
            self._unsaved.append((frame, past, bookmarks or {}))

    def save(self) -> None:
        with self._saving:
            frames, standing, repeated_at = self._unsaved[:], self._standing, self._repeated_at
            with self._database.transaction() as connection:
                ids = {(subject, signal): id_ for id_, subject, signal in connection.execute("SELECT * FROM series")}
                for frame, past, bookmarks in frames:
                    repeat = abs(frame.time - repeated_at) >= _REPEAT_EVERY
                    repeated_at = frame.time if repeat else repeated_at
                    standing = _save_samples(connection, frame, standing, repeat, ids)
                    points = [(item.time, item.point) for item in past if item.is_new]
                    _save_points(connection, frame, points + [(frame.time, point) for point in frame.points])
                    rows = [(log, mark["time"], json.dumps(mark["position"])) for log, mark in bookmarks.items()]
                    connection.executemany("INSERT OR REPLACE INTO bookmarks VALUES (?, ?, ?)", rows)
            self._standing, self._repeated_at = standing, repeated_at
            del self._unsaved[: len(frames)]


def load_bookmarks(connection: sqlite3.Connection) -> Bookmarks:
    rows = connection.execute("SELECT log, time, position FROM bookmarks")
    return {log: {"time": time, "position": json.loads(position)} for log, time, position in rows}


def _standing_values(connection: sqlite3.Connection) -> dict[Series, Value]:
    """What the last run left standing, which the first frame of this one must end."""
    latest = "SELECT value FROM samples WHERE series = series.id ORDER BY time DESC LIMIT 1"
    rows = connection.execute(f"SELECT subject, signal, ({latest}) FROM series")
    return {(subject, signal): value for subject, signal, value in rows if value is not None}


def _save_samples(
    connection: sqlite3.Connection, frame: Frame, standing: dict[Series, Value], repeat: bool, ids: dict[Series, int]
) -> dict[Series, Value]:
    now = {(subject, signal): value for subject, values in frame.values.items() for signal, value in values.items()}
    changed = [series for series in now.keys() | standing.keys() if repeat or now.get(series) != standing.get(series)]
    for series in changed:
        if series not in ids:
            cursor = connection.execute("INSERT INTO series (subject, signal) VALUES (?, ?)", series)
            ids[series] = cursor.lastrowid or 0
    rows = [(ids[series], frame.time, now.get(series)) for series in changed]
    connection.executemany("INSERT OR REPLACE INTO samples VALUES (?, ?, ?)", rows)
    connection.execute("INSERT OR REPLACE INTO ticks VALUES (?, ?)", (frame.time, frame.elapsed))
    return now


def _save_points(connection: sqlite3.Connection, frame: Frame, points: list[tuple[float, Point]]) -> None:
    for time, point in points:
        row = (time, point.subject, json.dumps(point.values))
        if point.is_request:
            server = frame.values.get(point.subject, {})
            connection.execute(
                "INSERT INTO requests (time, subject, signals, model, setup) VALUES (?, ?, ?, ?, ?)",
                (*row, server.get("model.name"), server.get("server.setup")),
            )
        else:
            connection.execute("INSERT INTO events (time, subject, signals) VALUES (?, ?, ?)", row)


def delete_old(database: Database, now: float) -> None:
    with database.transaction() as connection:
        connection.execute("DELETE FROM ticks WHERE time < ?", (now - SAMPLES_KEPT,))
        connection.execute(
            "DELETE FROM samples WHERE series IN (SELECT id FROM series) AND time < ?",
            (now - SAMPLES_KEPT - _REPEAT_EVERY,),
        )
        connection.execute("DELETE FROM series WHERE NOT EXISTS (SELECT 1 FROM samples WHERE series = series.id)")
        ages = {"requests": "time", "events": "time", "bookmarks": "time", "alerts": "ended", "outbox": "created"}
        for table, column in ages.items():
            connection.execute(f"DELETE FROM {table} WHERE {column} < ?", (now - RECORDS_KEPT,))
        connection.execute("PRAGMA incremental_vacuum").fetchall()
