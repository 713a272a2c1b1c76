"""Cuts a port's connections into exchanges, each a request and its reply, by the sizes and times of what passed."""

import itertools
from dataclasses import replace

from llama_watchdog.collect.sockets import Reading
from llama_watchdog.model.evidence import SMALLEST_COMPLETION, Exchange, Framing, Mark

_GOODBYE = 1  # the kernel counts the client's goodbye as one byte
_KEPT_AT_EACH_END = 4  # marks
_MISSED_TOKENS = 4  # a stream that was quiet for the time of so many had ended before the next request came
_WORK_SHOWS_WITHIN = 1.0  # seconds
_KERNEL_TICK = 0.005  # seconds within which the order of two of the kernel's times is unknown
_FORGOTTEN_AFTER = 2.0  # seconds
_TWO_REQUESTS = 1.8  # times the size of the last

_ids = itertools.count()


class ExchangeTracker:
    def __init__(self, framing: Framing) -> None:
        self.open: dict[bytes, Exchange] = {}
        self.ended: list[Exchange] = []  # for the caller to take
        self._framing = framing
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

    def settle(self, idle_at: float) -> None:
        """A connection that is kept alive does not show where a reply ends, but an idle server writes none."""
        for client, exchange in list(self.open.items()):
            # A stream's headers may go out at once, before its work shows.
            has_just_begun = exchange.is_silent and idle_at - exchange.start < _WORK_SHOWS_WITHIN
            if exchange.marks and exchange.end < idle_at and not has_just_begun:
                self._end(client)

    def end_the_quiet(self, now: float) -> None:
        """Streams stand still while another request's prompt is read."""
        is_reading = any(
            not each.marks and (each.size or 0) > self._framing.largest_poll for each in self.open.values()
        )
        for client, exchange in list(self.open.items()):
            if _was_over(exchange, now) and not (is_reading and exchange.is_stream):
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
            exchange = _with(exchange, sent)
            self.open[client] = replace(exchange, silent_until=reading.time) if exchange.is_silent else exchange

    def _begin_next(self, reading: Reading, asked: int, sent: Mark, last_look: float) -> Mark:
        """Ends the connection's exchange and begins another. Returns that one's part of what was sent."""
        client, arrival, nothing = reading.client, reading.received_at, Mark(reading.sent_at, 0, 0)
        last, new = self.open.get(client), Exchange(next(_ids), arrival, asked)
        if last and not last.marks and sent.size < self._framing.largest_poll and not self._framing.preamble:
            self.open[client] = replace(last, start=arrival, size=(last.size or 0) + asked)  # it was still arriving
            return sent
        is_answered = reading.sent_at > arrival + _KERNEL_TICK
        own = _less(sent, self._framing.preamble)
        if last and not _was_over(last, last_look):
            share = _share_before(last, arrival, own) if is_answered else 1.0
            self.open[client] = _with_its_end(last, own, share, arrival, last_look, self._framing)
            is_gap = (
                not last.marks and asked > _TWO_REQUESTS * (last.size or asked) and own.size > 2 * SMALLEST_COMPLETION
            )
            if is_gap:
                self.open[client] = replace(self.open[client], end_error=self.open[client].end - last_look)
            new = replace(new, after_gap=is_gap, segment_error=round(share * own.segments) if is_answered else 0)
            own = Mark(own.time, round((1 - share) * own.size), round((1 - share) * own.segments))
        elif not is_answered and (self._framing.preamble or reading.sent_at < arrival - _KERNEL_TICK):
            # Those were answers to earlier requests. A health check's is about as long as its question.
            new, own = replace(new, size=max(0, asked - sent.size * bool(self._framing.preamble))), nothing
            new = replace(new, after_gap=sent.size > SMALLEST_COMPLETION * (1 + self._framing.preamble))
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


def _less(sent: Mark, segments: int) -> Mark:
    left = max(0, sent.segments - segments)
    return Mark(sent.time, sent.size * left // max(1, sent.segments), left)


def _pace(exchange: Exchange) -> float:
    """Seconds for each segment of a stream. Where one look has seen it, this counts its prompt too."""
    first = exchange.marks[0] if len(exchange.marks) > 1 else Mark(exchange.silent_until or exchange.start, 0, 0)
    return max(0.0, exchange.end - first.time) / max(1, exchange.reply.segments - first.segments)


def _was_over(exchange: Exchange, last_look: float) -> bool:
    if exchange.is_silent:
        return False
    return not exchange.is_stream or last_look - exchange.end > _MISSED_TOKENS * _pace(exchange) + 2 * _KERNEL_TICK


def _share_before(exchange: Exchange, arrival: float, sent: Mark) -> float:
    """How much of what was sent since the last look may belong to the exchange that a new request has ended."""
    if not exchange.is_stream or not _pace(exchange):
        return 0.5
    return min(1.0, max(0.0, arrival - exchange.end) / _pace(exchange) / max(1, sent.segments)) / 2


def _with_its_end(
    exchange: Exchange, sent: Mark, share: float, arrival: float, last_look: float, framing: Framing
) -> Exchange:
    """The kernel keeps only the time of the last bytes, which may be the next exchange's."""
    tail = Mark(min(sent.time, arrival), round(share * sent.size), round(share * sent.segments))
    if share == 1 and not framing.preamble:
        return _with(exchange, tail)
    if not tail.segments:
        return exchange
    earliest = min(arrival, max(exchange.end, last_look))
    paced = exchange.end + tail.segments * _pace(exchange) if exchange.is_stream else arrival
    end = min(arrival, max(earliest, paced))
    errors = (
        exchange.segment_error
        if exchange.segment_error is None
        else exchange.segment_error + tail.segments * (share < 1)
    )
    return replace(
        _with(exchange, tail._replace(time=end)),
        end_error=max(_KERNEL_TICK, end - earliest, arrival - end),
        segment_error=errors,
    )


def _dated_back(ending: Reading, before: Reading | None) -> Reading:
    """An ending that waited to be read has all its times late. A request that was seen before shows by how much."""
    if before is None or ending.received - before.received > _GOODBYE:
        return ending
    lag = max(0.0, ending.received_at - before.received_at)
    return ending._replace(received_at=before.received_at, sent_at=ending.sent_at - lag, time=ending.time - lag)
