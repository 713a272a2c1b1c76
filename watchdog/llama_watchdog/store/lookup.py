"""Finds stored requests by period, rank and variant, and gives their ids."""

import json
import math
import sqlite3
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from llama_watchdog.model.marks import COUNT
from llama_watchdog.model.subjects import Subject
from llama_watchdog.store.figures import IN_PERIOD

_SHOWN = f"{IN_PERIOD} AND subject NOT IN (SELECT value FROM json_each(?3))"
_HAS_GAP = f"max(coalesce(instr(at_least, '{COUNT}'), 0) > 0)"
_MOST_CHANGES = 20  # of one model
_WHOSE = "coalesce(model, substr(subject, instr(subject, ':') + 1))"  # as Request.model_or_server has it


class Period(NamedTuple):
    since: float
    until: float = math.inf
    hidden: Sequence[Subject] = ()  # the servers whose requests are left out

    @property
    def arguments(self) -> tuple[float, float, str]:
        return self.since, self.until, json.dumps(self.hidden)


class StoredSpell(NamedTuple):
    """What a model did under one variant."""

    model: str
    variant: int | None
    since: float
    until: float
    subject: Subject | None  # None for any
    requests: int
    has_gap: bool


def count_requests(connection: sqlite3.Connection, period: Period) -> int:
    return int(connection.execute(f"SELECT count(*) {_SHOWN}", period.arguments).fetchone()[0])


def slowest_id(connection: sqlite3.Connection, since: float) -> int | None:
    id_: int | None = connection.execute(f"SELECT request, max(took) {IN_PERIOD}", (since, math.inf)).fetchone()[0]
    return id_


def last_ids(connection: sqlite3.Connection, since: float) -> list[int]:
    """Of each model's last request."""
    return [
        id_ for id_, _ in connection.execute(f"SELECT request, max(time) {IN_PERIOD} GROUP BY model", (since, math.inf))
    ]


def page_of_ids(
    connection: sqlite3.Connection, period: Period, by_duration: bool, skipped: int, most: int
) -> list[int]:
    """The latest or the longest first."""
    order = "took DESC, time DESC" if by_duration else "time DESC, request DESC"
    rows = connection.execute(
        f"SELECT request {_SHOWN} ORDER BY {order} LIMIT ?4 OFFSET ?5", (*period.arguments, most, skipped)
    )
    return [id_ for (id_,) in rows]


def load_spells(connection: sqlite3.Connection, period: Period) -> list[StoredSpell]:
    """Oldest first. A variant that comes back has another spell, unless variants take turns all the time."""
    query = (
        f"SELECT {_WHOSE}, variant, min(time), max(time), NULL, count(*), {_HAS_GAP} {_SHOWN} GROUP BY 1, 2 ORDER BY 3"
    )
    pooled: dict[str, list[StoredSpell]] = defaultdict(list)
    for spell in map(StoredSpell._make, connection.execute(query, period.arguments)):
        pooled[spell.model].append(spell)
    for model, spells in pooled.items():
        if any(later.since < earlier.until for earlier, later in pairwise(spells)):
            runs = _load_runs(connection, period, model)
            pooled[model] = runs if len(runs) <= len(spells) + _MOST_CHANGES else spells
    return sorted((spell for spells in pooled.values() for spell in spells), key=lambda spell: spell.since)


def _load_runs(connection: sqlite3.Connection, period: Period, model: str) -> list[StoredSpell]:
    """On one server, the two row numbers keep their distance for as long as the variant stays."""
    numbers = (
        f"row_number() OVER (PARTITION BY {by} ORDER BY time, request)" for by in ("subject", "subject, variant")
    )
    rows = f"SELECT time, subject, variant, at_least, {' - '.join(numbers)} AS run {_SHOWN} AND {_WHOSE} = ?4"
    query = f"SELECT ?4, variant, min(time), max(time), subject, count(*), {_HAS_GAP} FROM ({rows})"
    query += " GROUP BY subject, variant, run"
    return list(map(StoredSpell._make, connection.execute(query, (*period.arguments, model))))


def latest_ids(connection: sqlite3.Connection, period: Period, spell: StoredSpell, most: int) -> list[int]:
    """Oldest first."""
    query = f"SELECT request {_SHOWN} AND {_WHOSE} = ?4 AND variant IS ?5 AND subject = coalesce(?6, subject)"
    query += " ORDER BY time DESC LIMIT ?7"
    span = period._replace(since=spell.since, until=math.nextafter(spell.until, math.inf))
    arguments = (*span.arguments, spell.model, spell.variant, spell.subject, most)
    return [id_ for (id_,) in connection.execute(query, arguments)][::-1]
