"""Databases that are old, newer or damaged."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from llama_watchdog.store.alerts import load_active_alerts
from llama_watchdog.store.baselines import load_samples, load_setups
from llama_watchdog.store.database import FILE_NAME, Database, StoreError
from llama_watchdog.store.frames import stored_frames
from llama_watchdog.store.migrations import STEPS, VERSION
from llama_watchdog.store.outbox import Outbox
from llama_watchdog.store.silences import load_silences
from llama_watchdog.store.sums import load_account
from llama_watchdog.store.tunings import load_last_command, load_tunings


def from_sample(folder, version):
    """Each sample is a dump of what the code of that version wrote."""
    with closing(sqlite3.connect(folder / FILE_NAME)) as connection:
        connection.executescript((Path(__file__).with_name("samples") / f"schema-{version}.sql").read_text())
    return folder / FILE_NAME


@pytest.mark.parametrize("version", [*sorted(STEPS)[1:], VERSION])
def test_each_schema_version_opens_whole(tmp_path, version):
    from_sample(tmp_path, version)
    with closing(Database(tmp_path, is_owner=True)) as database:
        assert [row.message.title for row in Outbox(database, "target").waiting()] == ["Small steps"]
        with database.transaction() as connection:
            assert connection.execute("PRAGMA user_version").fetchone() == (VERSION,)
            (alert,), ((setup, _),) = load_active_alerts(connection), load_setups(connection)
            assert (alert.rule, alert.told, alert.finding.settings["ubatch"]) == ("small-batch", {"target"}, "512")
            assert [sample.rate for sample in load_samples(connection, setup)] == [40]
            assert connection.execute("SELECT depth FROM request_figures").fetchall() == [(900,)]
            first, second = stored_frames(connection, 0, ["server.busy"])
    assert (first.values["server:a"]["server.busy"], second.points[0].values["request.depth"]) == (True, 900)


def test_the_requests_of_schema_9_get_the_new_figures_and_its_silences_stay(tmp_path):
    signals = {"request.duration": 9, "request.cache_swap_time": 4, "request.estimated": "duration"}
    with closing(sqlite3.connect(from_sample(tmp_path, 9))) as connection, connection:
        connection.execute("UPDATE requests SET signals = ?", (json.dumps(signals),))
    with closing(Database(tmp_path)) as database, database.transaction() as connection:
        account, marks = load_account(connection, 0, 2e9)
        assert [silence.rule for silence in load_silences(connection, 2e9)] == ["gpu-power-cap"]
    assert (account.cache, account.other, marks.estimated) == (4, 5, ["duration", "account.other"])


def layout(folder):
    with closing(Database(folder)) as database, database.transaction() as connection:
        names = connection.execute("SELECT type, name FROM sqlite_master").fetchall()
        return {name: (kind, connection.execute(f"PRAGMA table_info({name})").fetchall()) for kind, name in names}


@pytest.mark.parametrize("version", sorted(STEPS)[1:])
def test_an_upgraded_one_has_the_tables_of_a_new_one(tmp_path, version):
    from_sample(tmp_path, version)
    (tmp_path / "new").mkdir()
    assert layout(tmp_path) == layout(tmp_path / "new")


def test_secrets_that_schema_8_kept_are_gone_from_the_files_and_the_rest_stays(tmp_path):
    typed = "env HF_TOKEN=hf_zebra CUDA_VISIBLE_DEVICES=1 nice -n 5 llama-server -m m.gguf --grammar zebra -ub 256"
    tuning = {"model": "m", "command": typed.split(), "offer": {"command": typed.split()}, "notes": ["x" * 900]}
    command = {"launch": {"argv": typed.split()[6:], "variables": [], "features": None, "home": None}}
    with closing(sqlite3.connect(from_sample(tmp_path, 8))) as connection, connection:
        connection.execute("PRAGMA secure_delete = OFF")
        connection.executemany("INSERT INTO tunings VALUES (NULL, 1, ?)", [(json.dumps(tuning),)] * 40)
        connection.execute(
            "INSERT INTO commands VALUES ('server:gone', 1, ?)", (json.dumps(command | {"x": "y" * 9000}),)
        )
        connection.execute("INSERT INTO commands VALUES ('server:a', 2, ?)", (json.dumps(command),))
        connection.execute("DELETE FROM commands WHERE time = 1")

    with closing(Database(tmp_path, is_owner=True)) as database, database.transaction() as connection:
        assert [path.name for path in tmp_path.glob("*.db*") if b"zebra" in path.read_bytes()] == []
        clean = typed.replace("hf_zebra", "***").replace("zebra", "***").split()
        assert load_tunings(connection, 0) == [tuning | {"command": clean, "offer": {"command": clean}}] * 40
        assert load_last_command(connection).launch.argv == tuple(clean[6:])


def test_one_that_no_release_wrote_is_refused_untouched(tmp_path):
    with closing(sqlite3.connect(path := from_sample(tmp_path, 4))) as connection:
        connection.execute("PRAGMA user_version = 6")
    content = path.read_bytes()
    with pytest.raises(StoreError, match=r"between two releases \(schema 6\)"):
        Database(tmp_path, is_owner=True)
    assert path.read_bytes() == content


def test_a_newer_one_is_refused_untouched_and_an_older_one_in_use_is_left_as_it_is(tmp_path):
    path = from_sample(tmp_path, 4)
    with pytest.raises(StoreError, match="older llama-watchdog"):
        Database(tmp_path, may_migrate=False)
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("PRAGMA user_version").fetchone() == (4,)
        connection.execute("PRAGMA user_version = 999")
    content = path.read_bytes()
    with pytest.raises(StoreError, match="newer llama-watchdog"):
        Database(tmp_path, is_owner=True)
    assert (path.read_bytes(), list(tmp_path.glob("*.db*"))) == (content, [path])


@pytest.mark.parametrize(
    "spoil",
    [
        lambda data: b"not a database" * 99,
        lambda data: data[:9000],
        lambda data: data[:8192] + b"U" * (len(data) - 8192),
    ],
    ids=["garbage", "cut short", "overwritten"],
)
def test_a_damaged_one_is_set_aside_by_the_daemon_alone(tmp_path, spoil):
    path = from_sample(tmp_path, VERSION)
    damaged = spoil(path.read_bytes())
    for _ in range(2):
        path.write_bytes(damaged)
        with closing(Database(tmp_path, is_owner=True)) as database, database.transaction() as connection:
            assert (database.set_aside.read_bytes(), load_active_alerts(connection)) == (damaged, [])
    assert len(list(tmp_path.glob("*.damaged-*"))) == 2

    path.write_bytes(b"not a database" * 99)
    with pytest.raises(StoreError, match="cannot be opened"):
        Database(tmp_path)


def test_damage_that_shows_later_is_set_aside_too(tmp_path):
    path = from_sample(tmp_path, VERSION)
    with closing(Database(tmp_path, is_owner=True)) as database:
        with path.open("r+b") as file:
            file.seek(8192)
            file.write(b"U" * (path.stat().st_size - 8192))
        with closing(sqlite3.connect(path)) as other:
            other.execute("PRAGMA application_id = 1")  # any write drops the first connection's cache
        with pytest.raises(sqlite3.DatabaseError), database.transaction() as connection:
            load_active_alerts(connection)
        with database.transaction() as connection:
            assert (database.set_aside.exists(), load_active_alerts(connection)) == (True, [])
