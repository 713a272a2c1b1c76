"""Moments in the history that a chart marks."""

import json
import sqlite3
from collections.abc import Iterator

from llama_watchdog.model.points import Event
from llama_watchdog.model.subjects import Subject


def load_starts(connection: sqlite3.Connection, since: float) -> list[tuple[float, Subject]]:
    """When servers were started. Beyond the samples, only the loads that were seen are known."""
    rows = connection.execute(
        "SELECT DISTINCT value, subject FROM series JOIN samples ON series = id"
        " WHERE signal = 'server.started' AND value >= ?",
        (since,),
    )
    (first,) = connection.execute("SELECT coalesce(min(time), 1e99) FROM ticks").fetchone()
    loads = [
        (time - float(point.values["event.load"]), point.subject)
        for time, point in load_events(connection, since)
        if "event.load" in point.values and time < first
    ]
    return sorted([*rows, *loads])


def load_events(connection: sqlite3.Connection, since: float) -> Iterator[tuple[float, Event]]:
    rows = connection.execute("SELECT time, subject, signals FROM events WHERE time >= ? ORDER BY time", (since,))
    return ((time, Event(subject, json.loads(signals))) for time, subject, signals in rows)
