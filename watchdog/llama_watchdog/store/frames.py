"""Reads the history back as the frames that were saved."""

import json
import math
import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterator

from llama_watchdog.model.catalogue import SIGNALS
from llama_watchdog.model.observation import Frame
from llama_watchdog.model.points import Event, Point
from llama_watchdog.model.subjects import HOST, Subject, Values
from llama_watchdog.model.units import BOOLEAN
from llama_watchdog.store.history import REPEAT_EVERY, load_judged, load_ticks

LOOK_BACK = REPEAT_EVERY + 360  # a repeat comes with the first tick that is due, and ticks can be 5 min apart


def stored_frames(
    connection: sqlite3.Connection, since: float, signals: Collection[str], until: float = math.inf
) -> Iterator[Frame]:
    """The frames have only these sampled signals, which of them are estimates, and the names of servers and GPUs."""
    wanted = {*signals, "server.estimated", "server.name", "gpu.name", "gpu.label"} & SIGNALS.keys()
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
        yield Frame(time, elapsed, values, points.pop(time, []))


def _points(connection: sqlite3.Connection, since: float, until: float) -> dict[float, list[Point]]:
    """By tick. An event whose time is no tick's was read from a log afterwards, and no rule saw it."""
    points: dict[float, list[Point]] = defaultdict(list)
    for tick, request in load_judged(connection, since, until):
        points[tick].append(request)
    query = "SELECT time, subject, signals FROM events WHERE time >= ? AND time < ? ORDER BY id"
    for time, subject, signals in connection.execute(query, (since, until)):
        points[time].append(Event(subject, json.loads(signals)))
    return points
