"""Which of the things that a server was seen to do are requests, and when no more evidence of one can come."""

from collections.abc import Sequence

from llama_watchdog.model.evidence import Exchange
from llama_watchdog.requests.matching import SLACK
from llama_watchdog.requests.parts import Parts
from llama_watchdog.requests.pending import Pending
from llama_watchdog.requests.waits import Span

USUAL_LAG = 1.0  # seconds after a request's end, by which every source is expected to show it
LONGEST_LAG = 30.0  # for a log that is late all the same, and for a poll that waits for a batch
_SHORTEST = 0.01  # seconds; a quicker reply took no work from the model
_LARGEST_GET = 1000  # bytes: a browser's, or Prometheus's
_LIKE_SIZES = 0.25
_LARGEST_RECEIPT = 350  # bytes, with which a front says that a model is loaded


def is_ripe(parts: Parts, pending: Pending, now: float) -> bool:
    evidence, task = parts.server.evidence, parts.task
    if parts.record or not parts.is_over or evidence.is_gone or now > parts.end + LONGEST_LAG:
        return parts.is_over
    end = task.ended_by if task and not parts.exchange else parts.end
    awaits_log = evidence.log_read_at is not None and evidence.log_read_at < end + USUAL_LAG
    # No poll follows a call that took no work, and a cancelled request runs on.
    polls = [each.time for each in (pending.slots.sample, pending.counters) if each]
    is_polled = bool(polls) and (evidence.worked_at > parts.start or now < end + USUAL_LAG)
    awaits_poll = is_polled and (min(polls) < end - SLACK / 2 or (task is not None and not task.is_over))
    awaits_exchange = evidence.sees_connections and not parts.exchange and now < end + USUAL_LAG
    return not (awaits_log or awaits_poll or awaits_exchange)


def is_logged_anyway(parts: Parts, logged_at: float) -> bool:
    """A log that gives requests gives them all. `logged_at` is when it last gave one."""
    return not parts.record and logged_at > (
        parts.task.began_after if parts.task and not parts.exchange else parts.start
    )


def may_be_a_request(parts: Parts, outers: Sequence[Exchange]) -> bool:
    """An exchange that nothing vouches for may be a page, or a count of tokens."""
    server, record, exchange = parts.server, parts.record, parts.exchange
    if exchange is None:
        return not (record and record.is_fronts and _only_loaded_a_model(parts, outers))
    if parts.is_vouched_for or (exchange.is_silent and not parts.is_over):
        return True
    if server.pooling:
        return server.evidence.worked_at > exchange.start
    if exchange.is_stream or server.evidence.framing.always_streams:
        return (exchange.is_stream or exchange.is_cut) and exchange.end - exchange.start >= _SHORTEST
    is_work = exchange.end - exchange.start >= _SHORTEST and server.evidence.worked_at > exchange.start
    return is_work and not parts.is_refused


def is_a_poll(parts: Parts, span: Span, others: Sequence[Span], pending: Pending) -> bool:
    """One of /slots or /metrics waits for the running batch, so it lies within a request that is not like it."""
    exchange = parts.exchange
    if parts.is_vouched_for or not (exchange and exchange.is_whole and (pending.slots.sample or pending.counters)):
        return False
    size = exchange.size or 0
    around = [each.size or 0 for each in others if each.start < span.start and each.end > exchange.end + SLACK]
    return size < _LARGEST_GET and bool(around) and all(abs(other - size) > _LIKE_SIZES * size for other in around)


def _only_loaded_a_model(parts: Parts, outers: Sequence[Exchange]) -> bool:
    """A front logs such a call like any other."""
    assert parts.record
    if [parts.record.values.get(f"request.{key}") for key in ("kind", "outcome")] != ["completion", "finished"]:
        return False
    seconds, end = parts.logged("duration") or 0, parts.record.earliest - SLACK
    alike = [each for each in outers if each.end > end and abs(each.end - each.start - seconds) < SLACK / 2]
    return bool(alike) and all(0 < each.reply.size < _LARGEST_RECEIPT for each in alike)
