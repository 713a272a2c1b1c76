"""Any signal's history, whichever way it is stored."""

import json
import sqlite3
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise

from llama_watchdog.model.catalogue import SIGNALS
from llama_watchdog.model.points import FOR_PLOTS, Event
from llama_watchdog.model.subjects import Subject
from llama_watchdog.model.units import TEXT, Value
from llama_watchdog.store.curves import Curve, Grid, load_curves
from llama_watchdog.store.frames import stored_frames
from llama_watchdog.store.history import load_requests

_PHASES = {"request.prefill_rate": "prefill", "request.decode_rate": "decode"}


@dataclass(frozen=True)
class Series:
    subject: Subject
    signal: str
    points: list[tuple[float, Value | None]]  # None begins a gap


def is_plotted(signal: str) -> bool:
    return SIGNALS[signal].unit != TEXT and not signal.startswith("event.")


def curves_of(connection: sqlite3.Connection, signals: Collection[str], grid: Grid) -> list[Curve]:
    """The curves of sampled and request signals, in the order of `signals`."""
    of_requests: dict[tuple[Subject, str], Curve] = {}
    wanted = [signal for signal in signals if signal.startswith("request.")]
    for request in load_requests(connection, grid.start, grid.end) if wanted else ():
        for signal in request.values.keys() & wanted:
            if signal not in _PHASES or request.rate(_PHASES[signal], FOR_PLOTS):
                curve = of_requests.setdefault((request.subject, signal), Curve(request.subject, signal, grid.count))
                value = float(request.values[signal])
                curve.add(int((request.time - grid.start) // grid.step), value, value, value, 1)
    curves = [*of_requests.values(), *load_curves(connection, signals, grid)]
    return [curve for signal in signals for curve in curves if curve.signal == signal]


def series_of(connection: sqlite3.Connection, signals: Collection[str], grid: Grid) -> list[Series]:
    """Numeric samples as means on the grid; each request, event and change of a text at its own time."""
    found: dict[tuple[Subject, str], list[tuple[float, Value | None]]] = {}
    sampled = [signal for signal in signals if not signal.startswith(("request.", "event."))]
    for curve in load_curves(connection, list(filter(is_plotted, sampled)), grid):
        found[curve.subject, curve.signal] = _without_long_gaps(grid.times(), curve.means())
    texts = [signal for signal in sampled if not is_plotted(signal)]
    for subject, signal, time, value in [*_points(connection, signals, grid), *_changes(connection, texts, grid)]:
        found.setdefault((subject, signal), []).append((time, value))
    return [Series(*key, points) for signal in signals for key, points in found.items() if key[1] == signal]


def _without_long_gaps(times: list[float], means: list[float | None]) -> list[tuple[float, Value | None]]:
    steps = zip(times, pairwise([None, *means]), strict=True)
    return [(time, mean) for time, (last, mean) in steps if (last, mean) != (None, None)]


def _points(
    connection: sqlite3.Connection, signals: Collection[str], grid: Grid
) -> Iterator[tuple[Subject, str, float, Value | None]]:
    has_requests = any(signal.startswith("request.") for signal in signals)
    requests = ((each.time, each) for each in load_requests(connection, grid.start)) if has_requests else ()
    for time, point in chain(requests, _load_events(connection, grid.start)):
        yield from ((point.subject, name, time, point.values[name]) for name in point.values.keys() & signals)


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
