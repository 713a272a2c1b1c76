"""Keeps what each alert cost each request. Every view of a cost sums these rows."""

import sqlite3
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from llama_watchdog.model.charge import LONGEST_LEAD_UP, AlertId, Charge
from llama_watchdog.model.marks import Cost
from llama_watchdog.model.points import Request

REVISED_WITHIN = 500  # requests; an older one keeps its charges
_LEAST_SHARE = 0.1  # of a request's time, for an alert to be called its cause
_LATEST = 5
_COST = "sum(seconds), max(is_estimate), max(is_partial)"
_ALERT = "rule, subject, client, since"
_CHARGE = f"{_ALERT}, seconds, is_estimate, is_partial, gain, gain_of"


class Billed(NamedTuple):
    cost: Cost
    latest: list[Charge]  # of those that lost time


def save_charges(connection: sqlite3.Connection, time: float, request: int, charges: Sequence[Charge]) -> None:
    """They replace those that the request had."""
    connection.execute("DELETE FROM charges WHERE time = ? AND request = ?", (time, request))
    rows = [
        (time, request, *alert, cost.time_lost, bool(cost.estimated), bool(cost.at_least), gain, gain_of)
        for alert, cost, gain, gain_of, _ in charges
    ]
    connection.executemany(
        f"INSERT INTO charges (time, request, {_CHARGE}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows
    )


def load_charges(connection: sqlite3.Connection, request: Request) -> list[Charge]:
    return _charges(connection, "time = ? AND request = ?", request.time, request.id)


def load_costs(connection: sqlite3.Connection, alerts: Iterable[AlertId]) -> dict[AlertId, Cost]:
    """All that each has cost."""
    costs = dict.fromkeys(alerts, Cost())
    starts = [since for *_, since in costs]
    query = f"SELECT {_ALERT}, {_COST} FROM charges WHERE time >= ? AND since <= ? GROUP BY {_ALERT}"
    rows = connection.execute(query, (min(starts) - LONGEST_LEAD_UP, max(starts))) if starts else ()
    return costs | {row[:4]: _cost(*row[4:]).told() for row in rows if row[:4] in costs}


def load_costs_by_rule(connection: sqlite3.Connection, since: float, until: float) -> dict[tuple[str, str], Cost]:
    """What the requests of a period lost, by rule and client."""
    rows = connection.execute(
        f"SELECT rule, client, {_COST} FROM charges WHERE time >= ? AND time < ? GROUP BY 1, 2", (since, until)
    )
    return {(rule, client): _cost(*cost).told() for rule, client, *cost in rows}


def load_bills(connection: sqlite3.Connection, alerts: Iterable[AlertId]) -> dict[AlertId, Billed]:
    latest = f"({_ALERT}) = (?, ?, ?, ?) AND seconds > 0 AND time >= ? ORDER BY time DESC LIMIT {_LATEST}"
    return {
        alert: Billed(cost, _charges(connection, latest, *alert, alert[-1] - LONGEST_LEAD_UP)[::-1])
        for alert, cost in load_costs(connection, alerts).items()
    }


def load_causes(connection: sqlite3.Connection, since: float, until: float) -> dict[int | None, str]:
    """By each request's id, the rule that cost it most, if that was a real part of its time."""
    query = f"""SELECT request, rule, max(seconds) FROM charges JOIN request_figures USING (time, request)
                WHERE time BETWEEN ? AND ? AND seconds > {_LEAST_SHARE} * took GROUP BY time, request"""
    return {request: rule for request, rule, _ in connection.execute(query, (since, until))}


def _charges(connection: sqlite3.Connection, condition: str, *arguments: object) -> list[Charge]:
    rows = connection.execute(f"SELECT {_CHARGE} FROM charges WHERE {condition}", arguments)
    return [Charge(row[:4], _cost(*row[4:7]), *row[7:]) for row in rows]


def _cost(seconds: float | None, is_estimate: int, is_partial: int) -> Cost:
    return Cost(time_lost=seconds, estimated=["time_lost"] * is_estimate, at_least=["time_lost"] * is_partial)
