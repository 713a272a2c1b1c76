"""Feeds one growing log to the parser, and sorts what it yields into news and things long over."""

import math
import time
from collections import deque
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from llama_watchdog.collect.exit_status import ExitStatus, is_running
from llama_watchdog.collect.logs.command_reader import CommandReader
from llama_watchdog.collect.logs.file_reader import FileReader
from llama_watchdog.collect.logs.kept import KeptReader
from llama_watchdog.collect.logs.origin import LogOrigin
from llama_watchdog.collect.logs.reader import Age, Reader
from llama_watchdog.collect.logs.stream_reader import StreamReader
from llama_watchdog.collect.worker import drain
from llama_watchdog.model.bookmarks import Bookmark, Position
from llama_watchdog.model.evidence import LogRecord
from llama_watchdog.model.subjects import Values
from llama_watchdog.runtimes.log.parser import LogParser
from llama_watchdog.runtimes.log.run import Moment
from llama_watchdog.runtimes.log.task import LoggedRequest

RECENT = 120.0  # what happened this long ago is still worth an alert
_LAG, _SKEW, _UNKNOWN = 0.1, 30.0, 10.0  # seconds
_KEPT_OF_THE_SEEN = 100  # moments, enough for the last request and the speeds by depth


@dataclass(frozen=True)
class RunView:
    """A run as it stands now. The parser's own objects stay on the reading thread."""

    number: int
    values: Values
    port: int | None
    is_serving: bool
    is_busy: bool


@dataclass(frozen=True)
class Entry:
    """A request or an event from the log."""

    stream: str
    run: int
    port: int | None  # that of its run
    values: Values
    server: Values  # the server as it was then
    past_time: float | None = None  # when it happened; None if just now
    is_new: bool = True  # false if the entry may be in the history already
    record: LogRecord | None = None  # if it is a request
    earlier_model: str | None = None  # if its start is not the latest


@dataclass
class Batch:
    """Entries travel with the bookmark that follows them, so that both are stored or neither."""

    entries: list[Entry]
    bookmark: Position | None


def _reader(origin: LogOrigin, position: Position | None, server_started: float | None) -> Reader:
    if origin.kind == "file":
        return FileReader(Path(origin.target), Path(origin.label), position)
    if origin.kind == "kept":
        journal = replace(origin, kind="journal", target=origin.of_unit)
        return KeptReader(Path(origin.target), position, CommandReader(journal, None, None) if origin.of_unit else None)
    if origin.stream:
        return StreamReader(origin.target, origin.stream, position)
    return CommandReader(origin, position, server_started)


class Follower:
    def __init__(self, origin: LogOrigin, bookmark: Bookmark | None, server_started: float | None) -> None:
        self.origin = origin
        self.runs: dict[str, RunView] = {}
        self.batches: deque[Batch] = deque()
        # Another thread adds the streams whose server is gone, and later those of which no more lines can come.
        self.gone_streams: deque[str] = deque()
        self.ended_streams: deque[str] = deque()
        self._reader = _reader(origin, bookmark["position"] if bookmark else None, server_started)
        self._parser = LogParser()
        self._exit = ExitStatus(origin.last_words_of) if origin.last_words_of else None
        self._has_bookmark = bookmark is not None
        self._was_watched_lately = bookmark is not None and time.time() - bookmark["time"] < RECENT
        self._is_young = server_started is not None and time.time() - server_started < RECENT
        self.read_at = -math.inf  # on the monotonic clock: all that was written before has been read
        self._written_at = 0.0  # on that clock too: of the last line
        self._has_read = False
        self._last_age = Age.LIVE

    @property
    def problem(self) -> str | None:
        if self._reader.problem is None and self._has_read and not self._parser.matcher.is_llama_log:
            return f"{self.origin.label} holds no line of llama-server's"
        return self._reader.problem

    def read(self) -> None:
        seen: deque[tuple[Age, Moment]] = deque(maxlen=_KEPT_OF_THE_SEEN)
        unseen: list[tuple[Age, Moment]] = []
        gone, ended, has_lines = drain(self.gone_streams), drain(self.ended_streams), False
        was_killed, began = self._exit.was_killed if self._exit else None, time.monotonic()
        for age, data in self._reader.read():
            has_lines, self._last_age = True, age
            # A supervisor may have started the next process at once, and then its first line ends this one's run.
            self._parser.was_killed = was_killed if age == Age.LIVE else None
            (seen if age == Age.SEEN else unseen).extend((age, moment) for moment in self._parser.feed(data))
        for stream in self._parser.runs.keys() & gone:
            unseen += [(self._last_age, moment) for moment in self._parser.note_gone(stream)]
        for stream in self._parser.runs.keys() & ended:
            self._parser.was_killed = was_killed
            unseen += [(Age.LIVE, moment) for moment in self._parser.end_run(stream)]
        if has_lines or unseen or ended or not self._has_read:
            # Once for all its lines, so that they keep their order.
            self._written_at = time.monotonic() - max(0.0, time.time() - (self._reader.written_at or math.inf))
            entries = [entry for age, moment in (*seen, *unseen) for entry in self._entries(age, moment)]
            self.runs = {
                stream: RunView(run.number, run.facts().values, run.port, run.is_serving, run.tasks.busy)
                for stream, run in self._parser.runs.items()
            }
            self.batches.append(Batch(entries, self._reader.position))
        self._has_read, self.read_at = True, began
        if pid := self.origin.last_words_of:  # only now, since what the log held at first may have earlier starts
            self._parser.still_runs = partial(is_running, pid)

    def close(self) -> None:
        self._reader.close()
        if self._exit:
            self._exit.close()

    def _entries(self, age: Age, moment: Moment) -> list[Entry]:
        is_current = self._parser.runs.get(moment.run.stream) is moment.run
        is_missed = age == Age.BACKLOG and self._has_bookmark
        is_recent = self._was_watched_lately or (self._is_young and is_current)
        is_news = age == Age.LIVE or (age == Age.BACKLOG and is_recent)
        if not (is_news or is_missed or is_current):
            return []
        when = None if is_news else (self._reader.written_at or time.time()) - (self._parser.clock.now - moment.time)
        run, server, is_new = moment.run, moment.facts.values, is_news or is_missed
        entry = Entry(
            run.stream, run.number, run.port, {}, server, when, is_new, None, None if is_current else run.model
        )
        return [
            replace(
                entry,
                values=point.values,
                record=self._record(point, moment, age) if isinstance(point, LoggedRequest) else None,
            )
            for point in moment.points
        ]

    def _record(self, request: LoggedRequest, moment: Moment, age: Age) -> LogRecord:
        """The log's own clock tells how long before its last line a request ended."""
        written, clock = self._written_at, self._parser.clock
        likeliest = written - (clock.now - (moment.time if request.ended_at is None else request.ended_at))
        # The last read may have raced with the line, and a journal lags.
        earliest = self.read_at - _LAG if age == Age.LIVE and self._has_read else likeliest - _UNKNOWN
        if written < earliest - _SKEW:  # a file on another machine goes by that one's clock
            written = likeliest = time.monotonic()
        if request.ended_at is not None and request.is_finely_timed:
            earliest, written = min(earliest, likeliest), likeliest
        else:
            likeliest = math.nextafter(min(max(earliest, likeliest), written), -math.inf)
        task = float(request.task) if request.task and request.task.isdigit() else None
        return LogRecord(request.values, earliest, likeliest, written, task, request.is_fronts)
