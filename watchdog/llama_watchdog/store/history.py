"""Keeps frames: samples as their changes, and every request and event."""

import json
import math
import sqlite3
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from llama_watchdog.model.bookmarks import Bookmark
from llama_watchdog.model.charge import Charge
from llama_watchdog.model.observation import Frame
from llama_watchdog.model.points import PastPoint, Point, Request, Variant
from llama_watchdog.model.subjects import Subject, Values
from llama_watchdog.model.units import Value
from llama_watchdog.store.charges import REVISED_WITHIN, save_charges
from llama_watchdog.store.database import Database
from llama_watchdog.store.figures import add_figures

# Every value is written again this often, so that old rows can be deleted without losing one that still stands.
REPEAT_EVERY = 900.0
MOST_UNSAVED_FRAMES, MOST_UNSAVED_RECORDS = 1000, 20_000
_MOST_LATE = 300  # seconds between a request's end and its tick, so that the index of times can find it

Series = tuple[Subject, str]
Bookmarks = dict[str, Bookmark]
Charged = tuple[Request, list[Charge]]


class _Record(NamedTuple):
    """A request or an event, with what its server ran at the tick, for a request that does not say."""

    time: float
    judged: float  # the tick whose rules saw it, or 0
    point: Point
    model: Value | None
    setup: Value | None


class History:
    """Frames are gathered in memory and saved together, to spare the disk. While it is full, samples give way first."""

    def __init__(self, database: Database) -> None:
        self.dropped: Counter[str] = Counter()  # by kind
        self._database = database
        self._frames: list[Frame] = []
        self._records: list[_Record] = []
        self._bookmarks: Bookmarks = {}
        self._charged: list[Charged] = []
        # The latest saved requests with their rows, by identity, since two requests can be alike in every figure.
        self._rows: dict[int, tuple[Point, int]] = {}
        self._adding, self._saving = threading.Lock(), threading.Lock()
        self._repeated_at = float("-inf")
        with database.transaction() as connection:
            self._standing = _standing_values(connection)

    def add(
        self,
        frame: Frame,
        past: Sequence[PastPoint] = (),
        bookmarks: Bookmarks | None = None,
        charged: Sequence[Charged] = (),
    ) -> None:
        points = [(item.time, 0.0, item.point) for item in past if item.is_new]
        points += [(frame.time, frame.time, each) for each in frame.points]
        with self._adding:
            if len(self._frames) < MOST_UNSAVED_FRAMES:
                self._frames.append(frame)
            else:
                self.dropped["sample"] += 1
            has_room = len(self._records) < MOST_UNSAVED_RECORDS  # a log's backlog is never cut in two
            for time, judged, point in points:
                server = frame.values.get(point.subject, {})
                if has_room:
                    model, setup = server.get("model.name"), server.get("server.setup")
                    self._records.append(_Record(time, judged, point, model, setup))
                else:
                    self.dropped["request" if point.is_request else "event"] += 1
            self._bookmarks |= bookmarks or {}
            self._charged += charged if has_room else ()

    def save(self) -> None:
        """Requests and events go first, so that they get what little room there is."""
        with self._saving:
            self._save_records()
            self._save_frames()

    def _save_records(self) -> None:
        """A log's bookmark is saved with the requests before it, so that a crash neither loses nor repeats one."""
        with self._adding:
            records, bookmarks, charged = self._records[:], dict(self._bookmarks), self._charged[:]
        with self._database.transaction() as connection:
            saved = dict(self._rows)
            for record in records:
                if row := _save_record(connection, record):
                    saved[id(record.point)] = record.point, row
            for request, charges in charged:
                if id(request) in saved:
                    save_charges(connection, request.time, saved[id(request)][1], charges)
            add_figures(connection)
            rows = [(log, mark["time"], json.dumps(mark["position"])) for log, mark in bookmarks.items()]
            connection.executemany("INSERT OR REPLACE INTO bookmarks VALUES (?, ?, ?)", rows)
        self._rows = dict(list(saved.items())[-REVISED_WITHIN:])
        with self._adding:
            del self._records[: len(records)], self._charged[: len(charged)]
            self._bookmarks = {log: mark for log, mark in self._bookmarks.items() if mark is not bookmarks.get(log)}

    def _save_frames(self) -> None:
        frames, standing, repeated_at = self._frames[:], self._standing, self._repeated_at
        with self._database.transaction() as connection:
            ids = series_ids(connection)
            for frame in frames:
                repeat = abs(frame.time - repeated_at) >= REPEAT_EVERY
                repeated_at = frame.time if repeat else repeated_at
                _save_samples(connection, frame, _changes(standing, frame, repeat), ids)
                standing = frame.values
        self._standing, self._repeated_at = standing, repeated_at
        del self._frames[: len(frames)]


def series_ids(connection: sqlite3.Connection) -> dict[Series, int]:
    return {(subject, signal): id_ for id_, subject, signal in connection.execute("SELECT * FROM series")}


def load_ticks(connection: sqlite3.Connection, since: float, until: float) -> Iterator[tuple[float, float]]:
    """Each tick's time, and the seconds that it covers."""
    return connection.execute("SELECT time, elapsed FROM ticks WHERE time >= ? AND time < ? ORDER BY 1", (since, until))


def last_tick(connection: sqlite3.Connection) -> float:
    """0 if there is none."""
    return float(connection.execute("SELECT coalesce(max(time), 0) FROM ticks").fetchone()[0])


def load_bookmarks(connection: sqlite3.Connection) -> Bookmarks:
    rows = connection.execute("SELECT log, time, position FROM bookmarks")
    return {log: {"time": time, "position": json.loads(position)} for log, time, position in rows}


def load_requests(connection: sqlite3.Connection, since: float, until: float = math.inf) -> Iterator[Request]:
    return _requests(connection, "time >= ? AND time < ? ORDER BY time, id", since, until)


def load_latest(connection: sqlite3.Connection, since: float, until: float, most: int) -> Iterator[Request]:
    """The last one first."""
    return _requests(connection, "time BETWEEN ? AND ? ORDER BY time DESC, id DESC LIMIT ?", since, until, most)


def load_request(connection: sqlite3.Connection, id_: int | None) -> Request | None:
    """Without an id, the last one."""
    return next(load_latest(connection, 0, math.inf, 1) if id_ is None else _requests(connection, "id = ?", id_), None)


def load_chosen(connection: sqlite3.Connection, ids: Sequence[int]) -> list[Request]:
    """In the order of their ids."""
    found = _requests(connection, "id IN (SELECT value FROM json_each(?))", json.dumps(ids))
    return list(filter(None, map({request.id: request for request in found}.get, ids)))


def load_judged(connection: sqlite3.Connection, since: float, until: float) -> Iterator[tuple[float, Request]]:
    """The requests that rules saw in a period, in that order, each with its tick."""
    tick = "coalesce(judged, time)"
    condition = f"time BETWEEN ?1 - {_MOST_LATE} AND ?2 + {_MOST_LATE} AND {tick} >= ?1 AND {tick} < ?2 ORDER BY id"
    query = f"SELECT {tick}, time, subject, model, signals, setup FROM requests WHERE judged IS NOT 0 AND {condition}"
    for judged, time, subject, model, signals, setup in connection.execute(query, (since, until)):
        yield judged, Request(subject, json.loads(signals), time, model, setup=setup)


def load_variants(connection: sqlite3.Connection) -> dict[int | None, Variant]:
    rows = connection.execute("SELECT * FROM variants")
    return {id_: Variant(build, driver, tuple(json.loads(flags).items())) for id_, build, driver, flags in rows}


def _requests(connection: sqlite3.Connection, condition: str, *arguments: float | str) -> Iterator[Request]:
    variants = load_variants(connection)
    query = f"SELECT time, subject, model, signals, variant, id, setup FROM requests WHERE {condition}"
    for time, subject, model, signals, variant, id_, setup in connection.execute(query, arguments):
        yield Request(subject, json.loads(signals), time, model, variants.get(variant), id_, setup)


def _standing_values(connection: sqlite3.Connection) -> dict[Subject, Values]:
    """The last value of each series from the daemon's previous run. The first new frame ends those that it lacks."""
    latest = "SELECT value FROM samples WHERE series = series.id ORDER BY time DESC LIMIT 1"
    standing: dict[Subject, Values] = {}
    for subject, signal, value in connection.execute(f"SELECT subject, signal, ({latest}) FROM series"):
        if value is not None:
            standing.setdefault(subject, {})[signal] = value
    return standing


def _changes(before: dict[Subject, Values], frame: Frame, repeat: bool) -> Iterator[tuple[Series, Value | None]]:
    for subject in before.keys() | frame.values.keys():
        old, new = before.get(subject, {}), frame.values.get(subject, {})
        yield from [((subject, signal), value) for signal, value in new.items() if repeat or value != old.get(signal)]
        yield from [((subject, signal), None) for signal in old.keys() - new.keys()]


def _save_samples(
    connection: sqlite3.Connection, frame: Frame, changes: Iterator[tuple[Series, Value | None]], ids: dict[Series, int]
) -> None:
    rows = []
    for series, value in changes:
        if series not in ids:
            cursor = connection.execute("INSERT INTO series (subject, signal) VALUES (?, ?)", series)
            ids[series] = cursor.lastrowid or 0
        rows.append((ids[series], frame.time, value))
    connection.executemany("INSERT OR REPLACE INTO samples VALUES (?, ?, ?)", rows)
    connection.execute("INSERT OR REPLACE INTO ticks VALUES (?, ?)", (frame.time, frame.elapsed))


def _save_record(connection: sqlite3.Connection, record: _Record) -> int | None:
    """Returns a request's id."""
    point = record.point
    row = (point.subject, json.dumps(point.values))
    if isinstance(point, Request):
        ran = (point.model or record.model, point.setup or record.setup, _variant_id(connection, point.variant))
        return connection.execute(
            "INSERT INTO requests (time, judged, subject, signals, model, setup, variant) VALUES (?, ?, ?, ?, ?, ?, ?)",
            (point.time or record.time, record.judged, *row, *ran),
        ).lastrowid
    connection.execute("INSERT INTO events (time, subject, signals) VALUES (?, ?, ?)", (record.time, *row))
    return None


def _variant_id(connection: sqlite3.Connection, variant: Variant | None) -> int | None:
    if variant is None:
        return None
    row = (variant.build, variant.driver, json.dumps(dict(variant.flags)))
    found = connection.execute("SELECT id FROM variants WHERE build IS ? AND driver IS ? AND flags = ?", row).fetchone()
    return found[0] if found else connection.execute("INSERT INTO variants VALUES (NULL, ?, ?, ?)", row).lastrowid
