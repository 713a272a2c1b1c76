"""What people called a subject, and what started it."""

import sqlite3
from collections import defaultdict

from llama_watchdog.model.subjects import Subject, name_of
from llama_watchdog.store.figures import IN_PERIOD


def load_last(connection: sqlite3.Connection, subject: Subject, signal: str) -> str | None:
    """The last known value of a sampled text."""
    row = connection.execute(
        "SELECT value FROM series JOIN samples ON series = id"
        " WHERE subject = ? AND signal = ? AND value IS NOT NULL ORDER BY time DESC LIMIT 1",
        (subject, signal),
    ).fetchone()
    return str(row[0]) if row else None


def load_label(connection: sqlite3.Connection, subject: Subject) -> str:
    """Its last label."""
    labels = (load_last(connection, subject, signal) for signal in ("server.label", "gpu.label", "gpu.name"))
    return next(filter(None, labels), name_of(subject))


def load_served_as(connection: sqlite3.Connection, since: float, until: float) -> dict[Subject, list[str]]:
    """The labels under which each server took a period's requests, in order. A swap of models changes the label."""
    query = f"SELECT subject, server_label {IN_PERIOD} AND server_label IS NOT NULL GROUP BY 1, 2 ORDER BY min(time)"
    labels = defaultdict(list)
    for subject, label in connection.execute(query, (since, until)):
        labels[subject].append(label)
    return dict(labels)
