"""Follows requests through the samples of /slots, where the server calls them tasks."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from llama_watchdog.model.evidence import Slot, SlotSample


class Count(NamedTuple):
    time: float
    tokens: float


@dataclass(frozen=True, slots=True)
class Task:
    id: float
    began_after: float  # the last sample that did not show it
    seen_at: float  # the first that did
    reading_at: float  # the last at which it had no token yet
    running_at: float  # the last at which it had not ended
    ended_by: float = math.inf
    slot: Slot | None = None  # as last seen at work
    first: Count | None = None  # of the samples that show it generate
    last: Count | None = None
    had_company: bool = False
    is_cancelled: bool = False
    generated: float | None = None  # in all
    depth: float | None = None  # at its end

    @property
    def is_over(self) -> bool:
        return self.ended_by < math.inf

    @property
    def limit(self) -> float:
        """The most that it could generate."""
        remaining = self.slot.remaining if self.slot and self.last else None
        return math.inf if remaining is None or self.last is None else self.last.tokens + remaining


class Slots(NamedTuple):
    """The last sample, and the tasks that ran in it, by slot."""

    sample: SlotSample | None = None
    running: tuple[tuple[float, Task], ...] = ()
    since: float = math.inf  # the time of the first sample

    @property
    def tasks(self) -> list[Task]:
        return [task for _, task in self.running]


def follow(earlier: Slots, sample: SlotSample) -> tuple[Slots, list[Task]]:
    """Also gives the tasks that have ended since. What was over before the first sample is history."""
    now, then = sample.time, earlier.sample.time if earlier.sample else -math.inf
    before = {slot.id: slot for slot in earlier.sample.slots} if earlier.sample else {}
    tasks, running, ended = dict(earlier.running), list[tuple[float, Task]](), list[Task]()
    has_company = sum(slot.processing for slot in sample.slots) > 1
    for slot in sample.slots:
        task = tasks.get(slot.id)
        if task and task.id != (slot.task or 0):
            ended.append(_displaced(task, slot, now))
            task = None
        ran_unseen = slot.id in before and slot.task not in (None, before[slot.id].task)
        if task is None and (slot.processing or ran_unseen):
            task = Task(slot.task or 0, then, now, then, then)
        if task and slot.processing:
            running.append((slot.id, _at_work(task, slot, before.get(slot.id), now, has_company)))
        elif task:
            ended.append(_at_rest(task, slot, now))
    return Slots(sample, tuple(running), min(earlier.since, now)), ended


def _at_work(task: Task, slot: Slot, before: Slot | None, now: float, has_company: bool) -> Task:
    task = replace(task, running_at=now, slot=slot, had_company=task.had_company or has_company)
    # A cancelled request leaves its slot looking as if it still generated.
    is_leftover = not task.first and before is not None and before.has_next_token and before.decoded == slot.decoded
    if is_leftover or not (slot.has_next_token and slot.decoded):
        return task if task.first else replace(task, reading_at=now)
    return replace(task, first=task.first or Count(now, slot.decoded), last=Count(now, slot.decoded))


def _at_rest(task: Task, slot: Slot, now: float) -> Task:
    if slot.depth is None:
        return replace(task, ended_by=now, generated=slot.decoded, is_cancelled=slot.has_next_token)
    # The newest builds reset the count. They keep the depth, until another request empties the idle slots.
    prompt = (task.slot.processed or 0) + (task.slot.cached or 0) if task.slot and task.last else 0
    generated = slot.depth - prompt + 1
    is_whole = prompt and task.last and generated >= task.last.tokens  # and so neither emptied nor shifted
    return replace(task, ended_by=now, generated=generated if is_whole else None, depth=slot.depth or None)


def _displaced(task: Task, slot: Slot, now: float) -> Task:
    """Until the next request's first token, most builds still show this one's count."""
    is_stale = slot.processing and slot.depth is None and not slot.has_next_token
    is_its_own = task.last is not None and task.last.tokens <= slot.decoded <= task.limit
    return replace(task, ended_by=now, generated=slot.decoded if is_stale and is_its_own else None)
