"""Finds which records, exchanges, tasks and counter rises are of one request."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from llama_watchdog.model.evidence import Exchange, Mark
from llama_watchdog.requests.counters import Rise
from llama_watchdog.requests.pairing import pair
from llama_watchdog.requests.parts import Parts, Server
from llama_watchdog.requests.tasks import Task

SLACK = 0.06  # seconds between a slot's release, its line in the log, and the reply's last byte
_OVERHEAD = 0.15  # seconds that a request may spend outside its slot with nothing to wait for
_RIVALS = 16  # how many requests before and after one are looked at

_Fits = Callable[[Parts, Parts], bool]
_Rest = tuple[list[Parts], list[Parts]]  # the records and the exchanges that are not paired yet


def with_records(exchanges: list[Parts], records: list[Parts]) -> list[Parts]:
    """Gives each record its exchange, and returns the records first and the other exchanges after them.

    A record's end picks the exchanges. Among those that ended together, task ids give the order of arrival.
    """
    unpaired, free = sorted(records, key=lambda each: each.end), sorted(exchanges, key=_last_sent)
    unpaired, free = _give_by_end(unpaired, free, _timestamps(unpaired), _may_be)
    for fits in (_is_over_by_then, _may_be):  # a connection that is kept alive may not show its reply's end yet
        unpaired, free = _give_by_end(unpaired, free, _ends_by_order(unpaired, free, fits), fits)
    # Where the lengths agree, a wrong pair would change no figure.
    alike = pair(unpaired, free, _is_as_long).possible
    unpaired, free = _give(unpaired, free, {unpaired[left]: free[right] for left, right in alike.items()})
    for position in pair(unpaired, free, _may_be).possible:
        unpaired[position].is_in_doubt = True
    return records + free


def _give_by_end(records: list[Parts], free: list[Parts], ends: Mapping[Parts, float], fits: _Fits) -> _Rest:
    lefts = sorted(ends, key=lambda each: (each.record and each.record.task) or each.start)
    rights = sorted(free, key=lambda each: each.start)
    sure = pair(lefts, rights, partial(_ends_then, ends, fits)).sure
    return _give(records, free, {lefts[left]: rights[right] for left, right in sure.items()})


def _last_sent(seen: Parts) -> float:
    return seen.exchange.end if seen.exchange else 0.0


def _timestamps(records: list[Parts]) -> dict[Parts, float]:
    return {each: each.end for each in records if each.record and each.record.is_stamped}


def _ends_by_order(records: list[Parts], exchanges: list[Parts], fits: _Fits) -> dict[Parts, float]:
    """A log has its requests in the order of their ends. That gives a record's end, if no other count is possible."""
    pairs = pair(records, exchanges, fits)
    ends = {left: _last_sent(exchanges[right]) for left, right in pairs.possible.items()}
    latest = {left: _last_sent(exchanges[right]) for left, right in pairs.backwards.items()}
    return {records[left]: end for left, end in ends.items() if abs(latest.get(left, math.inf) - end) < SLACK}


def _ends_then(ends: Mapping[Parts, float], fits: _Fits, logged: Parts, seen: Parts) -> bool:
    assert seen.exchange
    return abs(seen.exchange.end - ends[logged]) <= SLACK + seen.exchange.end_error and fits(logged, seen)


def _give(records: list[Parts], free: list[Parts], pairs: Mapping[Parts, Parts]) -> _Rest:
    for logged, seen in pairs.items():
        logged.server, logged.exchange, logged.outer = seen.server, seen.exchange, seen.outer
    taken = set(pairs.values())
    return [each for each in records if each not in pairs], [each for each in free if each not in taken]


def _may_be(logged: Parts, seen: Parts) -> bool:
    record, exchange = logged.record, seen.exchange
    assert record
    assert exchange
    if not (exchange.marks and (record.is_shared or logged.server is seen.server)):
        return False
    if record.is_fronts and seen.outer:
        return _is_the_same_call(logged, seen.outer)
    slack = SLACK + exchange.end_error
    if logged.logged("decode_time") is None and exchange.is_cut:  # it runs on to the end of its batch
        return exchange.end <= record.latest + slack and exchange.end >= record.likeliest - _longest(logged) - slack
    if exchange.is_stream and exchange.end - (logged.logged("decode_time") or 0) < exchange.silent_until - slack:
        return False  # it was still silent when that one wrote
    surplus = _surplus(logged, exchange)
    is_long_enough = surplus <= slack if record.is_fronts else surplus >= -slack
    return is_long_enough and record.earliest - slack <= exchange.end <= record.latest + slack


def _is_the_same_call(logged: Parts, outer: Exchange) -> bool:
    assert logged.record
    slack, surplus = SLACK + outer.end_error, _surplus(logged, outer)
    is_as_long = -slack - _OVERHEAD * outer.is_cut <= surplus <= slack + _OVERHEAD
    return is_as_long and logged.record.earliest - slack <= outer.end <= logged.record.latest + slack


def _surplus(logged: Parts, exchange: Exchange) -> float:
    """By how much an exchange outlasts a record. A front's log cuts a duration of over a minute to whole seconds."""
    duration = logged.logged("duration") or 0
    surplus = exchange.end - exchange.start - duration
    is_cut_short = logged.record and logged.record.is_fronts and duration >= 60 and duration % 1 == 0
    return min(surplus, max(0.0, surplus - 1)) if is_cut_short else surplus


def _longest(logged: Parts) -> float:
    assert logged.record
    return max(logged.logged("duration") or 0, logged.record.likeliest - logged.record.earliest)


def _is_over_by_then(logged: Parts, seen: Parts) -> bool:
    return seen.is_over and _may_be(logged, seen)


def _is_as_long(logged: Parts, seen: Parts) -> bool:
    assert seen.exchange
    return abs(_surplus(logged, seen.exchange)) <= _OVERHEAD and _may_be(logged, seen)


def with_tasks(requests: list[Parts], tasks: Sequence[Task], server: Server) -> list[Parts]:
    """Gives one server's requests their tasks, and returns the tasks that are left as requests of their own."""
    rest = {task.id: task for task in tasks}
    for each in requests:
        each.task = rest.pop(each.record.task, None) if each.record and each.record.task is not None else None
    unnamed = sorted(rest.values(), key=lambda task: task.id)
    seen = [each for each in requests if each.exchange and not (each.record and each.record.task is not None)]
    seen.sort(key=lambda each: each.start)
    pairs = pair(unnamed, seen, _ran_within)
    sure, likeliest = pairs.sure, pairs.backwards  # a slot shows the last request that it had
    for left, right in likeliest.items():
        if left in sure and not _has_a_rival(unnamed[left], seen, right):
            seen[right].task = unnamed[left]
        else:
            seen[right].possible_task = unnamed[left]
    for left, right in pairs.possible.items():
        seen[right].has_several_tasks = left not in likeliest and unnamed[left].had_company
    return [Parts(server, task=task) for position, task in enumerate(unnamed) if position not in likeliest]


def _has_a_rival(task: Task, seen: Sequence[Parts], position: int) -> bool:
    """Requests that wait side by side may reach the slots in another order than they came in."""
    own, near = seen[position], seen[max(0, position - _RIVALS) : position + _RIVALS]
    beside = (each for each in near if each is not own and each.start < own.end and own.start < each.end)
    return task.is_over and any(_ran_within(task, each) for each in beside)


def _ran_within(task: Task, seen: Parts) -> bool:
    exchange = seen.exchange
    assert exchange
    slack, streams = SLACK + exchange.end_error, task.slot and task.slot.streams
    if exchange.start > task.seen_at or not _replies_alike(task, exchange):
        return False
    if exchange.is_cut:  # it runs on to the end of its batch, so nothing bounds the task's end
        return task.began_after - slack <= exchange.end <= task.ended_by + slack
    if not exchange.is_over and (exchange.is_silent or not task.is_over):
        # A whole reply that has gone out is of an earlier task.
        is_answered = exchange.is_whole and streams is False and exchange.end < task.running_at - slack
        return not (task.is_over or is_answered)
    return task.running_at - slack <= exchange.end <= task.ended_by + slack


def _replies_alike(task: Task, exchange: Exchange) -> bool:
    """A stream begins with its task's first token, or with its prompt at the earliest."""
    streams = task.slot and task.slot.streams
    if not exchange.is_stream:
        return not (streams and exchange.is_whole and exchange.is_over and not exchange.is_cut)
    began_by = next((mark.time for mark in exchange.marks if mark.segments > 1), exchange.end)
    is_late = task.first is not None and exchange.silent_until > task.first.time + SLACK
    return streams is not False and not is_late and began_by > task.began_after - SLACK


def give_outers(requests: list[Parts], outers: Sequence[Exchange]) -> None:
    """A front passes requests on in the order of their arrival, and its reply ends with its model's."""
    inner = sorted((each for each in requests if each.exchange and each.exchange.marks), key=lambda each: each.start)
    earliest = inner[0].start if inner else math.inf
    outers = sorted((each for each in outers if each.marks and each.end > earliest), key=lambda each: each.start)
    pairs = pair(inner, outers, _passed_on)
    for left, right in pairs.sure.items():
        inner[left].outer = outers[right]
    taken = {*pairs.possible.values(), *pairs.backwards.values()}
    inner = [each for position, each in enumerate(inner) if position not in pairs.possible]
    outers = [each for position, each in enumerate(outers) if position not in taken]
    for left, right in pair(inner, outers, _stood_still).sure.items():
        _end_with(inner[left], outers[right])


def _passed_on(inner: Parts, outer: Exchange) -> bool:
    assert inner.exchange
    slack = 2 * SLACK + inner.exchange.end_error + outer.end_error
    return outer.start <= inner.start + SLACK and abs(outer.end - inner.exchange.end) <= slack


def _stood_still(inner: Parts, outer: Exchange) -> bool:
    """It was passed on at once, and seems to have ended long before its client had the last of it."""
    exchange = inner.exchange
    assert exchange
    if not (inner.server.evidence.framing.preamble and exchange.is_over) or exchange.is_cut or outer.is_cut:
        return False
    return exchange.is_stream and outer.start <= exchange.start <= outer.start + _OVERHEAD and outer.end > exchange.end


def _end_with(inner: Parts, outer: Exchange) -> None:
    """Its closing events were taken for answers to the health checks before the next request."""
    assert inner.exchange
    _, size, segments = inner.exchange.reply
    closing = Mark(outer.end, size, segments + inner.server.evidence.framing.closing)
    inner.exchange = replace(inner.exchange, marks=(*inner.exchange.marks, closing), end_error=outer.end_error)
    inner.outer = outer


def give_rises(requests: list[Parts], prompts: Sequence[Rise], replies: Sequence[Rise]) -> dict[Rise, Parts]:
    """A rise is a request's own only if no other can have a part in it. Returns whose each may be."""
    requests = sorted(requests, key=lambda each: each.start)
    worked = [each for each in requests if not each.is_refused or not each.is_over]
    finished = [each for each in worked if each.is_over and not (each.task and each.task.is_cancelled)]
    finished.sort(key=lambda each: each.end)
    of_prompts, of_replies = pair(worked, prompts, _read_within), pair(finished, replies, _ended_within)
    for left, right in of_prompts.sure.items():
        worked[left].prompt_rise = prompts[right]
    for left, right in of_replies.sure.items():
        finished[left].reply_rise = replies[right]
    owners = {prompts[right]: worked[left] for left, right in of_prompts.possible.items()}
    return owners | {replies[right]: finished[left] for left, right in of_replies.possible.items()}


def _read_within(request: Parts, rise: Rise) -> bool:
    task = request.task
    after = max(request.exchange.start if request.exchange else -1, task.reading_at if task else -1)
    by = min(task.first.time if task and task.first else task.ended_by if task else request.end, request.end + SLACK)
    return after < rise.by and rise.after < by


def _ended_within(request: Parts, rise: Rise) -> bool:
    task = request.task
    if request.exchange:
        return rise.after - SLACK < request.end and request.end - request.exchange.end_error < rise.by + SLACK
    after, by = (task.running_at, task.ended_by) if task else (request.start, request.end)
    return after < rise.by and rise.after < by
