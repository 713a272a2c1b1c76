"""What the sources saw of requests, before anything is made of it. It holds sizes, counts, times and clients.

All times are those of `time.monotonic`.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from llama_watchdog.model.subjects import Subject, Values

# In bytes, headers included. A completion always carries its timings, which makes it longer than any short error.
SMALLEST_COMPLETION = 520
LARGEST_HEADERS = 200
_LARGEST_EVENT = 1200  # a streamed token's segment is smaller, and a segment of a whole reply larger
_TO_SEND_A_REPLY = 0.1  # seconds, at most, for a whole one


class Framing(NamedTuple):
    """How a server's protocol wraps a streamed reply. The defaults are llama-server's."""

    largest_poll: int = 180  # bytes without a key: above a plain GET, and below any request with a prompt
    preamble: int = 0  # segments that answer the health checks which precede each request on its connection
    lead: int = 1  # segments before the first token
    closing: int = 4  # and after the last: the reason, the timings, an end mark, and HTTP's own
    always_streams: bool = False  # so a whole reply is no completion


class Mark(NamedTuple):
    """How much of a reply had gone out, and when the last of that went."""

    time: float
    size: int
    segments: int


@dataclass(frozen=True, slots=True)
class Exchange:
    """A request and its reply, as the kernel counted them."""

    id: int
    start: float  # when the request's last byte arrived
    size: int | None  # None if it came before anybody looked
    marks: tuple[Mark, ...] = ()  # the first few and the last few
    silent_until: float = 0.0  # the last look at which no more than the reply's headers had gone out
    is_over: bool = False  # a connection that is kept alive may not show this until long after
    is_cut: bool = False  # the client left before the reply's end
    # Where one exchange ended and the next began between two looks:
    end_error: float = 0.0  # seconds
    segment_error: int | None = 0  # None if the reply began before anybody looked
    after_gap: bool = False  # others came and went
    client: str | None = None  # as request.client

    @property
    def reply(self) -> Mark:
        return self.marks[-1] if self.marks else Mark(self.start, 0, 0)

    @property
    def end(self) -> float:
        """So far, unless it is over."""
        return self.reply.time

    @property
    def is_stream(self) -> bool:
        """A whole reply goes out at once, in two segments for headers and body, or else in full ones."""
        _, size, segments = self.reply
        return segments > 2 and (size < _LARGEST_EVENT * segments or self.end - self.marks[0].time > _TO_SEND_A_REPLY)

    @property
    def is_whole(self) -> bool:
        return not self.is_stream and self.reply.size >= SMALLEST_COMPLETION

    @property
    def is_silent(self) -> bool:
        """No more than headers have gone out."""
        return self.reply.size < LARGEST_HEADERS


class Slot(NamedTuple):
    id: float
    task: float | None
    processing: bool
    has_next_token: bool
    decoded: float  # on most builds still the last request's count, until this one's first token
    remaining: float | None
    sampler: str | None = None
    speculative: bool | None = None
    streams: bool | None = None
    # Only the newest builds show these three.
    depth: float | None = None
    processed: float | None = None
    cached: float | None = None


class Counters(NamedTuple):
    prompt_tokens: float
    prompt_seconds: float
    generated_tokens: float
    generated_seconds: float
    cached_tokens: float | None  # only the newest builds
    batches: float | None
    processing: float
    queued: float | None


class SlotSample(NamedTuple):
    time: float  # of the answer
    slots: tuple[Slot, ...]


class CounterSample(NamedTuple):
    time: float
    counters: Counters


@dataclass(frozen=True, slots=True)
class LogRecord:
    """A request as a log tells it."""

    values: Values
    # When it ended. The first and the last are sure, and a timestamp makes the last two equal.
    earliest: float
    likeliest: float
    latest: float
    task: float | None = None
    is_fronts: bool = False  # from a front's access log, which times all that the client waited for
    is_shared: bool = False  # it may be another model's behind the same front

    @property
    def is_stamped(self) -> bool:
        return self.likeliest == self.latest


@dataclass(frozen=True, slots=True)
class Relayed:
    """A request as `trace` passed it on."""

    url: str  # of the server, or of a launcher in front of it
    is_local: bool
    model: str | None  # as the client named it
    start: float
    end: float
    values: Values


@dataclass
class Evidence:
    """All that is new of one server process's requests."""

    subject: Subject
    started: float | None  # tells it from an earlier process of the same name
    exchanges: list[Exchange] = field(default_factory=list)  # those that are over once, and the others each time
    slots: list[SlotSample] = field(default_factory=list)
    counters: list[CounterSample] = field(default_factory=list)
    records: list[LogRecord] = field(default_factory=list)
    front: Subject | None = None  # the server that passes requests on to it
    framing: Framing = field(default_factory=Framing)
    sees_connections: bool = False
    is_new: bool = False  # it has been watched since before its first request
    is_gone: bool = False
    worked_at: float = 0.0  # when it was last seen to have worked
    log_read_at: float | None = None  # None if it has no log that can be read

    @property
    def shows_work(self) -> bool:
        return bool(self.records) or any(each.is_over and each.start < self.worked_at for each in self.exchanges)
