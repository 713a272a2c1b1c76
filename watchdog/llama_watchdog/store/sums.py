"""Sums and medians over the stored requests of a period, which SQL works out."""

import math
import sqlite3
from array import array
from collections.abc import Iterator, Sequence
from statistics import median
from typing import Any, NamedTuple

from llama_watchdog.model.account import ACCOUNT_KEYS, Account
from llama_watchdog.model.marks import Marks
from llama_watchdog.model.points import FOR_FIGURES
from llama_watchdog.model.subjects import Subject
from llama_watchdog.store.figures import IN_PERIOD, MARKS, read_marks

_PARTS = ", ".join(f"sum({part})" for part in Account._fields)
# As Request.rate has it.
_RATES = [
    f"iif({tokens} < {FOR_FIGURES[phase]}, NULL, {phase}_rate)"
    for phase, tokens in (("prefill", "prompt_tokens"), ("decode", "generated_tokens"))
]


class Work(NamedTuple):
    model: str | None
    requests: int
    prompt_tokens: float | None
    generated_tokens: float | None
    prefill_rate: float | None
    decode_rate: float | None
    marks: Marks


class Band(NamedTuple):
    model: str | None
    variant: int | None
    first: float  # the time of its first request
    depth_from: float | None
    depth_to: float | None
    requests: int
    prefill_rate: float | None
    decode_rate: float | None
    marks: Marks


class _Median:
    """Of the values that are preferred, if there are any."""

    def __init__(self) -> None:
        self._others, self._preferred = array("d"), array("d")

    def step(self, value: float | None, is_preferred: int | None) -> None:
        if value is not None:
            (self._preferred if is_preferred else self._others).append(value)

    def finalize(self) -> float | None:
        return median(values) if (values := self._preferred or self._others) else None


def _with_median(connection: sqlite3.Connection) -> sqlite3.Connection:
    connection.create_aggregate("median_of", 2, _Median)  # type: ignore[arg-type]  # typed for whole numbers alone
    return connection


def _marked(rows: sqlite3.Cursor) -> Iterator[tuple[Any, ...]]:
    """Rows that end in MARKS."""
    return ((*row, read_marks(estimated, at_least)) for *row, estimated, at_least in rows)


def load_work(connection: sqlite3.Connection, since: float, until: float) -> list[Work]:
    """Each model's, in the order of their first use."""
    medians = ", ".join(f"median_of({rate}, true)" for rate in _RATES)
    query = f"""SELECT model, count(*), sum(prompt_tokens), sum(generated_tokens), {medians},
                {MARKS} {IN_PERIOD} GROUP BY 1 ORDER BY min(time)"""
    return list(map(Work._make, _marked(_with_median(connection).execute(query, (since, until)))))


def load_bands(connection: sqlite3.Connection, since: float, edges: Sequence[int]) -> list[Band]:
    """Each model's and variant's median speeds between the edges of depth. Requests that ran alone are preferred."""
    medians = ", ".join(f"median_of({rate}, alone)" for rate in _RATES)
    band = " + ".join(f"(depth > {edge})" for edge in edges)
    query = f"""SELECT model, variant, min(time), min(depth), max(depth), count(*), {medians}, {MARKS}
                {IN_PERIOD} GROUP BY 1, 2, {band} ORDER BY min(depth)"""
    return list(map(Band._make, _marked(_with_median(connection).execute(query, (since, math.inf)))))


def load_account(connection: sqlite3.Connection, since: float, until: float) -> tuple[Account, Marks]:
    ((*parts, marks),) = _marked(connection.execute(f"SELECT {_PARTS}, {MARKS} {IN_PERIOD}", (since, until)))
    return Account._make(parts), marks.of(sums=ACCOUNT_KEYS)


def load_clients(connection: sqlite3.Connection, since: float, until: float) -> list[tuple[Any, ...]]:
    """Each client with its count of requests, their seconds, those of them in reading again, and their marks."""
    query = f"""SELECT client, count(*), sum(took), sum(repeated), {MARKS} {IN_PERIOD} AND client IS NOT NULL
                GROUP BY 1 ORDER BY 3 DESC"""
    return list(_marked(connection.execute(query, (since, until))))


def load_marks(connection: sqlite3.Connection, since: float, until: float) -> dict[Subject, Marks]:
    """Of each server's requests."""
    rows = _marked(connection.execute(f"SELECT subject, {MARKS} {IN_PERIOD} GROUP BY 1", (since, until)))
    return {row[0]: row[1] for row in rows}


def load_unlogged(connection: sqlite3.Connection, since: float, until: float) -> list[Subject]:
    """The servers whose requests have unknown figures for lack of a log."""
    return [row[0] for row in connection.execute(f"SELECT DISTINCT subject {IN_PERIOD} AND needs_log", (since, until))]


def load_mix(connection: sqlite3.Connection, since: float, model: str | None) -> list[float]:
    """Of replies: their count, mean prompt and reply, and prompt and depth by the token. 0 is unknown."""
    query = f"""SELECT count(*), avg(prompt_tokens), avg(generated_tokens),
                sum(prompt_tokens * prompt_tokens) / sum(prompt_tokens),
                sum(depth * generated_tokens) / sum(generated_tokens * (depth IS NOT NULL))
                {IN_PERIOD} AND generated_tokens > 0 AND (?3 IS NULL OR model = ?3)"""
    return [each or 0 for each in connection.execute(query, (since, math.inf, model)).fetchone()]


def load_deepest(connection: sqlite3.Connection, now: float) -> dict[str, float]:
    """Each model's longest chat of the last week."""
    rows = connection.execute(f"SELECT model, max(depth) {IN_PERIOD} GROUP BY 1", (now - 7 * 86400, math.inf))
    return {model: depth for model, depth in rows if model and depth}
