"""The evidence of one request, once it has been put together."""

import math
from dataclasses import dataclass

from llama_watchdog.model.evidence import SMALLEST_COMPLETION, Evidence, Exchange, LogRecord
from llama_watchdog.model.sources import Source
from llama_watchdog.model.subjects import Values
from llama_watchdog.requests.counters import Rise
from llama_watchdog.requests.tasks import Task
from llama_watchdog.runtimes.registry import runtime_named

_TOKENS_DIFFER_BY = 5  # bytes


@dataclass(frozen=True, eq=False)
class Server:
    """One process, as it was last seen."""

    evidence: Evidence
    values: Values

    @property
    def is_front(self) -> bool:
        return bool(self.values.get("server.router"))

    @property
    def slots(self) -> int | None:
        return int(self.values["config.slots"]) if "config.slots" in self.values else None

    @property
    def pooling(self) -> str:
        """The kind of request that it is set up for, if not completions."""
        return str(self.values.get("config.pooling", ""))


@dataclass(eq=False, slots=True)
class Parts:
    """It has a record, an exchange or a task, and perhaps more."""

    server: Server
    record: LogRecord | None = None
    exchange: Exchange | None = None
    task: Task | None = None
    possible_task: Task | None = None  # it or one like it is this request's, so its counts tell nothing
    has_several_tasks: bool = False  # it asked for several replies at once
    outer: Exchange | None = None  # the client's with the front
    prompt_rise: Rise | None = None
    reply_rise: Rise | None = None
    is_in_doubt: bool = False  # its record has an exchange, and which one is not sure

    def logged(self, key: str) -> float | None:
        value = self.record.values.get(f"request.{key}") if self.record else None
        return None if value is None else float(value)

    @property
    def seen_in(self) -> Source:
        return Source.CONNECTION if self.exchange else Source.SLOTS if self.task else Source.LOG

    @property
    def clients_exchange(self) -> Exchange | None:
        """A launcher's child hears only from its launcher."""
        is_a_child = self.server.evidence.front or runtime_named(self.server.values.get("server.launcher")).is_launcher
        return self.outer if is_a_child else self.exchange

    @property
    def is_vouched_for(self) -> bool:
        """A log or a slot shows that it was a request."""
        return bool(self.record or self.task or self.possible_task)

    @property
    def is_over(self) -> bool:
        if self.record or (self.exchange and self.exchange.is_over):
            return True
        return self.task is not None and self.task.is_over and not (self.exchange and self.exchange.is_silent)

    @property
    def start(self) -> float:
        """When it reached its server, or as near as is known."""
        if self.exchange:
            return self.exchange.start
        if self.record:
            return self.record.likeliest - (self.logged("duration") or 0)
        assert self.task
        return self.task.seen_at if self.task.slot else self.task.ended_by

    @property
    def end(self) -> float:
        if not self.is_over:
            return math.inf
        if self.exchange:
            return self.exchange.end
        if self.record:
            return self.record.likeliest
        assert self.task
        return (self.task.running_at + self.task.ended_by) / 2 if self.task.slot else self.task.ended_by

    @property
    def ended_within(self) -> tuple[float, float]:
        if self.exchange:
            return self.end - self.exchange.end_error, self.end + self.exchange.end_error
        if self.record:
            return self.record.earliest, self.record.latest
        assert self.task
        return self.task.running_at, self.task.ended_by

    @property
    def breaks_off(self) -> bool:
        """Its stream ends among its tokens, which are all of about one size, and lacks the events that close it."""
        exchange = self.exchange
        if not (exchange and exchange.is_over and exchange.is_stream and self.server.evidence.framing.closing > 1):
            return False
        *earlier, last = (mark for mark in exchange.marks if mark.segments > 2)
        if len(earlier) < 2 or earlier[-1].segments == earlier[0].segments or exchange.end_error:
            return False
        token = (earlier[-1].size - earlier[0].size) / (earlier[-1].segments - earlier[0].segments)
        segments = last.segments - earlier[-1].segments
        return abs(last.size - earlier[-1].size - segments * token) < _TOKENS_DIFFER_BY * (2 + math.sqrt(segments))

    @property
    def is_refused(self) -> bool:
        """It got a short error."""
        exchange = self.exchange
        if exchange is None or exchange.is_cut or exchange.is_stream or self.server.evidence.framing.always_streams:
            return False
        # A ranking may be as short as an error, and so may a reply of which the client wants only some fields.
        has_written = self.task is not None and self.task.first is not None and bool(self.task.generated)
        return exchange.reply.size < SMALLEST_COMPLETION and self.server.pooling != "rerank" and not has_written
