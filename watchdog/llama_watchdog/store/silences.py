"""The rules that the owner does not want to hear of."""

import sqlite3
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from llama_watchdog.engine.alerts.alert import Alert
from llama_watchdog.engine.rules.rule import Finding
from llama_watchdog.model.subjects import Subject


@dataclass(frozen=True)
class Silence:
    id: int
    rule: str
    subject: Subject | None  # None means every subject
    created: float
    until: float | None  # None means for good

    def covers(self, finding: Finding) -> bool:
        return finding.rule == self.rule and (self.subject is None or self.subject in (finding.subject, finding.server))


def mark_silenced(alerts: Iterable[Alert], silences: Sequence[Silence]) -> None:
    for alert in alerts:
        alert.is_silenced = any(silence.covers(alert.finding) for silence in silences)


def load_silences(connection: sqlite3.Connection, now: float) -> list[Silence]:
    """The silences in force."""
    rows = connection.execute("SELECT * FROM silences WHERE until IS NULL OR until > ? ORDER BY id", (now,))
    return [Silence(*row) for row in rows]


def add_silence(
    connection: sqlite3.Connection, rule: str, subject: Subject | None, now: float, until: float | None
) -> Silence:
    """Replaces any silence for the same rule and subject."""
    connection.execute("DELETE FROM silences WHERE rule = ? AND subject IS ?", (rule, subject))
    cursor = connection.execute("INSERT INTO silences VALUES (NULL, ?, ?, ?, ?)", (rule, subject, now, until))
    return Silence(cursor.lastrowid or 0, rule, subject, now, until)


def remove_silence(connection: sqlite3.Connection, silence: Silence) -> None:
    connection.execute("DELETE FROM silences WHERE id = ?", (silence.id,))
