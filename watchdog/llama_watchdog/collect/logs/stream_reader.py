"""Follows a log that a launcher streams over HTTP."""

import contextlib
import time
from collections.abc import Iterator
from functools import partial

from llama_watchdog.collect.logs.pump import Pump
from llama_watchdog.collect.logs.reader import Age, Reader
from llama_watchdog.collect.server.http import Endpoint, NoAnswerError, UnreachableError
from llama_watchdog.model.bookmarks import Position
from llama_watchdog.runtimes.interface import LogStream
from llama_watchdog.runtimes.llama_server.endpoints import ForeignReplyError

_RETRY_AFTER = 10.0


class StreamReader(Reader):
    """The stream has no positions, so after a restart all of its history counts as seen."""

    def __init__(self, url: str, stream: LogStream, bookmark: Position | None) -> None:
        self.position = {}
        self._endpoint, self._stream = Endpoint(url, None), stream
        self._history: Age | None = Age.BACKLOG if bookmark is None else Age.SEEN
        self._pump: Pump | None = None
        self._retry_at = 0.0

    def read(self) -> Iterator[tuple[Age, bytes]]:
        if self._pump is None and time.monotonic() >= self._retry_at:
            self._pump = Pump(partial(self._chunks, with_history=self._history is not None))
        if self._pump is None:
            return
        age = self._history or Age.LIVE
        for chunk in self._pump.take():
            self._history = self.problem = None
            yield age, chunk
        if self._pump.has_ended:
            self._pump, self._retry_at = None, time.monotonic() + _RETRY_AFTER

    def close(self) -> None:
        if self._pump:
            self._pump.close()

    def _chunks(self, with_history: bool) -> Iterator[bytes]:
        with contextlib.suppress(ForeignReplyError, NoAnswerError, UnreachableError):
            if path := self._stream.find_path(lambda path: self._endpoint.get(path)[1], with_history):
                yield from self._endpoint.stream(path)
                return
        self.problem = self._stream.problem
