"""The database's schema, and the steps that bring a released one up to it."""

import json
import sqlite3
from collections.abc import Callable
from contextlib import suppress

from llama_watchdog.model.export import Json
from llama_watchdog.runtimes.llama_server.masking import masked

VERSION = 12

_TABLES = """
    -- Times are Unix seconds. The daemon was watching at each tick, and at no other time.
    CREATE TABLE ticks (time REAL PRIMARY KEY, elapsed REAL NOT NULL) WITHOUT ROWID;

    CREATE TABLE series (
        id INTEGER PRIMARY KEY, subject TEXT NOT NULL, signal TEXT NOT NULL, UNIQUE (subject, signal)
    );
    -- A value stands until the series' next row. NULL is unknown.
    CREATE TABLE samples (
        series INTEGER NOT NULL REFERENCES series, time REAL NOT NULL, value, PRIMARY KEY (series, time)
    ) WITHOUT ROWID;
    -- A quarter of an hour of one numeric series, from `time` on. `seconds` is for how long it was known.
    CREATE TABLE rollups (
        series INTEGER NOT NULL REFERENCES series, time INTEGER NOT NULL,
        low REAL NOT NULL, mean REAL NOT NULL, high REAL NOT NULL, seconds REAL NOT NULL, PRIMARY KEY (series, time)
    ) WITHOUT ROWID;

    -- `signals` is a JSON object, keyed by signal name. Requests from schema 4 have no variant.
    -- `time` is its end, and `judged` the tick whose rules saw it: 0 for none, and NULL for the tick at `time`.
    CREATE TABLE requests (
        id INTEGER PRIMARY KEY, time REAL NOT NULL, subject TEXT NOT NULL, model TEXT, setup TEXT,
        signals TEXT NOT NULL, variant INTEGER REFERENCES variants, judged REAL
    );
    CREATE INDEX requests_by_time ON requests (time);
    CREATE TABLE events (id INTEGER PRIMARY KEY, time REAL NOT NULL, subject TEXT NOT NULL, signals TEXT NOT NULL);

    -- `finding` and `progress` are JSON objects: what it says, and its timers, windows and who was told.
    CREATE TABLE alerts (
        id INTEGER PRIMARY KEY, rule TEXT NOT NULL, subject TEXT NOT NULL, state TEXT NOT NULL,
        since REAL NOT NULL, ended REAL, finding TEXT NOT NULL, progress TEXT NOT NULL
    );
    CREATE UNIQUE INDEX active_alerts ON alerts (rule, subject) WHERE ended IS NULL;
    -- A NULL `subject` is every subject, and a NULL `until` is for good.
    CREATE TABLE silences (id INTEGER PRIMARY KEY, rule TEXT NOT NULL, subject TEXT, created REAL NOT NULL, until REAL);

    -- `target` is a digest of the URL, which may hold a token. `message` is a JSON object.
    CREATE TABLE outbox (
        id INTEGER PRIMARY KEY, created REAL NOT NULL, target TEXT NOT NULL, message TEXT NOT NULL,
        attempts INTEGER NOT NULL DEFAULT 0, error TEXT, done REAL
    );
    CREATE INDEX waiting ON outbox (target, id) WHERE done IS NULL;

    -- `settings` is a digest of `flags`, a JSON object keyed by signal name. `phase` is prefill or decode, and `depth`
    -- that of the phase's middle. `server` is the subject that the sample was learned from.
    CREATE TABLE baselines (
        id INTEGER PRIMARY KEY, time REAL NOT NULL, model TEXT NOT NULL, device TEXT NOT NULL, settings TEXT NOT NULL,
        phase TEXT NOT NULL, depth REAL NOT NULL, rate REAL NOT NULL, build TEXT, driver TEXT,
        flags TEXT NOT NULL DEFAULT '{}', server TEXT
    );
    CREATE INDEX baselines_by_setup ON baselines (model, device, settings);

    -- How far each log has been read. `position` is a JSON object.
    CREATE TABLE bookmarks (log TEXT PRIMARY KEY, time REAL NOT NULL, position TEXT NOT NULL);
"""
_TABLES_SINCE_8 = """
    -- What a model ran with. `flags` is a JSON object keyed by signal name.
    CREATE TABLE variants (id INTEGER PRIMARY KEY, build TEXT, driver TEXT, flags TEXT NOT NULL);

    -- How each server was last started, without its secrets, and what each tuning found. Both are JSON objects.
    CREATE TABLE commands (subject TEXT PRIMARY KEY, time REAL NOT NULL, command TEXT NOT NULL);
    CREATE TABLE tunings (id INTEGER PRIMARY KEY, time REAL NOT NULL, result TEXT NOT NULL);
"""
_FIGURES = """
    -- What is summed and plotted of each request, so that a long range need not parse `signals`. figures.py fills it.
    -- `estimated` and `at_least` are its marks, as keys between spaces.
    CREATE TABLE request_figures (
        time REAL NOT NULL, request INTEGER NOT NULL UNIQUE, subject TEXT NOT NULL, model TEXT, variant INTEGER,
        alone INTEGER, server_label TEXT, depth REAL, prompt_tokens REAL, generated_tokens REAL,
        prefill_baseline REAL, decode_baseline REAL, prefill_rate REAL, decode_rate REAL,
        estimated TEXT, at_least TEXT, needs_log INTEGER,
        took REAL NOT NULL, load REAL, queue REAL, cache REAL, prefill REAL, repeated REAL, decode REAL, other REAL,
        PRIMARY KEY (time, request)
    ) WITHOUT ROWID;
    CREATE TRIGGER request_deleted AFTER DELETE ON requests BEGIN
        DELETE FROM request_figures WHERE time = old.time AND request = old.id;
    END;
"""
_TABLES_SINCE_11 = """
    -- What an alert, named by its rule, subject and start, cost a request. NULL seconds are unknown.
    -- `gain` is how many times as fast `gain_of`, a phase or the whole request, would have been without it.
    CREATE TABLE charges (
        time REAL NOT NULL, request INTEGER NOT NULL, rule TEXT NOT NULL, subject TEXT NOT NULL, since REAL NOT NULL,
        seconds REAL, is_estimate INTEGER NOT NULL, is_partial INTEGER NOT NULL, gain REAL, gain_of TEXT,
        PRIMARY KEY (time, request, rule, subject, since)
    ) WITHOUT ROWID;
    CREATE TRIGGER charged_request_deleted AFTER DELETE ON requests BEGIN
        DELETE FROM charges WHERE time = old.time AND request = old.id;
    END;
    -- Settings that made a model slower, and are not advised again. `settings` is a Setback, in JSON.
    CREATE TABLE setbacks (model TEXT NOT NULL, settings TEXT NOT NULL, PRIMARY KEY (model, settings)) WITHOUT ROWID;
    CREATE TABLE lost_speeds (
        server TEXT NOT NULL, model TEXT NOT NULL, speeds TEXT NOT NULL, PRIMARY KEY (server, model)
    ) WITHOUT ROWID;
"""
_CLIENTS = """
    -- An alert's `client` is '' unless it is about one. A request has one client, so the key of `charges` still holds.
    ALTER TABLE alerts ADD COLUMN client TEXT NOT NULL DEFAULT '';
    DROP INDEX active_alerts;
    CREATE UNIQUE INDEX active_alerts ON alerts (rule, subject, client) WHERE ended IS NULL;
    ALTER TABLE charges ADD COLUMN client TEXT NOT NULL DEFAULT '';
    ALTER TABLE request_figures ADD COLUMN client TEXT;
"""

_WITHOUT_FIGURES = "DROP TRIGGER request_deleted; DROP TABLE request_figures;"
_FROM_4_TO_8 = """
    -- A sample's server is found by its request, if that is still kept.
    ALTER TABLE baselines ADD COLUMN server TEXT;
    UPDATE baselines SET server = (
        SELECT subject FROM request_figures WHERE request_figures.time = baselines.time
        AND abs(iif(baselines.phase = 'decode', decode_rate, prefill_rate) - baselines.rate) < 1e-6 * baselines.rate
    );
    ALTER TABLE requests ADD COLUMN variant INTEGER REFERENCES variants;
    DROP TRIGGER request_added;
    DROP TRIGGER request_deleted;
    DROP VIEW figures_of_requests;
    DROP TABLE request_figures;
"""


def _script(script: str, version: int) -> Callable[[sqlite3.Connection], object]:
    return lambda connection: connection.executescript(f"BEGIN; {script}; PRAGMA user_version = {version}; COMMIT;")


def _remove_secrets(connection: sqlite3.Connection) -> None:
    """Schema 8 has the same tables, but kept `env HF_TOKEN=...` and the values of flags that it did not know."""
    changes = connection.total_changes
    connection.execute("PRAGMA secure_delete = ON")
    for table, column in (("commands", "command"), ("tunings", "result")):
        for row, text in connection.execute(f"SELECT rowid, {column} FROM {table}").fetchall():
            with suppress(ValueError):  # one damaged row must not keep the database shut
                if (clean := json.loads(text, object_hook=_with_masked_command)) != json.loads(text):
                    connection.execute(f"UPDATE {table} SET {column} = ? WHERE rowid = ?", (json.dumps(clean), row))
    if connection.total_changes > changes:
        with suppress(sqlite3.OperationalError):  # pages keep stale copies of rows that moved; this needs free space
            connection.execute("VACUUM")
    connection.execute("PRAGMA user_version = 9")
    connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _add_charges(connection: sqlite3.Connection) -> None:
    from llama_watchdog.store.recharge import charge_stored_requests  # the engine is slow to import for `status`

    with connection:
        connection.executescript(f"BEGIN; {_WITHOUT_FIGURES} {_FIGURES} {_TABLES_SINCE_11} {_CLIENTS}")
        with suppress(ValueError, TypeError, KeyError):  # one damaged alert must not keep the database shut
            charge_stored_requests(connection)
        connection.execute("PRAGMA user_version = 12")


def _with_masked_command(item: Json) -> Json:
    return item | {key: list(masked(item[key])) for key in ("argv", "command") if isinstance(item.get(key), list)}


# By the version that each starts from, where 0 is an empty file. Each sets the version that it has reached.
STEPS = {
    0: _script(_TABLES + _TABLES_SINCE_8 + _FIGURES + _TABLES_SINCE_11 + _CLIENTS, VERSION),
    4: _script(_FROM_4_TO_8 + _TABLES_SINCE_8 + _FIGURES, 8),
    8: _remove_secrets,
    9: _script("ALTER TABLE requests ADD COLUMN judged REAL", 10),
    10: _add_charges,
    11: _script(_CLIENTS, 12),
}
