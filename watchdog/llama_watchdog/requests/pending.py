"""The evidence that is carried from one join to the next, for one server."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from llama_watchdog.model.evidence import CounterSample, Evidence, Exchange
from llama_watchdog.model.subjects import Values
from llama_watchdog.requests.counters import Rise, rises
from llama_watchdog.requests.measure import Past
from llama_watchdog.requests.parts import Parts, Server
from llama_watchdog.requests.tasks import Slots, Task, follow
from llama_watchdog.requests.waits import Span

MOST_KEPT = 512


@dataclass(frozen=True)
class Pending:
    server: Server
    past: Past
    exchanges: tuple[Exchange, ...] = ()
    slots: Slots = Slots()  # noqa: RUF009 - a tuple
    ended_tasks: tuple[Task, ...] = ()
    counters: CounterSample | None = None
    prompt_rises: tuple[Rise, ...] = ()
    reply_rises: tuple[Rise, ...] = ()
    # The ids of those that go on though their request has been made.
    used_exchanges: frozenset[int] = frozenset()
    used_tasks: frozenset[float] = frozenset()
    unlogged: tuple[Exchange, ...] = ()  # of requests that were made without their records
    recent: tuple[Span, ...] = ()
    logged_at: float = -math.inf  # by when the last record's request had ended

    @property
    def tasks(self) -> list[Task]:
        return [*self.ended_tasks, *(task for task in self.slots.tasks if task.id not in self.used_tasks)]

    @property
    def is_waiting(self) -> bool:
        return not self.server.is_front and (bool(self.ended_tasks) or any(each.is_over for each in self.exchanges))


def with_news(before: Pending | None, news: Evidence, values: Values) -> Pending:
    """`values` are the server's signals."""
    server, state = Server(news, values), values.get("server.state")
    pending = before or Pending(server, Past(is_cold=news.is_new))
    pending = _with_counters(_with_slots(pending, news), news)
    if state in ("down", "loading") and news.started is None:  # a server that is out of sight may have started anew
        pending = replace(pending, slots=Slots(), counters=None)
    exchanges = [*(each for each in pending.exchanges if each.is_over), *news.exchanges]
    if news.is_gone:
        exchanges = [replace(each, is_over=True) for each in exchanges if each.marks]
    return replace(
        pending,
        server=server,
        past=pending.past._replace(is_cold=True, has_slept=True) if state == "sleeping" else pending.past,
        exchanges=tuple(each for each in exchanges if each.id not in pending.used_exchanges),
        used_exchanges=pending.used_exchanges.intersection(each.id for each in exchanges if not each.is_over),
        logged_at=max([pending.logged_at, *(record.latest for record in news.records)]),
    )


def _with_slots(pending: Pending, news: Evidence) -> Pending:
    for sample in news.slots:
        slots, ended = follow(pending.slots, sample)
        tasks = (*pending.ended_tasks, *(task for task in ended if task.id not in pending.used_tasks))
        used = pending.used_tasks.intersection(task.id for task in slots.tasks)
        pending = replace(pending, slots=slots, ended_tasks=tasks, used_tasks=used)
    return pending


def _with_counters(pending: Pending, news: Evidence) -> Pending:
    for sample in news.counters:
        prompts, replies = rises(pending.counters, sample) if pending.counters else ([], [])
        # With nothing else to show a request, each rise stands for one.
        unseen = () if pending.slots.sample or news.sees_connections else replies
        tasks = (Task(rise.by, -math.inf, rise.by, -math.inf, rise.after, rise.by) for rise in unseen)
        pending = replace(
            pending,
            counters=sample,
            ended_tasks=(*pending.ended_tasks, *tasks),
            prompt_rises=(*pending.prompt_rises, *prompts)[-MOST_KEPT:],
            reply_rises=(*pending.reply_rises, *replies)[-MOST_KEPT:],
        )
    return pending


def without(pending: Pending, done: Collection[Parts], owners: Mapping[Rise, Parts], horizon: float) -> Pending:
    """Drops the evidence of the requests that are `done`, and what ended before all that still wait."""
    exchanges = {each.exchange.id for each in done if each.exchange}
    tasks = {task.id for each in done for task in (each.task, each.possible_task) if task}
    kept = (each for each in pending.exchanges if each.id not in exchanges)

    def of_use(found: tuple[Rise, ...]) -> tuple[Rise, ...]:
        return tuple(rise for rise in found if rise.by > horizon and owners.get(rise) not in done)

    return replace(
        pending,
        exchanges=tuple(each for each in kept if each.end > horizon or not each.is_over),
        ended_tasks=tuple(task for task in pending.ended_tasks if task.id not in tasks),
        prompt_rises=of_use(pending.prompt_rises),
        reply_rises=of_use(pending.reply_rises),
        used_exchanges=pending.used_exchanges | exchanges,
        used_tasks=pending.used_tasks | tasks.intersection(task.id for task in pending.slots.tasks),
        recent=tuple(span for span in pending.recent if span.end > horizon)[-MOST_KEPT:],
    )
