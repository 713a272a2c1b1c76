"""One request's figures, from its parts and from the requests around it."""

from collections.abc import Sequence
from typing import NamedTuple

from llama_watchdog.model.points import BYTES_A_TOKEN
from llama_watchdog.model.sources import Source
from llama_watchdog.requests import waits
from llama_watchdog.requests.figures import JITTER, ROUGHLY, Figures
from llama_watchdog.requests.matching import SLACK
from llama_watchdog.requests.outcome import add_kind, add_outcome
from llama_watchdog.requests.parts import Parts
from llama_watchdog.requests.prompts import add_counters, add_prompt
from llama_watchdog.requests.replies import add_reply, first_token
from llama_watchdog.requests.waits import Span

_NOTICEABLE = 0.03  # seconds, for a wait
_AT_ONCE = 0.015  # seconds; a slot that is taken again so soon had a request waiting
_QUICKEST_LOAD = 0.15  # seconds; a front takes nearly that long over any request
_VAGUE = 5.0  # seconds, for the time of its end
_FROM_ITS_SLOT = ("duration", "first_token_time", "queue_time")  # a log counts these only from then


class Past(NamedTuple):
    """What a server did before a request."""

    is_cold: bool = False  # it has served nothing since it started or slept
    has_slept: bool = False  # since its last request
    ready_at: float | None = None  # when it got its first request, if it was new then
    load_began: float = 0.0  # at the earliest: when the last request ended that its front gave another model
    has_gap: bool = False  # a slot has shown a request that no connection did

    def after(self, request: Figures) -> "Past":
        is_cold = self.is_cold and request["outcome"].value == "failed"
        return Past(is_cold, False, self.ready_at, self.load_began)


def span_of(parts: Parts) -> Span:
    if parts.record and parts.record.is_fronts and not parts.exchange:  # nothing tells when its model got it
        return Span(parts.end, parts.end)
    if (writing := parts.logged("decode_time")) is not None and parts.is_over:
        began: float | None = parts.end - writing
    else:
        began = found.time if (found := first_token(parts, is_alone=True)) else None
    size, task = parts.exchange.size if parts.exchange else None, parts.task or parts.possible_task
    return Span(parts.start, parts.end, began, size, task.began_after if task else None)


def measure(parts: Parts, span: Span, others: Sequence[Span], past: Past) -> Figures:
    """`others` are its server's requests of about the same time."""
    figures, record, exchange = Figures(), parts.record, parts.exchange
    add_kind(figures, parts)
    add_outcome(figures, parts)
    _add_client(figures, parts)
    _copy_record(figures, parts)
    _add_circumstances(figures, parts, span, others, past)
    if record and figures["kind"].value != "completion":  # one call may be many records, or many exchanges
        figures.offer("duration", parts.logged("duration"), Source.LOG)
        return figures
    if exchange:
        figures.offer_time("duration", span.end - span.start, Source.CONNECTION, exchange.end_error)
    elif record and (record.is_fronts or not _may_have_waited(parts, others)):
        figures.offer("duration", parts.logged("duration"), Source.LOG)
        figures.offer("first_token_time", parts.logged("first_token_time"), Source.LOG)
    if record and "decode_time" in figures:
        _add_wait_for_its_slot(figures, parts, span, others)
    elif figures["outcome"].value != "failed":  # or its slot still shows the last request's count
        _time_from_outside(figures, parts, span, others, past)
    _add_wait_in_front(figures, parts, others, past)
    return figures


def _add_client(figures: Figures, parts: Parts) -> None:
    figures.offer("client", parts.clients_exchange.client if parts.clients_exchange else None, Source.CONNECTION)
    figures.offer("size", parts.exchange.size if parts.exchange else None, Source.CONNECTION)
    figures.offer("sent_size", parts.outer.size if parts.outer else None, Source.CONNECTION)


def _copy_record(figures: Figures, parts: Parts) -> None:
    values = parts.record.values if parts.record else {}
    estimated = str(values.get("request.estimated", "")).split()
    for name, value in values.items():
        if (key := name.removeprefix("request.")) not in (*_FROM_ITS_SLOT, "estimated"):
            figures.offer(key, value, Source.LOG, ROUGHLY if key in estimated else 0.0)


def _add_circumstances(figures: Figures, parts: Parts, span: Span, others: Sequence[Span], past: Past) -> None:
    record, exchange, task = parts.record, parts.exchange, parts.task
    if exchange or task:
        is_shared = (task is not None and task.had_company) or (exchange is not None and waits.overlaps(span, others))
        figures.offer("alone", parts.server.slots == 1 or not is_shared, parts.seen_in)
    figures.offer("first", past.is_cold, parts.seen_in)
    if not record and (past.has_gap or (exchange.after_gap if exchange else task and task.slot is None)):
        figures.offer("after_gap", True, parts.seen_in)
    if record and not (exchange or record.is_stamped) and record.latest - record.earliest > _VAGUE:
        figures.offer("time", True, Source.LOG, ROUGHLY)


def _may_have_waited(parts: Parts, others: Sequence[Span]) -> bool:
    """For a record without its exchange."""
    assert parts.record
    took_over = parts.record.is_stamped and any(abs(parts.start - other.end) < _AT_ONCE for other in others)
    return took_over or parts.is_in_doubt or parts.record.values.get("request.alone") is False


def _add_wait_for_its_slot(figures: Figures, parts: Parts, span: Span, others: Sequence[Span]) -> None:
    if not (exchange := parts.exchange) or span.first_token is None:
        return
    figures.offer_time("first_token_time", span.first_token - span.start, Source.CONNECTION, exchange.end_error)
    taken_up = max(span.start, span.end - (parts.logged("duration") or 0))
    queue = waits.held_up(span.start, taken_up, others) + (parts.logged("queue_time") or 0)
    # The server times a prompt from its slot, though it may read another's first.
    size = BYTES_A_TOKEN * (parts.logged("prompt_tokens") or 0)
    behind = waits.others_read_until(span, waits.ahead_of(span, others), size) - span.start
    if behind > queue + SLACK:
        figures.offer("queue_time", behind, Source.CONNECTION, ROUGHLY)
    elif queue > _NOTICEABLE:
        figures.offer_time("queue_time", queue, Source.CONNECTION, exchange.end_error)
    else:
        figures.offer("queue_time", 0.0, Source.CONNECTION)


def _time_from_outside(figures: Figures, parts: Parts, span: Span, others: Sequence[Span], past: Past) -> None:
    exchange, is_alone = parts.exchange, bool(figures.number("alone"))
    add_counters(figures, parts)
    if figures["kind"].value == "completion":
        add_reply(figures, parts, is_alone)
        if exchange and (began := first_token(parts, is_alone)):
            figures.offer_time("first_token_time", min(began.time, span.end) - span.start, began.source, began.error)
            figures.offer_time("decode_time", span.end - began.time, began.source, began.error + exchange.end_error)
    if exchange:
        _add_queue(figures, parts, span, others)
    wait, queue = figures.number("first_token_time"), figures.number("queue_time")
    if wait and queue is not None and wait > queue and is_alone and not past.has_slept:
        # It includes the making of the prompt's tokens.
        error = (figures.margin("first_token_time") + figures.margin("queue_time") + _NOTICEABLE) / (wait - queue)
        figures.offer("prefill_time", wait - queue, Source.CONNECTION, max(ROUGHLY, error))
    add_prompt(figures, parts)


def _add_queue(figures: Figures, parts: Parts, span: Span, others: Sequence[Span]) -> None:
    ahead = waits.ahead_of(span, others)
    until = max(waits.slot_free_at(span, others, parts.server.slots), waits.others_read_until(span, ahead, span.size))
    if span.first_token is None and any(abs(each.start - span.start) < SLACK for each in others):
        return  # it is unknown which came first
    if until - span.start > _NOTICEABLE:
        figures.offer("queue_time", until - span.start, Source.CONNECTION, ROUGHLY)
    elif all(each.first_token is not None and each.first_token < span.start + _NOTICEABLE for each in ahead):
        figures.offer("queue_time", 0.0, Source.CONNECTION)


def _add_wait_in_front(figures: Figures, parts: Parts, others: Sequence[Span], past: Past) -> None:
    """The time before a front passed it on: for another model's request, for its own model to load, or for a slot."""
    exchange, outer = parts.exchange, parts.outer
    whole = parts.logged("duration") if parts.record and parts.record.is_fronts else None
    if exchange is None or not (whole or outer):
        return
    arrival, source = (outer.start, Source.CONNECTION) if outer else (exchange.end - (whole or 0), Source.LOG)
    before, error = max(0.0, exchange.start - arrival), JITTER + (0 if outer else exchange.end_error)
    has_loaded = past.ready_at is not None and arrival < past.ready_at - _QUICKEST_LOAD
    loading = (max(arrival, past.load_began), past.ready_at or 0) if has_loaded else (arrival, arrival)
    freed_at = max((each.end for each in others if each.end < exchange.start + SLACK), default=arrival)
    queue = loading[0] - arrival + max(0.0, min(freed_at, exchange.start) - loading[1])
    figures.offer_time("load_time", loading[1] - loading[0], source, error * has_loaded)
    for key, more in (
        ("duration", before),
        ("first_token_time", before),
        ("queue_time", queue * (queue > _NOTICEABLE)),
    ):
        if (inner := figures.number(key)) is not None and more:
            margin = figures.margin(key) + error
            figures.offer_time(key, inner + more, figures.pop(key).source, margin)
    if whole and not (outer and "duration" in figures):
        figures.pop("duration", None)
        figures.offer("duration", whole, Source.LOG)
