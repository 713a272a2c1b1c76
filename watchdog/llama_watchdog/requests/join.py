"""The join: from all that is known of a server's requests, those that are complete, and what must still wait.

A log's record is a request at once, so that it is stored with its bookmark. An exchange or a task waits until the other
sources have had their say. A front and the models behind it are joined together.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from llama_watchdog.model.evidence import Exchange
from llama_watchdog.requests import matching, sorting, waits
from llama_watchdog.requests.figures import Figures
from llama_watchdog.requests.measure import measure, span_of
from llama_watchdog.requests.parts import Parts, Server
from llama_watchdog.requests.pending import MOST_KEPT, Pending, without

_KEPT_FOR = 5.0  # seconds, in which a model may still be named, or a record be read


class Joined(NamedTuple):
    server: Server
    end: float
    figures: Figures
    ended_within: tuple[float, float]  # the earliest and the latest that `end` can be


def join(family: Sequence[Pending], now: float, is_last: bool = False) -> tuple[list[Joined], list[Pending]]:
    """`family` is one server, or a front and its models. With `is_last`, nothing that is over waits any longer."""
    if not any(each.exchanges or each.ended_tasks or each.server.evidence.records for each in family):
        return [], list(family)
    outers = [exchange for each in family if each.server.is_front for exchange in each.exchanges]
    seen = _matched(family, outers)
    # At a stop, the next daemon will read what a log has still to give.
    logged_at = max(each.logged_at for each in family)
    logged_at = math.inf if is_last and logged_at > -math.inf else logged_at
    ends = [(each.server, each.end) for each in seen]
    ends += [(each.server, span.end) for each in family for span in each.recent]
    starts = [each.start for each in seen if not each.record] + [each.start for each in outers if not each.is_over]
    joined, rest = list[Joined](), list[Pending]()
    for pending in family:
        own = [each for each in seen if each.server is pending.server]
        owners = matching.give_rises(own, pending.prompt_rises, pending.reply_rises) if pending.counters else {}
        ripe = {each for each in own if sorting.is_ripe(each, pending, math.inf if is_last else now)}
        chosen = {each for each in ripe if not sorting.is_logged_anyway(each, logged_at)}
        requests = [each for each in own if sorting.may_be_a_request(each, outers)] if chosen else []
        others_ends = [end for server, end in ends if server is not pending.server]
        found, pending = _measured(pending, requests, chosen, others_ends, now)
        joined += found
        rest.append(without(pending, ripe, owners, horizon=min([now - _KEPT_FOR, *starts]) - waits.HAND_OVER))
    return sorted(joined, key=lambda each: each.end), rest


def _matched(family: Sequence[Pending], outers: Sequence[Exchange]) -> list[Parts]:
    models = [each for each in family if not each.server.is_front]
    records = [Parts(each.server, record) for each in family for record in each.server.evidence.records]
    exchanges = [Parts(each.server, exchange=one) for each in models for one in (*each.unlogged, *each.exchanges)]
    matching.give_outers(exchanges, outers)
    made = {exchange.id for each in models for exchange in each.unlogged}
    seen = matching.with_records(exchanges, records) if records else exchanges
    seen = [each for each in seen if not (each.exchange and each.exchange.id in made)]
    for pending in models:
        seen += matching.with_tasks(
            [each for each in seen if each.server is pending.server], pending.tasks, pending.server
        )
    return seen


def _measured(
    pending: Pending, requests: list[Parts], chosen: Collection[Parts], others_ends: Sequence[float], now: float
) -> tuple[list[Joined], Pending]:
    """The figures of the `chosen` requests, which the rest keep company. `others_ends` are other models' requests'."""
    spans = [span_of(each) for each in requests]
    around = waits.neighbours([*spans, *pending.recent])
    past, joined, recent, unlogged = pending.past, list[Joined](), list(pending.recent), list(pending.unlogged)
    with_tasks = sorted(
        (each for each in (*spans, *recent) if each.unseen_until is not None), key=lambda each: each.start
    )
    if spans and past.ready_at is None and pending.server.evidence.is_new:
        ready_at = min(span.start for span in spans)
        load_began = max((end for end in others_ends if end < ready_at), default=0)
        past = past._replace(ready_at=ready_at, load_began=load_began)
    for parts, span, others in sorted(zip(requests, spans, around, strict=False), key=lambda each: each[1].end):
        if parts not in chosen:
            continue
        if sorting.is_surplus(parts) or sorting.ran_in_no_slot(parts, others, with_tasks, pending):
            past = past._replace(has_gap=past.has_gap or sorting.leaves_a_gap(parts))
        else:
            figures = measure(parts, span, others, past)
            past = past.after(figures)
            joined.append(Joined(parts.server, span.end, figures, parts.ended_within))
            recent.append(span)
            if parts.exchange and not parts.record and parts.server.evidence.log_read_at is not None:
                unlogged.append(parts.exchange)
    unlogged = [each for each in unlogged[-MOST_KEPT:] if each.end > now - sorting.LONGEST_LAG]
    return joined, replace(pending, past=past, recent=tuple(recent), unlogged=tuple(unlogged))
