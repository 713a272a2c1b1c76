"""Opens the SQLite database and brings its schema up to date."""

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

FILE_NAME = "watchdog.db"

# Entry N takes the schema from version N to N + 1. A released entry never changes: add another.
MIGRATIONS = [
    """
    -- Times are Unix seconds. The daemon was watching at each tick, and at no other time.
    CREATE TABLE ticks (time REAL PRIMARY KEY, elapsed REAL NOT NULL) WITHOUT ROWID;

    CREATE TABLE series (
        id INTEGER PRIMARY KEY, subject TEXT NOT NULL, signal TEXT NOT NULL, UNIQUE (subject, signal)
    );
    -- A value stands until the series' next row. NULL is unknown.
    CREATE TABLE samples (
        series INTEGER NOT NULL REFERENCES series, time REAL NOT NULL, value, PRIMARY KEY (series, time)
    ) WITHOUT ROWID;

    -- `signals` is a JSON object, keyed by signal name.
    CREATE TABLE requests (
        id INTEGER PRIMARY KEY, time REAL NOT NULL, subject TEXT NOT NULL, model TEXT, setup TEXT, signals TEXT NOT NULL
    );
    CREATE INDEX requests_by_time ON requests (time);
    CREATE TABLE events (id INTEGER PRIMARY KEY, time REAL NOT NULL, subject TEXT NOT NULL, signals TEXT NOT NULL);

    -- `finding` and `progress` are JSON objects: what it says, and its timers, windows and who was told.
    CREATE TABLE alerts (
        id INTEGER PRIMARY KEY, rule TEXT NOT NULL, subject TEXT NOT NULL, state TEXT NOT NULL,
        since REAL NOT NULL, ended REAL, finding TEXT NOT NULL, progress TEXT NOT NULL
    );
    CREATE UNIQUE INDEX active_alerts ON alerts (rule, subject) WHERE ended IS NULL;

    -- `target` is a digest of the URL, which may hold a token. `message` is a JSON object.
    CREATE TABLE outbox (
        id INTEGER PRIMARY KEY, created REAL NOT NULL, target TEXT NOT NULL, message TEXT NOT NULL,
        attempts INTEGER NOT NULL DEFAULT 0, error TEXT, done REAL
    );
    CREATE INDEX waiting ON outbox (target, id) WHERE done IS NULL;

    -- `settings` is a digest; `phase` is prefill or decode; `depth` is that of the phase's middle.
    CREATE TABLE baselines (
        id INTEGER PRIMARY KEY, time REAL NOT NULL, model TEXT NOT NULL, device TEXT NOT NULL, settings TEXT NOT NULL,
        phase TEXT NOT NULL, depth REAL NOT NULL, rate REAL NOT NULL, build TEXT, driver TEXT
    );
    CREATE INDEX baselines_by_setup ON baselines (model, device, settings);

    -- How far each log has been read. `position` is a JSON object.
    CREATE TABLE bookmarks (log TEXT PRIMARY KEY, time REAL NOT NULL, position TEXT NOT NULL);
    """,
]


class StoreError(Exception):
    """The state cannot be used. Its text is for the user."""


class Database:
    """One connection, which the daemon's threads take in turn."""

    def __init__(self, state_dir: Path) -> None:
        self.path = state_dir / FILE_NAME
        self._lock = threading.Lock()
        try:
            os.close(os.open(self.path, os.O_CREAT | os.O_RDWR, 0o600))
            self._connection = sqlite3.connect(self.path, timeout=2, isolation_level=None, check_same_thread=False)
            self._migrate()
        except (OSError, sqlite3.Error) as error:
            raise StoreError(f"{self.path}: cannot be opened: {error}") from None

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            self._connection.execute("BEGIN")
            with self._connection:
                yield self._connection

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def _migrate(self) -> None:
        connection = self._connection
        version = connection.execute("PRAGMA user_version").fetchone()[0]
        if version > len(MIGRATIONS):
            connection.close()
            raise StoreError(f"{self.path}: written by a newer llama-watchdog (schema {version}); upgrade to open it")
        if version == 0:
            connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
        connection.execute("PRAGMA journal_mode = WAL")
        for number, script in enumerate(MIGRATIONS[version:], start=version + 1):
            connection.executescript(f"BEGIN; {script}; PRAGMA user_version = {number}; COMMIT;")
