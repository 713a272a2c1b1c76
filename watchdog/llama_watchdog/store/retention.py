"""Bounds the history: samples become roll-ups, and old rows go, sooner if the file is too large."""

import sqlite3

from llama_watchdog.model.catalogue import SIGNALS
from llama_watchdog.model.units import TEXT
from llama_watchdog.store.database import Database
from llama_watchdog.store.frames import stored_frames
from llama_watchdog.store.history import REPEAT_EVERY, series_ids

SAMPLES_KEPT = 2 * 86400.0
RECORDS_KEPT = 90 * 86400.0
ROLLUP_SPAN = 900

_LABELS = ("server.pid", "server.started", "gpu.index", "gpu.xid")
ROLLED_UP = frozenset(
    name
    for name, signal in SIGNALS.items()
    if name.startswith(("host.", "gpu.", "server.")) and signal.unit != TEXT and name not in _LABELS
)
# Roll-ups and requests cannot be told truly without these, so their samples are kept as long.
_LASTING = "('server.label', 'server.launcher', 'server.estimated', 'gpu.label', 'gpu.name')"
_UNSAVED_FOR = 60.0
_SHRINK = 0.75


def keep_bounded(database: Database, now: float, most_bytes: float) -> None:
    # One transaction for each step, so that a tick never waits long for the database.
    while _roll_up_next(database, now):
        pass
    samples_kept, records_kept = SAMPLES_KEPT, RECORDS_KEPT
    while _delete_old(database, now, samples_kept, records_kept) > 0.9 * most_bytes and records_kept > ROLLUP_SPAN:
        # Samples are the bulk, and their roll-ups stay.
        if samples_kept > 3600:
            samples_kept *= _SHRINK
        else:
            records_kept *= _SHRINK


def rolled_up_until(connection: sqlite3.Connection, now: float) -> float:
    """The end of the last roll-up before `now`. Later ones, left by a clock that was set back, are ignored."""
    last = "SELECT max(time) FROM rollups WHERE series = series.id AND time + ?1 <= ?2"
    (latest,) = connection.execute(f"SELECT max(({last})) FROM series", (ROLLUP_SPAN, now)).fetchone()
    return 0.0 if latest is None else float(latest + ROLLUP_SPAN)


def _roll_up_next(database: Database, now: float) -> bool:
    with database.transaction() as connection:
        query = "SELECT min(time) FROM ticks WHERE time >= ?"
        after = rolled_up_until(connection, now)
        while (first := connection.execute(query, (after,)).fetchone()[0]) is not None:
            start = int(first // ROLLUP_SPAN * ROLLUP_SPAN)
            after = start + ROLLUP_SPAN
            if after + _UNSAVED_FOR > now:
                break
            if rows := _summarise(connection, start):
                connection.executemany("INSERT OR REPLACE INTO rollups VALUES (?, ?, ?, ?, ?, ?)", rows)
                return True
        return False


def _summarise(connection: sqlite3.Connection, start: int) -> list[tuple[float, ...]]:
    held: dict[tuple[str, str], dict[float, float]] = {}  # for how long each series had each value
    for frame in stored_frames(connection, start, ROLLED_UP, until=start + ROLLUP_SPAN):
        for subject, values in frame.values.items() if frame.elapsed else ():
            for signal in values.keys() & ROLLED_UP:
                times, value = held.setdefault((subject, signal), {}), float(values[signal])
                times[value] = times.get(value, 0.0) + frame.elapsed
    ids, rows = series_ids(connection), []
    for series, times in held.items():
        seconds = sum(times.values())
        mean = sum(value * time for value, time in times.items()) / seconds
        rows.append((ids[series], start, min(times), mean, max(times), seconds))
    return list(rows)


def _delete_old(database: Database, now: float, samples_kept: float, records_kept: float) -> int:
    """Returns the size that is left."""
    with database.transaction() as connection:
        connection.execute("DELETE FROM ticks WHERE time < ?", (now - samples_kept,))
        for table, which, kept in (
            ("samples", f"signal NOT IN {_LASTING}", samples_kept + REPEAT_EVERY),
            ("samples", f"signal IN {_LASTING}", records_kept + REPEAT_EVERY),
            ("rollups", "true", records_kept),
        ):
            query = f"DELETE FROM {table} WHERE series IN (SELECT id FROM series WHERE {which}) AND time < ?"
            connection.execute(query, (now - kept,))
        connection.execute(
            "DELETE FROM series WHERE NOT EXISTS (SELECT 1 FROM samples WHERE series = series.id)"
            " AND NOT EXISTS (SELECT 1 FROM rollups WHERE series = series.id)"
        )
        for table, column in {"requests": "time", "events": "time", "alerts": "ended", "outbox": "done"}.items():
            connection.execute(f"DELETE FROM {table} WHERE {column} < ?", (now - records_kept,))
        for table, column in {"bookmarks": "time", "outbox": "created", "silences": "until"}.items():
            connection.execute(f"DELETE FROM {table} WHERE {column} < ?", (now - RECORDS_KEPT,))
        # Python stops this pragma after its first page.
        for _ in range(connection.execute("PRAGMA freelist_count").fetchone()[0]):
            connection.execute("PRAGMA incremental_vacuum(1)")
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return int(connection.execute(query).fetchone()[0])
