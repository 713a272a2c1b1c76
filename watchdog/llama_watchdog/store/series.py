"""Any signal's history, whichever way it is stored."""

import json
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, pairwise

from llama_watchdog.model.catalogue import SIGNALS
from llama_watchdog.model.marks import Marks
from llama_watchdog.model.points import Event
from llama_watchdog.model.subjects import Subject
from llama_watchdog.model.units import BOOLEAN, TEXT, Value
from llama_watchdog.store.curves import Curve, Grid, load_curves
from llama_watchdog.store.figures import COPIED, RATES
from llama_watchdog.store.frames import LOOK_BACK, stored_frames
from llama_watchdog.store.sums import load_marks


@dataclass(frozen=True)
class Series:
    subject: Subject
    signal: str
    points: Iterable[tuple[float, Value | None]]  # None begins a gap


def is_plotted(signal: str) -> bool:
    return SIGNALS[signal].unit != TEXT and not signal.startswith("event.")


def load_estimates(
    connection: sqlite3.Connection, grid: Grid, marks: Mapping[Subject, Marks] | None = None
) -> set[tuple[Subject, str]]:
    """The subjects and signals of which some values on the grid are estimates. `marks` spares reading them again."""
    marks = marks or load_marks(connection, grid.start, grid.end)
    live = connection.execute(
        "SELECT DISTINCT subject, value FROM series JOIN samples ON series = id"
        " WHERE signal = 'server.estimated' AND value IS NOT NULL AND time >= ? AND time < ?",
        (grid.start - LOOK_BACK, grid.end),
    )
    found = {(subject, f"server.{key}") for subject, keys in live for key in keys.split()}
    return found | {(subject, f"request.{key}") for subject, its in marks.items() for key in its.estimated}


def curves_of(connection: sqlite3.Connection, signals: Collection[str], grid: Grid) -> list[Curve]:
    """The curves of sampled and request signals, in the order of `signals`."""
    of_requests = (_request_curves(connection, signal, grid) for signal in signals if signal.startswith("request."))
    curves = [*chain.from_iterable(of_requests), *load_curves(connection, signals, grid)]
    return [curve for signal in signals for curve in curves if curve.signal == signal]


def _request_curves(connection: sqlite3.Connection, signal: str, grid: Grid) -> Iterable[Curve]:
    key, curves = signal.removeprefix("request."), dict[Subject, Curve]()
    table, value = ("request_figures", key) if key in (*COPIED, *RATES) else ("requests", _extracted(signal))
    query = f"""SELECT subject, CAST((time - ?1) / ?2 AS INTEGER), min(value), avg(value), max(value), count(*)
                FROM (SELECT subject, time, {value} AS value FROM {table} WHERE time >= ?1 AND time < ?3)
                WHERE value IS NOT NULL GROUP BY 1, 2"""
    for subject, *cell in connection.execute(query, (grid.start, grid.step, grid.end)):
        curves.setdefault(subject, Curve(subject, signal, grid.count)).add(*cell)
    return curves.values()


def _extracted(signal: str) -> str:
    return f"""json_extract(signals, '$."{signal}"')"""


def series_of(connection: sqlite3.Connection, signals: Collection[str], grid: Grid) -> list[Series]:
    """Numeric samples as means on the grid; each request, event and change of a text at its own time."""
    sampled = [signal for signal in signals if not signal.startswith(("request.", "event."))]
    curves = load_curves(connection, list(filter(is_plotted, sampled)), grid)
    found = [Series(each.subject, each.signal, _without_long_gaps(grid.times(), each.means())) for each in curves]
    changes: dict[tuple[Subject, str], list[tuple[float, Value | None]]] = {}
    for subject, signal, time, value in _changes(connection, [each for each in sampled if not is_plotted(each)], grid):
        changes.setdefault((subject, signal), []).append((time, value))
    found += [Series(*key, points) for key, points in changes.items()]
    found += [series for signal in signals if signal not in sampled for series in _points(connection, signal, grid)]
    return [series for signal in signals for series in found if series.signal == signal]


def _without_long_gaps(times: list[float], means: list[float | None]) -> list[tuple[float, Value | None]]:
    steps = zip(times, pairwise([None, *means]), strict=True)
    return [(time, mean) for time, (last, mean) in steps if (last, mean) != (None, None)]


def _points(connection: sqlite3.Connection, signal: str, grid: Grid) -> Iterator[Series]:
    """Their points are read as they are used, since there may be millions."""
    value, table = _extracted(signal), "requests" if signal.startswith("request.") else "events"
    source = f"FROM {table} WHERE time >= ? AND {value} IS NOT NULL"
    for (subject,) in connection.execute(f"SELECT DISTINCT subject FROM {table} WHERE time >= ?", (grid.start,)):
        rows = connection.execute(f"SELECT time, {value} {source} AND subject = ? ORDER BY time", (grid.start, subject))
        if first := rows.fetchone():
            points = chain([first], rows)
            is_boolean = SIGNALS[signal].unit == BOOLEAN
            yield Series(subject, signal, ((time, bool(each)) for time, each in points) if is_boolean else points)


def _changes(
    connection: sqlite3.Connection, signals: Collection[str], grid: Grid
) -> Iterator[tuple[Subject, str, float, Value | None]]:
    before: dict[tuple[Subject, str], Value] = {}
    for frame in stored_frames(connection, grid.start, signals) if signals else ():
        now = {
            (subject, name): values[name]
            for subject, values in frame.values.items()
            for name in values.keys() & signals
        }
        for key in before.keys() | now.keys() if now != before else ():
            if before.get(key) != now.get(key):
                yield *key, frame.time, now.get(key)
        before = now


def load_starts(connection: sqlite3.Connection, since: float) -> list[tuple[float, Subject]]:
    """When servers were started. For times before the oldest sample, load events stand in."""
    rows = connection.execute(
        "SELECT DISTINCT value, subject FROM series JOIN samples ON series = id"
        " WHERE signal = 'server.started' AND value >= ?",
        (since,),
    )
    (first,) = connection.execute("SELECT coalesce(min(time), 1e99) FROM ticks").fetchone()
    loads = [
        (time - float(point.values["event.load"]), point.subject)
        for time, point in _load_events(connection, since)
        if "event.load" in point.values and time < first
    ]
    return sorted([*rows, *loads])


def _load_events(connection: sqlite3.Connection, since: float) -> Iterator[tuple[float, Event]]:
    rows = connection.execute("SELECT time, subject, signals FROM events WHERE time >= ? ORDER BY time", (since,))
    return ((time, Event(subject, json.loads(signals))) for time, subject, signals in rows)
