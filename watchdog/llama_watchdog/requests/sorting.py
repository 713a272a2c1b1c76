"""Which of the things that a server was seen to do are requests, and when no more evidence of one can come."""

import math
from bisect import bisect_left
from collections.abc import Sequence

from llama_watchdog.model.evidence import Exchange
from llama_watchdog.requests.figures import JITTER
from llama_watchdog.requests.matching import SLACK
from llama_watchdog.requests.parts import Parts
from llama_watchdog.requests.pending import Pending
from llama_watchdog.requests.waits import Span

USUAL_LAG = 1.0  # seconds after a request's end, by which every source is expected to show it
LONGEST_LAG = 30.0  # for a log that is late all the same, and for a poll that waits for a batch
_SHORTEST = 0.01  # seconds; a quicker reply took no work from the model
_LARGEST_GET = 1000  # bytes: a browser's, or Prometheus's
_LIKE_SIZES = 0.25
_MOST_SLOTS = 64
_FEWEST_THREADS = 3  # that a server has for HTTP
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
    awaits_first_poll = evidence.is_new and not evidence.worked_at and "server.state" not in parts.server.values
    return not (awaits_log or awaits_poll or awaits_exchange or awaits_first_poll or _awaits_rise(parts, pending))


def _awaits_rise(parts: Parts, pending: Pending) -> bool:
    """A sample has the time at which it was read, so it may be from before an end that it seems to follow."""
    sample = pending.counters
    return bool(sample and sample.counters.processing and not parts.reply_rise and sample.time < parts.end + USUAL_LAG)


def is_logged_anyway(parts: Parts, logged_at: float) -> bool:
    """A log that gives requests gives them all. `logged_at` is when it last gave one.

    Only what is surely a request counts without its record, in case the log has fallen silent.
    """
    evidence, exchange = parts.server.evidence, parts.exchange
    if parts.record or logged_at == -math.inf:
        return False
    is_sure = not evidence.framing.always_streams and (parts.is_vouched_for or (exchange and exchange.is_stream))
    began = parts.task.began_after if parts.task and not exchange else parts.start
    return logged_at > began or (evidence.log_read_at is not None and not is_sure)


def is_surplus(parts: Parts) -> bool:
    """A task without an exchange, where those are seen: one of a call's several, or a request that was missed."""
    return parts.server.evidence.sees_connections and not (parts.record or parts.exchange)


def leaves_a_gap(parts: Parts) -> bool:
    """For what is not made into a request: whether one may be missing all the same."""
    if parts.exchange:
        return parts.exchange.after_gap or bool(parts.exchange.end_error)
    return not (parts.server.pooling or (parts.task and parts.task.slot and parts.task.had_company))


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


def ran_in_no_slot(parts: Parts, others: Sequence[Span], with_tasks: Sequence[Span], pending: Pending) -> bool:
    """As a poll, which waits for the running batch, or a count of tokens. `with_tasks` are in the order of arrival."""
    exchange, sample = parts.exchange, pending.slots.sample
    if parts.is_vouched_for or not exchange or exchange.is_stream or parts.server.evidence.framing.always_streams:
        return False
    size = exchange.size or 0
    if sample and pending.slots.since < exchange.start and sample.time > exchange.end - SLACK:
        # Its task would have been seen, unless a later request like it took its slot before the next sample.
        first = bisect_left(with_tasks, exchange.start - JITTER, key=lambda each: each.start)
        hiding = (each for each in with_tasks[first : first + _MOST_SLOTS] if (each.unseen_until or 0) < exchange.end)
        return not any(size > _LARGEST_GET or abs((each.size or size) - size) < _LIKE_SIZES * size for each in hiding)
    is_crowded = sum(each.start < exchange.end and each.end > exchange.start for each in others) >= _FEWEST_THREADS
    # In a crowd, one that came earlier may still be waiting for an HTTP thread.
    began = ((each.first_token or math.inf if is_crowded else each.start, each) for each in others)
    is_within = any(time < exchange.start and each.end > exchange.end + SLACK for time, each in began)
    return is_within and (parts.server.slots == 1 or (size < _LARGEST_GET and pending.counters is not None))


def _only_loaded_a_model(parts: Parts, outers: Sequence[Exchange]) -> bool:
    """A front logs such a call like any other."""
    assert parts.record
    if [parts.record.values.get(f"request.{key}") for key in ("kind", "outcome")] != ["completion", "finished"]:
        return False
    seconds, end = parts.logged("duration") or 0, parts.record.earliest - SLACK
    alike = [each for each in outers if each.end > end and abs(each.end - each.start - seconds) < SLACK / 2]
    return bool(alike) and all(0 < each.reply.size < _LARGEST_RECEIPT for each in alike)
