"""Keeps the speeds that baselines are made of. They are few, and are kept until reset."""

import json
import math
import sqlite3
from dataclasses import astuple, replace
from functools import lru_cache
from itertools import starmap

from llama_watchdog.derive.baseline import ENOUGH, Sample, Setup
from llama_watchdog.derive.regression import LostSpeed, Setback
from llama_watchdog.model.points import Variant
from llama_watchdog.model.subjects import Subject, Values

_OF_A_SETUP = "model = ? AND device = ? AND settings = ?"


def load_setups(connection: sqlite3.Connection) -> list[tuple[Setup, float]]:
    """Every setup that has samples, with the time of its first."""
    query = "SELECT model, device, settings, min(time) FROM baselines GROUP BY 1, 2, 3 ORDER BY 1, 4"
    return [(Setup(*row[:3]), row[3]) for row in connection.execute(query)]


def load_samples(connection: sqlite3.Connection, setup: Setup, until: float = math.inf) -> list[Sample]:
    rows = connection.execute(
        f"SELECT phase, depth, rate, build, driver, flags, server FROM baselines WHERE {_OF_A_SETUP} AND time <= ?"
        " ORDER BY id",
        (*astuple(setup), until),
    )
    return list(starmap(_sample, rows))


@lru_cache(maxsize=1024)  # each request loads the same rows again
def _sample(
    phase: str, depth: float, rate: float, build: str | None, driver: str | None, flags: str, server: str | None
) -> Sample:
    return Sample(phase, depth, rate, build, driver, json.loads(flags), server)


def load_earlier_samples(connection: sqlite3.Connection, setup: Setup, server: Subject) -> list[Sample]:
    """The samples of the same model and device, under the other settings that this server last learned with."""
    row = connection.execute(
        "SELECT settings FROM baselines WHERE model = ? AND device = ? AND settings != ? AND coalesce(server = ?, 1)"
        " GROUP BY settings HAVING count(*) >= ? ORDER BY max(id) DESC",
        (*astuple(setup), server, ENOUGH),
    ).fetchone()
    return load_samples(connection, replace(setup, settings=row[0])) if row else []


def load_undrafted_samples(connection: sqlite3.Connection, setup: Setup) -> list[Sample]:
    """The samples of the same model and device, under the settings without drafts that it last learned with."""
    row = connection.execute(
        "SELECT settings FROM baselines WHERE model = ? AND device = ? AND settings != ?"
        """ AND json_extract(flags, '$."config.draft_model"') IS NULL"""
        """ AND coalesce(json_extract(flags, '$."config.draft_type"'), 'none') = 'none' ORDER BY id DESC""",
        astuple(setup),
    ).fetchone()
    return load_samples(connection, replace(setup, settings=row[0])) if row else []


def had_samples(connection: sqlite3.Connection, model: str, before: float) -> bool:
    return bool(connection.execute("SELECT 1 FROM baselines WHERE model = ? AND time < ?", (model, before)).fetchone())


def save_sample(connection: sqlite3.Connection, setup: Setup, sample: Sample, time: float) -> None:
    figures = (sample.phase, sample.depth, sample.rate, sample.build, sample.driver)
    row = (time, *astuple(setup), *figures, json.dumps(sample.settings), sample.server)
    connection.execute("INSERT INTO baselines VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)


def rekey_samples(connection: sqlite3.Connection, old: Setup, new: Setup, settings: Values) -> None:
    """`settings` fills in those that the samples did not note, which would else look changed."""
    if connection.execute(f"SELECT 1 FROM baselines WHERE {_OF_A_SETUP}", astuple(old)).fetchone():  # spares a write
        query = f"UPDATE baselines SET settings = ?, flags = json_patch(?, flags) WHERE {_OF_A_SETUP}"
        connection.execute(query, (new.settings, json.dumps(settings), *astuple(old)))


def load_setbacks(connection: sqlite3.Connection) -> dict[str, list[Setback]]:
    """By model."""
    rows = connection.execute("SELECT model, json_group_array(json(settings)) FROM setbacks GROUP BY 1")
    return {model: list(starmap(Setback, json.loads(settings))) for model, settings in rows}


def save_setback(connection: sqlite3.Connection, model: str, setback: Setback) -> None:
    connection.execute("INSERT OR IGNORE INTO setbacks VALUES (?, ?)", (model, json.dumps(setback, sort_keys=True)))


def load_lost_speeds(connection: sqlite3.Connection, server: Subject, model: str) -> list[LostSpeed]:
    row = connection.execute(
        "SELECT speeds FROM lost_speeds WHERE server = ? AND model = ?", (server, model)
    ).fetchone()
    return [
        LostSpeed(phase, depth, rate, Variant(build, driver, tuple(map(tuple, flags))), hour)
        for phase, depth, rate, (build, driver, flags), hour in json.loads(row[0] if row else "[]")
    ]


def save_lost_speeds(connection: sqlite3.Connection, server: Subject, model: str, lost: list[LostSpeed]) -> None:
    connection.execute("INSERT OR REPLACE INTO lost_speeds VALUES (?, ?, ?)", (server, model, json.dumps(lost)))


def delete_samples(connection: sqlite3.Connection, model: str | None) -> int:
    """And what rests on them."""
    for table in ("setbacks", "lost_speeds"):
        connection.execute(f"DELETE FROM {table} WHERE model = coalesce(?, model)", (model,))
    return connection.execute("DELETE FROM baselines WHERE model = coalesce(?, model)", (model,)).rowcount
