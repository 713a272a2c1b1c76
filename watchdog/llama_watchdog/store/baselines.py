"""Keeps the speeds that baselines are made of. They are few, and are kept until reset."""

import json
import sqlite3
from dataclasses import astuple, replace
from functools import lru_cache
from itertools import starmap

from llama_watchdog.insight.baseline import Sample, Setup
from llama_watchdog.signals.samples import Values


def load_setups(connection: sqlite3.Connection) -> list[tuple[Setup, float]]:
    """Each with the time of its first sample."""
    query = "SELECT model, device, settings, min(time) FROM baselines GROUP BY 1, 2, 3 ORDER BY 1, 4"
    return [(Setup(*row[:3]), row[3]) for row in connection.execute(query)]


def load_samples(connection: sqlite3.Connection, setup: Setup) -> list[Sample]:
    rows = connection.execute(
        "SELECT phase, depth, rate, build, driver, flags FROM baselines"
        " WHERE model = ? AND device = ? AND settings = ? ORDER BY id",
        (setup.model, setup.device, setup.settings),
    )
    return list(starmap(_sample, rows))


@lru_cache(maxsize=1024)  # each request loads the same rows again
def _sample(phase: str, depth: float, rate: float, build: str | None, driver: str | None, flags: str) -> Sample:
    return Sample(phase, depth, rate, build, driver, _settings(flags))


@lru_cache(maxsize=64)  # a setup's samples nearly all have the same
def _settings(flags: str) -> Values:
    return dict(json.loads(flags))


def load_earlier_samples(connection: sqlite3.Connection, setup: Setup, fewest: int) -> list[Sample]:
    """Those of the same model and device, under the other settings that were last learned from."""
    row = connection.execute(
        "SELECT settings FROM baselines WHERE model = ? AND device = ? AND settings != ?"
        " GROUP BY settings HAVING count(*) >= ? ORDER BY max(id) DESC",
        (*astuple(setup), fewest),
    ).fetchone()
    return load_samples(connection, replace(setup, settings=row[0])) if row else []


def save_sample(connection: sqlite3.Connection, setup: Setup, sample: Sample, time: float) -> None:
    row = (time, *astuple(setup), *astuple(sample)[:-1], json.dumps(sample.settings))
    connection.execute("INSERT INTO baselines VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)


def delete_samples(connection: sqlite3.Connection, model: str | None) -> int:
    return connection.execute("DELETE FROM baselines WHERE model = coalesce(?, model)", (model,)).rowcount
