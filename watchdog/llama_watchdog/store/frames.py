"""Reads the history back as the frames that were saved."""

import json
import math
import sqlite3
from collections import deque
from collections.abc import Collection, Iterator

from llama_watchdog.model.catalogue import SIGNALS
from llama_watchdog.model.observation import Frame
from llama_watchdog.model.points import Point, point_of
from llama_watchdog.model.subjects import HOST, Subject, Values
from llama_watchdog.model.units import BOOLEAN
from llama_watchdog.store.history import REPEAT_EVERY, load_ticks

LOOK_BACK = REPEAT_EVERY + 360  # a repeat comes with the first tick that is due, and ticks can be 5 min apart


def stored_frames(
    connection: sqlite3.Connection, since: float, signals: Collection[str], until: float = math.inf
) -> Iterator[Frame]:
    """With only these sampled signals, beside those that say which subjects there are."""
    wanted = {*signals, "server.name", "gpu.name"} & SIGNALS.keys()
    series = {
        id_: (subject, signal, SIGNALS[signal].unit == BOOLEAN)
        for id_, subject, signal in connection.execute("SELECT id, subject, signal FROM series")
        if signal in wanted
    }
    samples = connection.execute(
        "SELECT time, series, value FROM samples"
        " WHERE series IN (SELECT value FROM json_each(?)) AND time >= ? AND time < ? ORDER BY time",
        (json.dumps(list(series)), since - LOOK_BACK, until),
    )
    points, sample = _points(connection, since, until), samples.fetchone()
    standing: dict[Subject, Values] = {}
    for time, elapsed in load_ticks(connection, since, until):
        while sample and sample[0] <= time:
            subject, signal, is_boolean = series[sample[1]]
            if sample[2] is None:
                standing.get(subject, {}).pop(signal, None)
            else:
                standing.setdefault(subject, {})[signal] = bool(sample[2]) if is_boolean else sample[2]
            sample = samples.fetchone()
        values = {subject: dict(known) for subject, known in standing.items() if known or subject == HOST}
        yield Frame(time, elapsed, values, _take_points(points, time))


def _points(connection: sqlite3.Connection, since: float, until: float) -> deque[tuple[float, Point]]:
    rows = connection.execute(
        "SELECT time, subject, signals, id FROM requests WHERE time >= ?1 AND time < ?2"
        " UNION ALL SELECT time, subject, signals, id FROM events WHERE time >= ?1 AND time < ?2 ORDER BY time, id",
        (since, until),
    )
    return deque((time, point_of(subject, json.loads(signals))) for time, subject, signals, _ in rows)


def _take_points(points: deque[tuple[float, Point]], time: float) -> list[Point]:
    """Those of this tick. Any before it were read from a log afterwards, and no rule saw them."""
    taken = []
    while points and points[0][0] <= time:
        at, point = points.popleft()
        taken += [point] if at == time else []
    return taken
