"""Keeps a follower for each log, and joins what it reads to the servers that write it."""

import time
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field

from llama_watchdog.collect.logs.access import AccessPairing
from llama_watchdog.collect.logs.authors import Writer, author_of, is_about_work
from llama_watchdog.collect.logs.follower import Entry, Follower
from llama_watchdog.collect.logs.pairing import Pairing
from llama_watchdog.collect.worker import Worker, drain
from llama_watchdog.model.bookmarks import Bookmark
from llama_watchdog.model.observation import BlindSpot, Observation
from llama_watchdog.model.points import PastPoint, point_of
from llama_watchdog.model.subjects import Subject, Values
from llama_watchdog.model.wording import encodable
from llama_watchdog.runtimes.interface import Role
from llama_watchdog.runtimes.registry import runtime_named

_LINGER = 5.0  # a dying server's last lines, and its unit's, come after the process is gone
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
KEPT_WHEN_GONE = ("server.name", "server.url", "server.configured", "server.local", "server.launcher", "server.gpus")


@dataclass
class _Link:
    writer: Writer
    requests: Pairing | AccessPairing
    loads: Pairing = field(default_factory=Pairing)
    identity: Values = field(default_factory=dict)
    gone_at: float | None = None
    was_read: bool = False
    gives_requests: bool = False
    last_run: int | None = None  # the newest start in the log while the server ran
    logged: Values = field(default_factory=dict)  # what the log showed of its own start, which may not be the newest
    idle_ticks: int = 0

    def is_at_work(self, busy: Container[Subject]) -> bool:
        return self.gives_requests and self.gone_at is None and self.writer.subject in busy


class LogSource:
    def __init__(self, bookmarks: Mapping[str, Bookmark]) -> None:
        self._bookmarks = dict(bookmarks)
        self._followers: dict[str, tuple[Follower, Worker[None]]] = {}
        self._links: dict[Writer, _Link] = {}
        self._gave_requests: set[str] = set()  # the keys of the logs that gave requests in the last tick
        self._unclaimed: dict[str, list[tuple[int, Entry]]] = {}  # by log, each with the ticks that it has waited

    @property
    def is_waiting(self) -> bool:
        """Whether the last lines of a server that is gone may still come, or an entry waits for its match."""
        links = self._links.values()
        return any(self._unclaimed.values()) or any(
            link.gone_at is not None or link.requests.is_waiting for link in links
        )

    def gives_requests(self, subject: Subject) -> bool:
        links = (link for writer, link in self._links.items() if writer.subject == subject and link.gone_at is None)
        return any(link.gives_requests for link in links)

    def start(
        self, writers: Sequence[Writer], busy: Container[Subject] = (), with_traffic: Container[Subject] = ()
    ) -> None:
        """A log that has just given requests sits out one tick while its servers stay `busy`: batches cost less."""
        self._relink(writers)
        for writer, link in self._links.items():
            link.idle_ticks = 0 if writer.subject in busy else link.idle_ticks + 1
            if isinstance(link.requests, AccessPairing):
                link.requests.has_traffic = writer.subject in with_traffic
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
            if key not in resting:
                self._followers[key][1].start()

    def join(self, observation: Observation, deadline: float) -> None:
        """Adds the logs' signals and points to what the polls have found."""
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
                if link.gone_at is None and (run := follower.runs.get(link.writer.stream)):
                    link.last_run = run.number
                elif link.last_run is not None and self._is_written_by_another(link.writer):
                    own = [entry for entry in own if entry.run <= link.last_run]
                joins.append((link, follower, own))
        # The last words of a server that is gone come last, or its successor would take them for its own polls'.
        for link, follower, own in sorted(joins, key=lambda join: join[0].gone_at is not None):
            _join(link, follower, own, observation)

    def close(self) -> None:
        for follower, worker in self._followers.values():
            worker.close()
            follower.close()

    def _deal_out(self, key: str, entries: list[Entry], links: list[_Link]) -> list[tuple[Writer | None, Entry]]:
        """A front is given what none of its models has claimed, such as a load that failed."""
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
                continue  # of one of several models, whose polls report it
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
                self._links[writer] = _Link(writer, AccessPairing() if writer.role is Role.RUNNER else Pairing())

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


def _join(link: _Link, follower: Follower, entries: list[Entry], observation: Observation) -> None:
    writer, subject = link.writer, link.writer.subject
    news = [entry for entry in entries if entry.past_time is None]
    for entry in entries:
        if entry.past_time is not None:
            observation.past.append(PastPoint(entry.past_time, point_of(subject, entry.values), entry.is_new))
    if link.gone_at is not None:
        if last_points := link.requests.flush() + [entry.values for entry in news]:
            server = news[-1].server if news else {}
            observation.values.setdefault(subject, server | link.identity | {"server.state": "down"})
            observation.points += [point_of(subject, values) for values in last_points]
        return

    values = observation.values[subject]
    link.identity = {name: values[name] for name in KEPT_WHEN_GONE if name in values}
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
    # Not every log shows that a server ranks.
    kind: Values = {"request.kind": "rerank"} if values.get("config.pooling") == "rerank" else {}
    logged = [entry.values | kind if "request.kind" in entry.values else entry.values for entry in news]
    _merge_points(link, logged, follower.problem is None, observation)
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


def _merge_points(link: _Link, logged: list[Values], has_log: bool, observation: Observation) -> None:
    subject = link.writer.subject
    polled = [point.values for point in observation.points if point.subject == subject]
    observation.points[:] = [point for point in observation.points if point.subject != subject]

    def kind(values: Values) -> Pairing | AccessPairing | None:
        if "event.load" in values:
            return link.loads
        return link.requests if point_of(subject, values).is_request else None

    merged = [values for values in logged if kind(values) is None]
    for pairing in (link.loads, link.requests):
        from_log, from_polls = ([values for values in side if kind(values) is pairing] for side in (logged, polled))
        merged += pairing.merge(from_log, from_polls, has_log)
    observation.points += [point_of(subject, values) for values in merged]
