"""Counts the requests and events that are stored after this process starts. No count ever goes down."""

import json
import math
import sqlite3
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from llama_watchdog.model.account import FIGURES, PART_KEYS, Account, account_of, marks_of
from llama_watchdog.model.catalogue import EXPORTED, SIGNALS
from llama_watchdog.model.marks import COUNT
from llama_watchdog.model.points import Request
from llama_watchdog.model.report import GpuReport, ServerReport
from llama_watchdog.model.subjects import Side, Subject, Values, name_of, subject_of
from llama_watchdog.store.energy import load_energy
from llama_watchdog.store.reader import StateReader
from llama_watchdog.userfiles.problems import BadInputError
from llama_watchdog.web.metrics_page import Labels, Page
from llama_watchdog.web.metrics_signals import metric_name

# A launcher with a new port for each start makes servers without end. Those beyond this limit share one series.
MOST_SERVERS = 100
_OTHERS = "(others)"

_TOKENS = [name for name in EXPORTED if name.startswith("request.") and name.endswith("_tokens")]
_WORDS = ("request.kind", "request.estimated")
_MARKED = (*FIGURES, *PART_KEYS.values())
_AFTER_A_TICK = 1e-6
_EVENTS = [name for name in SIGNALS if name.startswith("event.")]


@dataclass(frozen=True)
class _Histogram:
    signal: str
    meaning: str
    bounds: tuple[float, ...]
    phase: str | None = None  # set if the signal is the speed of this phase

    def value_of(self, request: Request) -> float | None:
        if self.phase:
            return request.rate(self.phase) if request.tokens(self.phase) else None
        return float(request.values[self.signal]) if self.signal in request.values else None


_SECONDS = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 40, 80, 160, 320, 640)
_HISTOGRAMS = (
    _Histogram(
        "request.decode_rate",
        "Generation speed, of replies with 16 tokens or more.",
        (0.5, 1, 2, 3, 5, 7, 10, 15, 20, 30, 40, 50, 70, 100, 150, 200, 300, 500, 1000),
        "decode",
    ),
    _Histogram(
        "request.prefill_rate",
        "Prompt speed, of prompts with 256 processed tokens or more.",
        (5, 10, 20, 30, 50, 100, 200, 300, 500, 700, 1000, 1500, 2000, 3000, 5000, 7000, 10000, 20000, 50000),
        "prefill",
    ),
    _Histogram("request.prefill_time", "Time spent on a prompt.", _SECONDS),
    _Histogram("request.decode_time", "Time spent generating a reply.", _SECONDS),
    _Histogram("request.depth", "The context at a request's end.", tuple(2**power for power in range(8, 21))),
)


class _Requests:
    """The request counters and histograms of one server and model."""

    def __init__(self) -> None:
        self._count = 0
        self._estimated, self._unknown = Counter[str](), Counter[str]()  # requests, by figure
        # Not every source shows the other token counts, so each starts with the first request that has it.
        self._tokens = {"request.prompt_tokens": 0.0, "request.generated_tokens": 0.0}
        self._buckets = {each: dict.fromkeys((*each.bounds, math.inf), 0) for each in _HISTOGRAMS}
        self._sums = dict.fromkeys(_HISTOGRAMS, 0.0)
        self._account = dict.fromkeys(Account._fields, 0.0)

    def count(self, request: Request) -> None:
        self._count += 1
        account = account_of(request)
        marks = marks_of(request, account)
        self._estimated.update(set(marks.estimated))
        self._unknown.update(marks.at_least)
        for part, seconds in account._asdict().items():
            self._account[part] += seconds or 0
        for name in request.values.keys() & _TOKENS:
            self._tokens[name] = self._tokens.get(name, 0) + float(request.values[name])
        for histogram, buckets in self._buckets.items():
            if (value := histogram.value_of(request)) is not None:
                buckets[next(bound for bound in buckets if value <= bound)] += 1
                self._sums[histogram] += value

    def add_to(self, page: Page, labels: Labels) -> None:
        page.counter("requests", "Finished requests.", labels, self._count)
        page.counter("request_gaps", "Times that requests may have gone unseen.", labels, self._unknown[COUNT])
        for key in _MARKED:
            figure = {**labels, "figure": key}
            page.counter("requests_estimated", "Requests whose figure was an estimate.", figure, self._estimated[key])
            page.counter("requests_unknown", "Requests whose figure was unknown.", figure, self._unknown[key])
        never_known = {key for key, count in self._unknown.items() if count == self._count}
        for part, seconds in self._account.items():
            if PART_KEYS[part] not in never_known:
                page.counter("request_account_seconds", "Where requests' time went.", {**labels, "part": part}, seconds)
        for name, tokens in self._tokens.items():
            if name.removeprefix("request.") not in never_known:
                page.counter(metric_name(SIGNALS[name]), SIGNALS[name].meaning, labels, tokens)
        for each, buckets in self._buckets.items():
            page.histogram(metric_name(SIGNALS[each.signal]), each.meaning, labels, buckets, self._sums[each])


@dataclass
class _Follower:
    """Gives each new row of a table once."""

    table: str
    columns: str
    latest: float = field(default_factory=time.time)
    last_row: tuple[Any, ...] | None = None

    def new_rows(self, connection: sqlite3.Connection) -> list[tuple[Any, ...]]:
        select = f"SELECT id, time, {self.columns} FROM {self.table}"
        # Ids order the rows whatever the clock does, but begin again in a table that was emptied or replaced.
        last = self.last_row
        if last and connection.execute(f"{select} WHERE id = ?", last[:1]).fetchone() == last:
            rows = connection.execute(f"{select} WHERE id > ?", last[:1]).fetchall()
        else:
            rows = connection.execute(f"{select} WHERE time > ?", (self.latest,)).fetchall()
        self.last_row = connection.execute(f"{select} ORDER BY id DESC LIMIT 1").fetchone()
        self.latest = max([self.latest, *(row[1] for row in rows)])
        return [row[2:] for row in rows]


class Counters:
    def __init__(self, reader: StateReader) -> None:
        self._reader = reader
        self._request_table = _Follower("requests", "subject, model, signals")
        self._event_table = _Follower("events", "subject, signals")
        self._requests: dict[tuple[str, str | None], _Requests] = {}
        self._events: dict[str, dict[str, int]] = {}
        self._joules: dict[Subject, tuple[float, float]] = {}
        self._joules_until = time.time()

    def read(self) -> bool:
        """Counts the rows added since the last call. Returns whether the database could be read."""
        try:
            with self._reader.connection() as connection:
                for subject, model, signals in self._request_table.new_rows(connection):
                    self._count_request(subject, model, _parsed(signals))
                for subject, signals in self._event_table.new_rows(connection):
                    self._count_event(name_of(subject), _parsed(signals))
                self._count_energy(connection)
        except BadInputError:
            return False
        return True

    def add_to(self, page: Page, servers: Iterable[ServerReport], gpus: Iterable[GpuReport]) -> None:
        """A server that is seen starts at 0, or `increase` would miss its first request and its first crash."""
        requests, events = dict(self._requests), dict(self._events)
        for server in servers:
            events.setdefault(server.name, {})
            if "model.name" in server.values:
                requests.setdefault((server.name, str(server.values["model.name"])), _Requests())
        for (name, model), tally in requests.items():
            tally.add_to(page, {"server": name, "model": model})
        metered = {subject_of(Side.GPU, gpu.id): (0.0, 0.0) for gpu in gpus if "gpu.power" in gpu.values}
        for gpu, (in_all, idle) in (metered | self._joules).items():
            page.counter("gpu_energy_joules", "What the card has drawn.", {"gpu": name_of(gpu)}, in_all)
            page.counter("gpu_idle_energy_joules", "The part while no server worked.", {"gpu": name_of(gpu)}, idle)
        for name, counts in events.items():
            for event in _EVENTS:
                labels = {"server": name, "event": event.removeprefix("event.")}
                page.counter("events", "Loads, crashes and the other event.* signals.", labels, counts.get(event, 0))

    def _count_request(self, subject: Subject, model: str | None, signals: Values) -> None:
        server = name_of(subject)
        has_room = (server, model) in self._requests or len(self._requests) < MOST_SERVERS
        tally = self._requests.setdefault((server, model) if has_room else (_OTHERS, None), _Requests())
        tally.count(Request(subject, {name: value for name, value in signals.items() if _is_usable(name, value)}))

    def _count_energy(self, connection: sqlite3.Connection) -> None:
        """Up to the last tick that is saved. Each count starts at the tick where the last one ended."""
        (until,) = connection.execute("SELECT coalesce(max(time), 0) FROM ticks").fetchone()
        news = load_energy(connection, self._joules_until, until + _AFTER_A_TICK) if until > self._joules_until else {}
        for gpu, (in_all, idle) in news.items():
            before = self._joules.get(gpu, (0.0, 0.0))
            self._joules[gpu] = before[0] + in_all, before[1] + idle
        self._joules_until = max(until, self._joules_until)

    def _count_event(self, server: str, signals: Values) -> None:
        has_room = server in self._events or len(self._events) < MOST_SERVERS
        counts = self._events.setdefault(server if has_room else _OTHERS, {})
        for event in signals.keys() & _EVENTS:
            counts[event] = counts.get(event, 0) + 1


def _parsed(signals: str) -> Values:
    """A damaged row reads as empty, so that the rows after it are still counted."""
    try:
        values = json.loads(signals)
    except ValueError:
        return {}
    return values if isinstance(values, dict) else {}


def _is_usable(name: str, value: object) -> bool:
    """One NaN would spoil a sum for good, and a negative number would lower it."""
    return name in _WORDS or (isinstance(value, int | float) and 0 <= value < math.inf)
