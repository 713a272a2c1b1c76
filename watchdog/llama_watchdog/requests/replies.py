"""A reply's tokens, its speed and the time of its first token, where no log gives them."""

import math
from itertools import pairwise
from typing import NamedTuple

from llama_watchdog.model.evidence import LARGEST_HEADERS, Exchange
from llama_watchdog.model.sources import Source
from llama_watchdog.requests.figures import JITTER, ROUGHLY, Figures
from llama_watchdog.requests.parts import Parts
from llama_watchdog.requests.tasks import Count, Task

_DRIFT = 0.25  # by how much the unseen part of a reply may differ in speed, with the server to itself
_FRAMING_ERROR = 1  # segments, since builds and routes wrap a reply differently
_MERGED = 1.5  # segments that grow by this factor hold more than one token
_FAR_APART, _LONG_GAP = 4, 0.5  # times the pace of its tokens; seconds
_UNSEEN = 0.6  # the share of a reply that is taken to be unseen, where its length is unknown


class Stretch(NamedTuple):
    """A part of a reply that was seen at both ends."""

    first: Count
    last: Count
    token_error: float
    source: Source

    @property
    def tokens(self) -> float:
        return self.last.tokens - self.first.tokens

    @property
    def seconds(self) -> float:
        return self.last.time - self.first.time

    @property
    def error(self) -> float:
        """Of its own speed, as a share."""
        return self.token_error / self.tokens + JITTER / self.seconds


class Moment(NamedTuple):
    time: float
    error: float  # seconds
    source: Source


def add_reply(figures: Figures, parts: Parts, is_alone: bool) -> None:
    stretches = _stretches(parts)
    _count_tokens(figures, parts)
    if stretches:
        _count_on(figures, parts, stretches[0], is_alone)
    total = figures.number("generated_tokens")
    for stretch in stretches:
        error = _rate_error(parts, stretch, total, is_alone)
        # Tokens that are parts of one character share a segment, and the stream does not show that.
        error = max(error, ROUGHLY) if stretch.source is Source.CONNECTION else error
        figures.offer("decode_rate", stretch.tokens / stretch.seconds, stretch.source, error)


def _rate_error(parts: Parts, stretch: Stretch, total: float | None, is_alone: bool) -> float:
    """By how much the server's own figure for the whole reply may differ from the stretch's speed, as a share."""
    counted_first = 1 / (total or stretch.last.tokens)  # most builds count the token that came with the prompt
    if not is_alone:  # the unseen part may have stood still for another request's whole prompt
        return counted_first + stretch.error + _unseen_seconds(parts, stretch) / stretch.seconds
    unseen = 1 - min(1.0, (stretch.tokens + 1) / total) if total else _UNSEEN
    # The count, the clock and the pace err independently, so their errors add as squares.
    return counted_first + math.hypot(stretch.token_error / stretch.tokens, JITTER / stretch.seconds, unseen * _DRIFT)


def first_token(parts: Parts, is_alone: bool) -> Moment | None:
    task, exchange, found = parts.task, parts.exchange, []
    if task and task.first:
        found.append(_traced_back(parts, task.first, _sampling_error(task), Source.SLOTS, is_alone))
    if exchange and exchange.segment_error is not None and (counts := _stream_counts(parts, to_its_end=True)):
        doubt = _FRAMING_ERROR + exchange.segment_error
        found.append(_traced_back(parts, counts[0], doubt, Source.CONNECTION, is_alone))
    if not found and exchange and exchange.is_whole and task and task.generated == 1:
        return Moment(exchange.end, JITTER + exchange.end_error, Source.CONNECTION)
    return min(found, key=lambda each: each.error, default=None)


def _traced_back(parts: Parts, seen: Count, doubt: float, source: Source, is_alone: bool) -> Moment:
    """The pace leads back to the first token from the first sight of the reply. `doubt` is in tokens."""
    exchange, earliest = parts.exchange, min(_silent_until(parts), seen.time)
    if seen.tokens <= 1 and (doubt < 1 or source is Source.CONNECTION) and not (exchange and exchange.segment_error):
        return Moment(seen.time, JITTER, source)
    if is_alone and (stretch := next(iter(_stretches(parts)), None)):
        pace = stretch.seconds / stretch.tokens
        back = (seen.tokens - 1) * pace
        error = min(back * (stretch.error + _DRIFT) + doubt * pace, seen.time - earliest)
        return Moment(max(earliest, seen.time - back), error, source)
    return Moment((earliest + seen.time) / 2, (seen.time - earliest) / 2, source)


def _count_tokens(figures: Figures, parts: Parts) -> None:
    task, exchange = parts.task, parts.exchange
    is_cut = exchange is not None and exchange.is_cut
    if task and task.generated and (task.first or not (is_cut or task.is_cancelled)):  # or it is the last request's
        figures.offer("generated_tokens", task.generated, Source.SLOTS)
    if exchange and exchange.segment_error is not None and (counts := _stream_counts(parts, to_its_end=True)):
        error = (exchange.segment_error + _FRAMING_ERROR) / counts[-1].tokens
        figures.offer("generated_tokens", counts[-1].tokens, Source.CONNECTION, max(ROUGHLY / 2, error))


def _count_on(figures: Figures, parts: Parts, stretch: Stretch, is_alone: bool) -> None:
    """From the last count that a slot showed, to the reply's end."""
    task, exchange = parts.task, parts.exchange
    if not (task and task.last):
        return
    ends = (exchange.end - exchange.end_error, exchange.end) if exchange else (task.running_at, task.ended_by)
    fewest, most = (max(0.0, end - task.last.time) * stretch.tokens / stretch.seconds for end in ends)
    error = stretch.error + _DRIFT
    low = min(task.last.tokens + (fewest * max(0.0, 1 - error) if is_alone else 0), task.limit)
    high = min(task.last.tokens + most * (1 + error) + 1, task.limit)
    figures.offer("generated_tokens", round((low + high) / 2), Source.SLOTS, max(ROUGHLY / 2, (high - low) / 2 / low))


def _stretches(parts: Parts) -> list[Stretch]:
    """The surest first."""
    task, exchange, found = parts.task, parts.exchange, []
    has_clear_end = exchange is not None and parts.is_over and not (exchange.is_cut or exchange.end_error)
    if task and task.first and task.last:
        found.append(Stretch(task.first, task.last, _sampling_error(task), Source.SLOTS))
        if task.generated and exchange and has_clear_end:
            found.append(Stretch(task.first, Count(exchange.end, task.generated), _sampling_error(task), Source.SLOTS))
    if counts := _stream_counts(parts, to_its_end=False):
        end = _stream_counts(parts, to_its_end=True)[-1]
        # Only a slot's own count can show that tokens shared a segment.
        merged = max(0.0, task.generated - end.tokens) if task and task.generated and _was_closed(parts) else 0.0
        found.append(Stretch(counts[0], counts[-1], merged, Source.CONNECTION))
        if has_clear_end:
            found.append(Stretch(counts[0], end, max(_FRAMING_ERROR, merged), Source.CONNECTION))
    return sorted((each for each in found if each.tokens > 0 and each.seconds > 0), key=lambda each: each.error)


def _stream_counts(parts: Parts, to_its_end: bool) -> list[Count]:
    """A stream has a segment for each token."""
    exchange, task, framing = parts.exchange, parts.task, parts.server.evidence.framing
    if not (exchange and (exchange.is_stream or (framing.always_streams and exchange.reply.segments))):
        return []
    has_progress = _reports_progress(exchange, task)
    if parts.has_several_tasks or _came_in_bursts(exchange) or (has_progress and not (task and task.first)):
        return []
    after = task.first.time - JITTER if has_progress and task and task.first else 0.0
    total = exchange.reply.segments - framing.lead - (framing.closing if _was_closed(parts) else 0)
    marks = exchange.marks[:-1] if parts.is_over else exchange.marks
    counts = [Count(mark.time, mark.segments - framing.lead) for mark in marks if mark.time >= after]
    counts = [count for count in counts if 0 < count.tokens <= total]
    return [*counts, Count(exchange.end, total)] if to_its_end and parts.is_over and total > 0 else counts


def _was_closed(parts: Parts) -> bool:
    return parts.is_over and not (parts.breaks_off or (parts.exchange and parts.exchange.is_cut))


def _reports_progress(exchange: Exchange, task: Task | None) -> bool:
    """Its first events came before its first token, or far apart, so they may tell of the prompt's batches."""
    marks = [mark for mark in exchange.marks if mark.size >= LARGEST_HEADERS]
    if task and task.first and marks and marks[0].time < task.reading_at - JITTER:
        return True
    if len(marks) < 3 or marks[-1].segments == marks[1].segments:
        return False
    pace = (marks[-1].time - marks[1].time) / (marks[-1].segments - marks[1].segments)
    return marks[1].time - marks[0].time > max(_LONG_GAP, _FAR_APART * pace * (marks[1].segments - marks[0].segments))


def _came_in_bursts(exchange: Exchange) -> bool:
    """As from a thread that waited for a CPU. Its segments then hold several tokens each."""
    steps = [(b.size - a.size, b.segments - a.segments) for a, b in pairwise(exchange.marks[:-1])]
    sizes = [size / segments for size, segments in steps if segments]
    return bool(sizes) and sum(size for size, _ in steps) > _MERGED * min(sizes) * sum(count for _, count in steps)


def _sampling_error(task: Task) -> float:
    """In tokens. Most builds answer just after one, and the newest at any time."""
    return 1.0 if task.slot and task.slot.depth is not None else 0.3


def _silent_until(parts: Parts) -> float:
    """The last moment at which it surely had no token."""
    task, exchange = parts.task, parts.exchange
    silent = exchange and max(exchange.start, exchange.silent_until if exchange.is_stream else 0.0)
    return max(silent or 0.0, task.reading_at if task else 0.0)


def _unseen_seconds(parts: Parts, stretch: Stretch) -> float:
    """Those outside a stretch, in which the reply may have been under way."""
    before = stretch.first.time - _silent_until(parts) if stretch.first.tokens > 1 else 0.0
    return max(0.0, before) + max(0.0, parts.end - stretch.last.time)
