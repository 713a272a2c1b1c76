"""A request for a completion on its way through the relay, and what is kept of its reply."""

import math
import re
from collections import deque
from dataclasses import dataclass, field

MOST_BYTES = 16 * 2**20  # of one body, or one event of a reply
_FIRST_EVENTS, _LAST_EVENTS = 2, 4  # the counts are in those
# An event that carries generated text, in any of the APIs.
_TOKEN = re.compile(
    rb'"(?:content|text|delta|response|token|reasoning(?:_content)?|thinking|partial_json|arguments)": ?"[^"]'
    rb'|"tool_calls": ?\[ ?\{'
)


@dataclass(eq=False)
class Call:
    """Times are those of `time.monotonic`. Taking a chunk is cheap, since the next one waits for it."""

    path: str
    peer: tuple[str, int] | None
    key_headers: dict[bytes, bytes] = field(repr=False)
    start: float
    end: float = math.inf
    body: list[bytes] | None = field(default_factory=list, repr=False)  # None if it is not kept
    held: int = 0  # the size of that
    status: int | None = None  # None if the server did not answer
    headers: dict[str, str] = field(default_factory=dict, repr=False)  # of the reply
    is_cancelled: bool = False
    is_broken: bool = False  # by the server
    first_token: float | None = None
    token_events: int = 0
    _first: list[bytes] = field(default_factory=list, repr=False)
    _last: deque[bytes] = field(default_factory=lambda: deque(maxlen=_LAST_EVENTS), repr=False)
    _unfinished: bytearray = field(default_factory=bytearray, repr=False)

    @property
    def is_stream(self) -> bool:
        kind = self.headers.get("content-type", "")
        return ("event-stream" in kind or "ndjson" in kind) and "content-encoding" not in self.headers

    def take_body(self, chunk: bytes, room: int) -> None:
        if self.body is not None and len(chunk) <= min(room, MOST_BYTES - self.held):
            self.body.append(chunk)
            self.held += len(chunk)
        else:
            self.body, self.held = None, 0

    def take_reply(self, chunk: bytes, now: float) -> None:
        *ends, rest = chunk.split(b"\n") if self.is_stream else [chunk]
        for end in ends:
            self._take_event(bytes(self._unfinished) + end, now)
            self._unfinished.clear()
        if len(self._unfinished) < MOST_BYTES:
            self._unfinished += rest

    def drain(self) -> tuple[bytes | None, list[bytes]]:
        """Gives up its text: the body, and a whole reply or a stream's first and last events."""
        body = None if self.body is None else b"".join(self.body)
        events = [*self._first, *self._last, bytes(self._unfinished)]
        self.body, self.held, self.key_headers, self._first, self._unfinished = None, 0, {}, [], bytearray()
        self._last.clear()
        return body, events

    def _take_event(self, line: bytes, now: float) -> None:
        if line.startswith(b"error:"):  # as older builds of llama-server have it
            line = b'{"error":%s}' % line.removeprefix(b"error:")
        if not line.startswith((b"data:", b"{")):
            return
        if _TOKEN.search(line):
            self.first_token, self.token_events = self.first_token or now, self.token_events + 1
        (self._first if len(self._first) < _FIRST_EVENTS else self._last).append(line)
