"""Keeps the speeds that baselines are made of. They are few, and are kept until reset."""

import sqlite3
from dataclasses import astuple

from llama_watchdog.insight.baseline import Sample, Setup


def load_setups(connection: sqlite3.Connection) -> list[tuple[Setup, float]]:
    """Each with the time of its first sample."""
    query = "SELECT model, device, settings, min(time) FROM baselines GROUP BY 1, 2, 3 ORDER BY 1, 4"
    return [(Setup(*row[:3]), row[3]) for row in connection.execute(query)]


def load_samples(connection: sqlite3.Connection, setup: Setup) -> list[Sample]:
    rows = connection.execute(
        "SELECT phase, depth, rate, build, driver FROM baselines"
        " WHERE model = ? AND device = ? AND settings = ? ORDER BY id",
        astuple(setup),
    )
    return [Sample(*row) for row in rows]


def save_sample(connection: sqlite3.Connection, setup: Setup, sample: Sample, time: float) -> None:
    row = (time, *astuple(setup), *astuple(sample))
    connection.execute("INSERT INTO baselines VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)


def delete_samples(connection: sqlite3.Connection, model: str | None) -> int:
    return connection.execute("DELETE FROM baselines WHERE model = coalesce(?, model)", (model,)).rowcount
