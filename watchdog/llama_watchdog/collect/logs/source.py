"""Keeps a follower for each log, and gives what it reads to the servers that write it."""

import math
import time
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace

from llama_watchdog.collect.exit_status import is_running
from llama_watchdog.collect.logs.authors import Writer, author_of, is_about_work
from llama_watchdog.collect.logs.follower import Entry, Follower, RunView
from llama_watchdog.collect.worker import Worker, drain
from llama_watchdog.model.bookmarks import Bookmark
from llama_watchdog.model.evidence import Evidence
from llama_watchdog.model.observation import BlindSpot, Observation, when_gone
from llama_watchdog.model.points import Event, PastPoint, Point, Request
from llama_watchdog.model.subjects import Subject, Values
from llama_watchdog.model.wording import encodable
from llama_watchdog.runtimes.interface import Role
from llama_watchdog.runtimes.registry import runtime_named

_LINGER = 5.0  # a dying server's last lines, and its unit's, come after the process is gone
_ONE_LOAD = 30.0  # seconds by which a log and a poll may differ on when a load ended
_REFRESH_BOOKMARK = 30.0
_TICKS_TO_BE_LISTED = 7  # new processes are looked for only every fifth tick while a server works
FROM_THE_LOG = (
    "event.",
    "fit.weights_gpu",
    "fit.kv_cpu",
    "request.depth",
    "request.decode_baseline",
    "request.cached_tokens",
    "server.gpu_layers",
    "server.gpu_found",
    "server.debug_build",
    "server.deep_decode_rate",
)


@dataclass
class _Link:
    writer: Writer
    identity: Values = field(default_factory=dict)
    gone_at: float | None = None
    was_read: bool = False
    gives_requests: bool = False
    last_run: int | None = None  # the newest start in the log while the server ran
    logged: Values = field(default_factory=dict)  # what the log showed of its own start, which may not be the newest
    idle_ticks: int = 0
    loaded: tuple[bool, float] = (False, -math.inf)  # whether the last load was the log's or a poll's, and when

    def is_at_work(self, busy: Container[Subject]) -> bool:
        return self.gives_requests and self.gone_at is None and self.writer.subject in busy

    def note_run(self, run: RunView | None) -> None:
        """A process may still be listed when its successor has begun to write."""
        pid = self.writer.origin.last_words_of
        if run and run.number != self.last_run and (self.last_run is None or pid is None or is_running(pid)):
            self.last_run = run.number


class LogSource:
    def __init__(self, bookmarks: Mapping[str, Bookmark]) -> None:
        self._bookmarks = dict(bookmarks)
        self._followers: dict[str, tuple[Follower, Worker[None]]] = {}
        self._links: dict[Writer, _Link] = {}
        self._gave_requests: set[str] = set()  # the keys of the logs that gave requests in the last tick
        self._unclaimed: dict[str, list[tuple[int, Entry]]] = {}  # by log, each with the ticks that it has waited

    @property
    def is_waiting(self) -> bool:
        """Whether the last lines of a server that is gone may still come, or an entry waits for its server."""
        return any(self._unclaimed.values()) or any(link.gone_at is not None for link in self._links.values())

    def gives_requests(self, subject: Subject) -> bool:
        links = (link for writer, link in self._links.items() if writer.subject == subject and link.gone_at is None)
        return any(link.gives_requests for link in links)

    def start(self, writers: Sequence[Writer], busy: Container[Subject] = (), is_last: bool = False) -> None:
        """A log that has just given requests sits out one tick while its servers stay `busy`: batches cost less."""
        self._relink(writers)
        for writer, link in self._links.items():
            link.idle_ticks = 0 if writer.subject in busy else link.idle_ticks + 1
        wanted = {writer.origin.key: writer for writer in self._links}
        needed = {link.writer.origin.key for link in self._links.values() if not link.is_at_work(busy)}
        resting, self._gave_requests = self._gave_requests - needed, set()
        for key in self._followers.keys() - wanted.keys():
            follower, worker = self._followers.pop(key)
            self._unclaimed.pop(key, None)
            worker.close()
            follower.close()
        for key, writer in wanted.items():
            if key not in self._followers:
                follower = Follower(writer.origin, self._bookmarks.get(encodable(key)), writer.started)
                self._followers[key] = (follower, Worker(f"the log of {writer.subject}", follower.read))
            if is_last or key not in resting:
                self._followers[key][1].start()

    def add_to(self, observation: Observation, deadline: float) -> list[Evidence]:
        """Adds the logs' signals and events to what the polls have found, and returns their records of requests."""
        joins: list[tuple[_Link, Follower, list[Entry]]] = []
        for key, (follower, worker) in self._followers.items():
            worker.wait(deadline)
            entries = self._take(key, follower, observation)
            if any("request.alone" in entry.values for entry in entries):
                self._gave_requests.add(key)
            links = [link for writer, link in self._links.items() if writer.origin.key == key]
            claimed = self._deal_out(key, entries, links)
            for link in links:
                own = [entry for writer, entry in claimed if writer == link.writer]
                if link.gone_at is None:
                    link.note_run(follower.runs.get(link.writer.stream))
                elif link.last_run is not None and self._is_written_by_another(link.writer):
                    own = [entry for entry in own if entry.run <= link.last_run]
                joins.append((link, follower, own))
        # The last words of a server that is gone come last, or its successor would take them for its own polls'.
        joins.sort(key=lambda join: join[0].gone_at is not None)
        return [_take_entries(link, follower, own, observation) for link, follower, own in joins]

    def close(self) -> None:
        for follower, worker in self._followers.values():
            worker.close()
            follower.close()

    def _deal_out(self, key: str, entries: list[Entry], links: list[_Link]) -> list[tuple[Writer | None, Entry]]:
        """Entries that match no model, such as a load that failed, go to the front itself."""
        writers = [link.writer for link in links]
        gone = [link.writer for link in links if link.gone_at is not None]
        # The line that ends a request may be read a tick after the work.
        busy = [link.writer for link in links if link.idle_ticks == 0]
        busy = busy or [link.writer for link in links if link.idle_ticks == 1 and link.writer.role is not Role.FRONT]
        front = next((writer for writer in writers if writer.role is Role.FRONT), None)
        claimed, waiting = list[tuple[Writer | None, Entry]](), self._unclaimed.pop(key, [])
        for ticks, entry in waiting + [(0, entry) for entry in entries]:
            if author := author_of(entry, writers, gone, busy):
                claimed.append((author, entry))
            elif is_about_work(entry) and len(writers) - len(gone) > 2:
                claimed += [(front, entry)] if entry.record else []  # its connection may show which model's it is
            elif front and ticks < _TICKS_TO_BE_LISTED and not gone:
                self._unclaimed.setdefault(key, []).append((ticks + 1, entry))
            elif front and entry.is_new:
                claimed.append((front, entry))
        return claimed

    def _relink(self, writers: Sequence[Writer]) -> None:
        now = time.monotonic()
        for writer, link in list(self._links.items()):
            place = (writer.origin.key, writer.stream)
            successors = [other.subject for other in writers if (other.origin.key, other.stream) == place]
            if writer in writers:
                link.gone_at = None
            elif link.gone_at is None:
                link.gone_at = now
            elif now - link.gone_at > _LINGER / 2 and not successors:
                self._followers[writer.origin.key][0].ended_streams.append(writer.stream)
            if link.gone_at:
                self._followers[writer.origin.key][0].gone_streams.append(writer.stream)
            if link.gone_at and (now - link.gone_at > _LINGER or writer.subject in successors):
                del self._links[writer]
        for writer in writers:
            if writer not in self._links:
                self._links[writer] = _Link(writer)

    def _is_written_by_another(self, writer: Writer) -> bool:
        """A later process that appends to the same file has a follower of its own."""
        others = (other.origin for other in self._links if other.origin.key != writer.origin.key)
        return any(origin.label == writer.origin.label for origin in others)

    def _take(self, key: str, follower: Follower, observation: Observation) -> list[Entry]:
        batches = drain(follower.batches)
        key = encodable(key)  # as the store has it
        before = self._bookmarks.get(key)
        position = batches[-1].bookmark if batches else before["position"] if before else None
        # A bookmark's time says until when the log was watched, so it is renewed even while the log is quiet.
        is_stale = before is not None and time.time() - before["time"] > _REFRESH_BOOKMARK
        if position is not None and (batches or is_stale):
            self._bookmarks[key] = observation.bookmarks[key] = {"time": time.time(), "position": position}
        return [entry for batch in batches for entry in batch.entries]


def _take_entries(link: _Link, follower: Follower, entries: list[Entry], observation: Observation) -> Evidence:
    writer, subject = link.writer, link.writer.subject
    news = [entry for entry in entries if entry.past_time is None]
    observation.past += [_past(subject, entry, entry.past_time) for entry in entries if entry.past_time is not None]
    events: list[Point] = [Event(subject, entry.values) for entry in news if not entry.record]
    if link.gone_at is None:
        _add_signals(link, follower, news, observation)
        events = _with_one_load(link, events, observation)
    elif news:
        observation.values.setdefault(subject, news[-1].server | link.identity)
    observation.points += events
    # A tag tells a router's children apart, and nothing tells a front's.
    is_shared = writer.origin.is_launchers and not writer.stream
    records = [replace(entry.record, is_shared=is_shared) for entry in news if entry.record]
    read_at = follower.read_at if follower.problem is None else None
    return Evidence(subject, writer.started, records=records, is_gone=link.gone_at is not None, log_read_at=read_at)


def _past(subject: Subject, entry: Entry, when: float) -> PastPoint:
    if not entry.record:
        return PastPoint(when, Event(subject, entry.values), entry.is_new)
    values = entry.values if entry.record.is_stamped else {"request.estimated": "time"} | entry.values
    return PastPoint(when, Request(subject, values, when, entry.earlier_model), entry.is_new)


def _add_signals(link: _Link, follower: Follower, news: list[Entry], observation: Observation) -> None:
    writer, subject = link.writer, link.writer.subject
    values = observation.values[subject]
    link.identity = when_gone(values)
    if values.get("server.state") == "down" and "server.pid" not in values:
        follower.gone_streams.append(writer.stream)
    run = follower.runs.get(writer.stream)
    is_its_run = run is not None and not (
        writer.origin.is_launchers and writer.port and run.port not in (None, writer.port)
    )
    can_serve = values.get("server.state") != "down" and not values.get("server.router")
    if run and is_its_run and run.is_serving and can_serve:
        link.logged = run.values
        _add_values(values, run.values)
        values.setdefault("server.busy", run.is_busy)
    elif run and not is_its_run and can_serve:
        _add_values(values, link.logged)
    elif news:
        _add_values(values, news[-1].server)
    has_request = any("request.prefill_rate" in entry.values for entry in news)
    link.gives_requests = follower.problem is None and (link.gives_requests or has_request)

    if follower.problem is None:
        values["server.log"] = writer.origin.label
        link.was_read = link.was_read or bool(run)
    elif values.get("server.state") != "down" and writer.role is not Role.FRONT:
        fix = runtime_named(values.get("server.launcher")).remedies.unread_log
        problem = f"Its log is unread: {follower.problem}."
        observation.blind_spots.append(BlindSpot(subject, problem, fix, FROM_THE_LOG, link.was_read))


def _add_values(values: Values, logged: Values) -> None:
    """The log shows the settings in effect, so it overrules the flags. For all else, the polls are closer."""
    values |= {name: value for name, value in logged.items() if name not in values or name.startswith("config.")}


def _with_one_load(link: _Link, logged: list[Point], observation: Observation) -> list[Point]:
    """The log and the polls may both time a load. The first to do so stands, and of two at once the log."""
    polled = [point for point in observation.points if point.subject == link.writer.subject]
    for is_logged, load in [(True, each) for each in logged] + [(False, each) for each in polled]:
        if "event.load" not in load.values:
            continue
        if link.loaded[0] != is_logged and time.monotonic() - link.loaded[1] < _ONE_LOAD:
            (logged if is_logged else observation.points).remove(load)
            link.loaded = (False, -math.inf)
        else:
            link.loaded = (is_logged, time.monotonic())
    return logged
