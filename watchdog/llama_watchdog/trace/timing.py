"""A call's figures, from its reply and from when its bytes passed."""

from collections.abc import Sequence
from http import HTTPStatus

from llama_watchdog.model.points import TOO_LONG
from llama_watchdog.model.sources import Source
from llama_watchdog.requests import waits
from llama_watchdog.requests.figures import ROUGHLY, Figures
from llama_watchdog.requests.waits import Span
from llama_watchdog.trace.call import Call
from llama_watchdog.trace.replies import Reply

_NOTICEABLE = 0.05  # seconds, for a wait
_OVERHEAD = 0.03  # seconds of the wait for a first token that are not the reading of the prompt


def span_of(call: Call, size: int | None = None) -> Span:
    return Span(call.start, call.end, call.first_token, size)


def timed(call: Call, reply: Reply, others: Sequence[Span]) -> Figures:
    """`others` are the client's calls of about the same time."""
    figures = Figures()

    def offer(key: str, value: float | str | bool | None, error: float = 0.0) -> None:
        figures.offer(key, value, Source.RELAY, error)

    offer("kind", "completion")
    offer("outcome", outcome := _outcome(call, reply))
    offer("duration", call.end - call.start)
    if outcome == "failed":
        offer("failure", _failure(call, reply))
        return figures
    offer("prompt_tokens", reply.read)
    offer("cached_tokens", reply.cached)
    offer("generated_tokens", reply.generated)
    offer("generated_tokens", call.token_events or None, ROUGHLY)
    for key in ("prefill_time", "decode_time", "load_time"):
        offer(key, getattr(reply, key))
    offer("drafted_tokens", reply.drafted)
    offer("accepted_tokens", reply.accepted)
    if reply.length and (generated := figures.number("generated_tokens")):
        offer("depth", reply.length + generated - 1)
    if first := _first_token(call, reply):
        offer("first_token_time", first - call.start)
        offer("decode_time", call.end - first)
        _add_waits(figures, span_of(call)._replace(first_token=first), reply, others)
    if waits.overlaps(span_of(call), others):
        offer("alone", False)
    _add_rates(figures, reply)
    return figures


def _outcome(call: Call, reply: Reply) -> str:
    if reply.has_error or (call.status or 0) >= HTTPStatus.MULTIPLE_CHOICES or call.is_broken:
        return "failed"
    is_whole = not call.is_stream and reply.generated is not None
    return "cancelled" if call.is_cancelled and not (reply.is_complete or is_whole) else "finished"


def _failure(call: Call, reply: Reply) -> str:
    """Not in the server's words, which may quote the prompt."""
    if reply.is_too_long:
        return TOO_LONG
    if call.status is None:
        return "the server did not answer"
    return "its reply broke off" if call.status == HTTPStatus.OK else f"it was answered with status {call.status}"


def _first_token(call: Call, reply: Reply) -> float | None:
    """A call of a tool may be held back until it is whole, so the server's own time of writing counts first."""
    by_server = None if reply.decode_time is None else max(call.start, call.end - reply.decode_time)
    return min(filter(None, (by_server, call.first_token)), default=None)


def _add_waits(figures: Figures, span: Span, reply: Reply, others: Sequence[Span]) -> None:
    assert span.first_token
    wait = span.first_token - span.start - (reply.load_time or 0)
    ahead = waits.ahead_of(span, others)
    if reply.prefill_time is None:
        queue = max((each.end for each in ahead if each.end < span.first_token), default=span.start) - span.start
        untimed = 0.0
    else:
        queue = untimed = waits.held_up(span.start, span.start + wait - reply.prefill_time, others)
    # The server times a prompt from its slot, though it may read another's first.
    queue = min(wait, max(queue, waits.others_read_until(span, ahead, None) - span.start))
    queue = queue if queue > _NOTICEABLE else 0.0
    figures.offer("queue_time", queue, Source.RELAY, ROUGHLY * (queue > untimed + _NOTICEABLE))
    if wait - queue > 0:
        figures.offer("prefill_time", wait - queue, Source.RELAY, max(ROUGHLY, _OVERHEAD / (wait - queue)))


def _add_rates(figures: Figures, reply: Reply) -> None:
    """The first token comes with the prompt, though the server counts it with the reply."""
    generated, writing = figures.get("generated_tokens"), figures.get("decode_time")
    if generated and writing and float(generated.value) > 1 and writing.value:
        steps = float(generated.value) - (reply.decode_time is None)
        figures.offer("decode_rate", steps / float(writing.value), Source.RELAY, generated.error)
    if reply.read and (reading := figures.get("prefill_time")) and reading.value:
        figures.offer("prefill_rate", reply.read / float(reading.value), Source.RELAY, reading.error)
