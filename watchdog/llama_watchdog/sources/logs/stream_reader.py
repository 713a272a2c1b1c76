"""Follows one model's log stream from llama-swap. Neither /running nor the stream loads a model or keeps it alive."""

import json
import time
from collections.abc import Iterator
from urllib.parse import quote, urlsplit

from llama_watchdog.llama.endpoints import ForeignReplyError
from llama_watchdog.sources.logs.pump import Pump
from llama_watchdog.sources.logs.reader import Age, Position
from llama_watchdog.sources.server.http import Endpoint, NoAnswerError, UnreachableError

_RETRY_AFTER = 10.0


class SwapReader:
    """The stream has no positions, so after a restart all of its history counts as seen."""

    def __init__(self, target: str, bookmark: Position | None) -> None:
        """`target` is llama-swap's URL, a space, and the port of the model's server."""
        url, _, self._port = target.partition(" ")
        self.position: Position | None = {}
        self.problem: str | None = None
        self.written_at: float | None = None
        self._endpoint = Endpoint(url, None)
        self._history: Age | None = Age.BACKLOG if bookmark is None else Age.SEEN
        self._pump: Pump | None = None
        self._retry_at = 0.0

    def read(self) -> Iterator[tuple[Age, bytes]]:
        if self._pump is None and time.monotonic() >= self._retry_at:
            query = "" if self._history else "?no-history"
            self._pump = Pump(lambda: self._stream(query))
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

    def _stream(self, query: str) -> Iterator[bytes]:
        try:
            yield from self._endpoint.stream(f"/logs/stream/{quote(self._model())}{query}")
        except (ForeignReplyError, NoAnswerError, UnreachableError):
            self.problem = "llama-swap does not give its log stream; it may ask for an API key"

    def _model(self) -> str:
        _, body = self._endpoint.get("/running")
        try:
            running = json.loads(body)["running"]
            return next(str(entry["model"]) for entry in running if str(urlsplit(entry["proxy"]).port) == self._port)
        except (ValueError, LookupError, TypeError, AttributeError, StopIteration):
            raise ForeignReplyError("/running does not list the model") from None
