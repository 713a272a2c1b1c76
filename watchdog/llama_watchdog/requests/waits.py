"""How long a request waited for others. No log tells, but its connection shows when it arrived."""

from collections.abc import Sequence
from typing import NamedTuple

from llama_watchdog.requests.matching import SLACK

HAND_OVER = 0.25  # seconds from one request's end until a front has passed on the next
_OLDEST, _NEWEST = 16, 64
_SMALL_BESIDE = 0.25  # a prompt of this share of another adds little to a batch that holds both


class Span(NamedTuple):
    """A request's time in its server."""

    start: float
    end: float
    first_token: float | None = None
    size: int | None = None
    unseen_until: float | None = None  # the last sample of /slots that did not show its task


def neighbours(spans: Sequence[Span]) -> list[list[Span]]:
    """For each span, the others that overlap it, or that end just before it."""
    found: list[list[Span]] = [[] for _ in spans]
    active: list[int] = []
    for position in sorted(range(len(spans)), key=lambda each: spans[each].start):
        active = [other for other in active if spans[other].end > spans[position].start - HAND_OVER]
        for other in active:
            found[position].append(spans[other])
            found[other].append(spans[position])
        active.append(position)
        del active[_OLDEST:-_NEWEST]  # in a very long queue, those between tell nothing more
    return found


def overlaps(span: Span, others: Sequence[Span]) -> bool:
    return any(min(span.end, other.end) - max(span.start, other.start) > SLACK / 2 for other in others)


def held_up(arrival: float, taken_up: float, others: Sequence[Span]) -> float:
    """How much of the time before the server took a request up it spent on others."""
    busy, until = 0.0, arrival
    for other in sorted(others, key=lambda each: each.start):
        start, end = max(until, other.start), min(taken_up, other.end)
        busy, until = busy + max(0.0, end - start), max(until, end)
    return busy


def ahead_of(span: Span, others: Sequence[Span]) -> list[Span]:
    """Those that were there and were served first. Of requests that arrive together, only the replies tell."""

    def is_ahead(other: Span) -> bool:
        if other.first_token is None or span.first_token is None or abs(other.first_token - span.first_token) < SLACK:
            return other.start < span.start
        return other.first_token < span.first_token and other.start < span.start + SLACK

    return [other for other in others if other.end > span.start + SLACK / 2 and is_ahead(other)]


def slot_free_at(span: Span, others: Sequence[Span], slots: int | None) -> float:
    """It waits until all but `slots` - 1 of those ahead are over, and for any that overtake it."""
    served_by = span.first_token or (span.end if slots == 1 else span.start)
    over = [each for each in others if span.start < each.end < served_by - SLACK]
    ends = sorted((each.end for each in ahead_of(span, others)), reverse=True)
    is_full = slots is not None and len(ends) >= slots > 0
    if (over and slots == 1) or (is_full and any(each.start > span.start + SLACK for each in over)):
        return max(each.end for each in over)
    # If they outlast its wait, it found a slot all the same: one of them was no request.
    free_at = ends[slots - 1] if slots and is_full else span.start
    return free_at if free_at < (span.first_token or span.end) else span.start


def others_read_until(span: Span, ahead: Sequence[Span], size: float | None) -> float:
    """Until when the server read others' prompts instead. `size` is what this one had to read, in bytes."""
    own, until = span.first_token or span.start, span.start
    for other in (each for each in ahead if each.first_token is not None):
        is_small = bool(size and other.size and size <= _SMALL_BESIDE * other.size)
        # Prompts that end together were read in one batch.
        if (other.first_token or 0) < own + (SLACK if is_small else -SLACK):
            until = max(until, other.first_token or 0)
    return min(until, max(own, span.start))
