"""Finds stored requests by period, rank and variant, and gives their ids."""

import json
import math
import sqlite3
from collections.abc import Sequence
from typing import NamedTuple

from llama_watchdog.model.marks import COUNT
from llama_watchdog.model.subjects import Subject
from llama_watchdog.store.figures import IN_PERIOD

_SHOWN = f"{IN_PERIOD} AND subject NOT IN (SELECT value FROM json_each(?3))"
_WHOSE = "coalesce(model, substr(subject, instr(subject, ':') + 1))"  # as Request.model_or_server has it


class Period(NamedTuple):
    since: float
    until: float = math.inf
    hidden: Sequence[Subject] = ()  # the servers whose requests are left out

    @property
    def arguments(self) -> tuple[float, float, str]:
        return self.since, self.until, json.dumps(self.hidden)


class StoredSpell(NamedTuple):
    """All that a model did under one variant."""

    model: str
    variant: int | None
    since: float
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
    """In the order of their first use."""
    has_gap = f"max(coalesce(instr(at_least, '{COUNT}'), 0) > 0)"
    query = f"SELECT {_WHOSE}, variant, min(time), count(*), {has_gap} {_SHOWN} GROUP BY 1, 2 ORDER BY 3"
    return list(map(StoredSpell._make, connection.execute(query, period.arguments)))


def latest_ids(connection: sqlite3.Connection, period: Period, spell: StoredSpell, most: int) -> list[int]:
    """Oldest first."""
    query = f"SELECT request {_SHOWN} AND {_WHOSE} = ?4 AND variant IS ?5 ORDER BY time DESC LIMIT ?6"
    arguments = (*period._replace(since=spell.since).arguments, spell.model, spell.variant, most)
    return [id_ for (id_,) in connection.execute(query, arguments)][::-1]
