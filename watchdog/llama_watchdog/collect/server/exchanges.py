"""Cuts a port's connections into exchanges, each a request and its reply, by the sizes and times of what passed."""

import itertools
import math
from collections.abc import Callable
from dataclasses import replace

from llama_watchdog.collect.sockets import Reading
from llama_watchdog.model.evidence import LARGEST_HEADERS, SMALLEST_COMPLETION, Exchange, Framing, Mark

_GOODBYE = 1  # the kernel counts the client's goodbye as one byte
_KEPT_AT_EACH_END = 4  # marks
_MISSED_TOKENS = 4  # a stream that was quiet for the time of so many had ended before the next request came
_WORK_SHOWS_WITHIN, _LONGEST_STALL = 1.0, 5.0  # seconds
_KERNEL_TICK = 0.005  # seconds within which the order of two of the kernel's times is unknown
_BODY_WITHIN = 0.06  # seconds after its headers: TCP may hold it back for an acknowledgement, which takes 40 ms
_FORGOTTEN_AFTER = 2.0  # seconds
_HALF_A_REPLY = 330  # bytes
_TWO_REQUESTS = 1.8  # times the size of the last

_ids = itertools.count()


class ExchangeTracker:
    def __init__(self, framing: Framing, name_client: Callable[[bytes], str | None] = lambda _: None) -> None:
        self.open: dict[bytes, Exchange] = {}
        self.ended: list[Exchange] = []  # for the caller to take
        self._framing, self._name_client = framing, name_client
        self._names: dict[bytes, str | None] = {}
        self._looked_at = math.inf
        self._before: dict[bytes, Reading] = {}
        self._inherited: dict[bytes, Exchange] = {}  # which may have been going on at the first look

    def begin(self, readings: list[Reading]) -> None:
        """For the first look. What a connection has been answered already is history, but a request may go on."""
        for reading in (each for each in readings if each.sent):
            self._before[reading.client] = reading
            exchange = Exchange(next(_ids), reading.received_at, None, silent_until=reading.received_at)
            if reading.sent_at < reading.received_at - _KERNEL_TICK:
                self.open[reading.client] = exchange
            else:
                has_begun = reading.sent_at > reading.received_at + _KERNEL_TICK
                self._inherited[reading.client] = replace(exchange, segment_error=None if has_begun else 0)

    def update(self, readings: list[Reading], now: float) -> None:
        """`readings` has the connections that have ended since the last call, and after them those that are listed."""
        for reading in readings:
            before = self._before.get(reading.client)
            reading = reading if reading.is_listed else _dated_back(reading, before)
            self._follow(reading, before)
            if not reading.is_open and (exchange := self.open.get(reading.client)):
                self._close(reading, exchange)
            if not reading.is_listed:
                self._forget(reading.client)
        # The kernel's word of an ending comes a moment after the connection has left the list, or else was lost.
        for client in [client for client, last in self._before.items() if now - last.time > _FORGOTTEN_AFTER]:
            self._forget(client)
        self._looked_at = now

    def settle(self, idle_at: float) -> None:
        """A connection that is kept alive does not show where a reply ends, but an idle server writes none."""
        for client, exchange in list(self.open.items()):
            # A stream's headers may go out at once, before its work shows.
            may_begin = exchange.is_silent or _was_answered_at_once(exchange)
            patience = _WORK_SHOWS_WITHIN * may_begin
            if self._framing.always_streams and exchange.marks:  # only its CPU time says that such a server is idle
                patience = max(_LONGEST_STALL, _MISSED_TOKENS * _pace(exchange))
            if exchange.marks and exchange.end + patience < idle_at:
                self._end(client)

    def end_the_quiet(self, now: float) -> None:
        """Streams stand still while another request's prompt is read."""
        is_reading = any(
            not each.marks and (each.size or 0) > self._framing.largest_poll for each in self.open.values()
        )
        for client, exchange in list(self.open.items()):
            if _was_over(exchange, now, self._framing) and not (is_reading and exchange.is_stream):
                self._end(client)

    def _follow(self, reading: Reading, before: Reading | None) -> None:
        client = reading.client
        self._before[client] = reading
        asked = reading.received - (before.received if before else 0)
        size, segments = reading.sent - (before.sent if before else 0), reading.segments
        sent = Mark(reading.sent_at, size, segments - (before.segments if before else 0))
        if asked > _GOODBYE:
            self._inherited.pop(client, None)
            sent = self._begin_next(reading, asked, sent, before.time if before else reading.received_at)
        elif sent.size and client in self._inherited:
            self.open[client] = self._inherited.pop(client)
        if exchange := self.open.get(client):
            if _was_answered_at_once(exchange) and sent.size and sent.time > exchange.end + _KERNEL_TICK:
                exchange = replace(exchange, marks=())  # that was the answer to a call just before it
            exchange = self._named(_with(exchange, sent), client)
            self.open[client] = replace(exchange, silent_until=reading.time) if exchange.is_silent else exchange

    def _named(self, exchange: Exchange, client: bytes) -> Exchange:
        """Finding a program is costly, so it is done once for a connection, and not for a poll."""
        if exchange.client or (exchange.size is not None and exchange.size <= self._framing.largest_poll):
            return exchange
        if client not in self._names:
            self._names[client] = self._name_client(client)
        return replace(exchange, client=self._names[client])

    def _begin_next(self, reading: Reading, asked: int, sent: Mark, last_look: float) -> Mark:
        """Ends the connection's exchange and begins another. Returns that one's part of what was sent."""
        client, arrival, framing = reading.client, reading.received_at, self._framing
        last, new = self.open.get(client), Exchange(next(_ids), arrival, asked)
        if last and _was_still_arriving(last, new, sent, framing):
            self.open[client] = replace(last, start=arrival, size=(last.size or 0) + asked)
            return sent
        own = _less(sent, framing.preamble)
        # No stream begins so soon, so this is the end of one that had only stood still.
        has_resumed = own.segments > 2 and sent.time < arrival + _KERNEL_TICK
        if last and ((last.is_stream and has_resumed) or not _was_over(last, last_look, framing)):
            self.open[client], new, own = _split(last, new, own, last_look, framing)
        elif sent.time < arrival + (_KERNEL_TICK if framing.preamble else -_KERNEL_TICK):
            # Those were answers to earlier requests. A health check's is about as long as its question.
            size = max(0, asked - sent.size) if framing.preamble else asked
            new = replace(new, size=size, after_gap=sent.size > SMALLEST_COMPLETION * (1 + framing.preamble))
            own = Mark(sent.time, 0, 0)
        elif arrival - self._looked_at > _WORK_SHOWS_WITHIN and _holds_several_replies(own, framing):
            new = replace(new, after_gap=True, segment_error=None)
        self._end(client)
        self.open[client] = new
        return own

    def _close(self, reading: Reading, exchange: Exchange) -> None:
        is_cut = not (exchange.marks and reading.is_delivered)
        marks = (
            exchange.marks if not exchange.is_silent or not is_cut else (exchange.reply._replace(time=reading.time),)
        )
        self.open[reading.client] = replace(exchange, marks=marks, is_cut=is_cut)
        if not exchange.marks and reading.time - exchange.start < 2 * _KERNEL_TICK:
            del self.open[reading.client]  # it crossed the server's goodbye, and the client sends it again
        self._end(reading.client)

    def _forget(self, client: bytes) -> None:
        del self._before[client]
        self._names.pop(client, None)
        self._inherited.pop(client, None)
        self._end(client)

    def _end(self, client: bytes) -> None:
        if exchange := self.open.pop(client, None):
            self.ended.append(replace(exchange, is_over=True))


def _with(exchange: Exchange, sent: Mark) -> Exchange:
    if sent.size <= 0:
        return exchange
    marks = (*exchange.marks, Mark(sent.time, exchange.reply.size + sent.size, exchange.reply.segments + sent.segments))
    is_too_long = len(marks) > 2 * _KEPT_AT_EACH_END
    return replace(exchange, marks=(*marks[:_KEPT_AT_EACH_END], *marks[-_KEPT_AT_EACH_END:]) if is_too_long else marks)


def _was_still_arriving(last: Exchange, new: Exchange, sent: Mark, framing: Framing) -> bool:
    """Many clients write a request's headers and its body apart, and a look may fall between them."""
    if last.marks or framing.preamble:
        return False
    is_a_body = (new.size or 0) <= framing.largest_poll or new.start - last.start < _BODY_WITHIN
    is_answered_later = sent.time > new.start + _KERNEL_TICK and not _holds_several_replies(sent, framing)
    return sent.size < LARGEST_HEADERS or (is_a_body and (sent.size < SMALLEST_COMPLETION or is_answered_later))


def _was_answered_at_once(exchange: Exchange) -> bool:
    """With more than headers, and too soon to tell which came first."""
    return len(exchange.marks) == 1 and not exchange.is_silent and exchange.end < exchange.start + _KERNEL_TICK


def _less(sent: Mark, segments: int) -> Mark:
    left = max(0, sent.segments - segments)
    return Mark(sent.time, sent.size * left // max(1, sent.segments), left)


def _holds_several_replies(sent: Mark, framing: Framing) -> bool:
    """More segments than one whole reply has, and fuller ones than a token's."""
    return not framing.always_streams and sent.segments > 2 and sent.size > _HALF_A_REPLY * sent.segments


def _pace(exchange: Exchange) -> float:
    """Seconds for each segment of a stream. Where one look has seen it, this counts its prompt too."""
    first = exchange.marks[0] if len(exchange.marks) > 1 else Mark(exchange.silent_until or exchange.start, 0, 0)
    return max(0.0, exchange.end - first.time) / max(1, exchange.reply.segments - first.segments)


def _was_over(exchange: Exchange, last_look: float, framing: Framing) -> bool:
    if exchange.is_silent:
        return False
    is_whole = not (exchange.is_stream or framing.always_streams)
    return is_whole or last_look - exchange.end > _MISSED_TOKENS * _pace(exchange) + 2 * _KERNEL_TICK


def _split(
    last: Exchange, new: Exchange, sent: Mark, last_look: float, framing: Framing
) -> tuple[Exchange, Exchange, Mark]:
    """One ended and the next began since the last look. Returns both, and the new one's part of what was sent."""
    is_answered = sent.time > new.start + _KERNEL_TICK
    share = _share_before(last, new.start, sent) if is_answered else 1.0
    tail = Mark(min(sent.time, new.start), round(share * sent.size), round(share * sent.segments))
    if is_answered and last.is_silent and not framing.always_streams:  # a whole reply has one segment or two
        segments = min(2, (sent.segments + 1) // 2)
        size = max(SMALLEST_COMPLETION, sent.size * segments // max(1, sent.segments))
        tail = Mark(tail.time, min(sent.size, size), segments)
    doubt = tail.segments if is_answered else 0
    # The kernel keeps only the time of the last bytes, which may be the next exchange's.
    ended = _with_paced_end(last, tail, new.start, last_look) if is_answered or framing.preamble else _with(last, tail)
    ended = replace(ended, segment_error=None if last.segment_error is None else last.segment_error + doubt)
    were_several = (new.size or 0) > _TWO_REQUESTS * (last.size or math.inf) and sent.size > 2 * SMALLEST_COMPLETION
    if is_gap := were_several and not last.marks:
        ended = replace(ended, end_error=max(0.0, ended.end - last_look))
    rest = Mark(sent.time, sent.size - tail.size, sent.segments - tail.segments)
    return ended, replace(new, after_gap=is_gap, segment_error=doubt), rest


def _share_before(exchange: Exchange, arrival: float, sent: Mark) -> float:
    """Half of the most that can belong to the exchange which a new request has ended."""
    if not exchange.is_stream or not _pace(exchange):
        return 0.5
    return min(1.0, max(0.0, arrival - exchange.end) / _pace(exchange) / max(1, sent.segments)) / 2


def _with_paced_end(exchange: Exchange, tail: Mark, arrival: float, last_look: float) -> Exchange:
    if not tail.segments:
        return exchange
    earliest = min(arrival, max(exchange.end, last_look))
    paced = exchange.end + tail.segments * _pace(exchange) if exchange.is_stream else arrival
    end = min(arrival, max(earliest, paced))
    return replace(_with(exchange, tail._replace(time=end)), end_error=max(_KERNEL_TICK, end - earliest, arrival - end))


def _dated_back(ending: Reading, before: Reading | None) -> Reading:
    """An ending that waited to be read has all its times late. A request that was seen before shows by how much."""
    if before is None or ending.received - before.received > _GOODBYE:
        return ending
    lag = max(0.0, ending.received_at - before.received_at)
    return ending._replace(received_at=before.received_at, sent_at=ending.sent_at - lag, time=ending.time - lag)
