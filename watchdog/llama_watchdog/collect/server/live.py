"""The signals of the work that is going on, from samples of /slots or from connections."""

from collections.abc import Sequence
from typing import NamedTuple

from llama_watchdog.model.evidence import Exchange, SlotSample
from llama_watchdog.model.subjects import Values, known
from llama_watchdog.requests.tasks import Count, Slots, Task, follow

_SHORTEST = 0.15  # seconds, over which a speed is taken
_FEW_TOKENS = 15  # over fewer, one more or less matters
_LONGEST_TOKEN = 1.0  # seconds; a stream that has been quiet for longer may be over


class _Speed(NamedTuple):
    phase: str
    since: Count
    rate: float | None = None
    tokens: float = 0.0  # over which the rate was taken


class LiveSlots:
    def __init__(self) -> None:
        self.slots = Slots()
        self._speeds: dict[float, _Speed] = {}  # by task
        self._sampler: str | None = None

    def signals(self, sample: SlotSample) -> Values:
        self._note_sampler(sample)
        self.slots = follow(self.slots, sample)[0]
        tasks = self.slots.tasks
        self._speeds = {task.id: speed for task in tasks if (speed := _speed_of(task, self._speeds.get(task.id)))}
        timed = [speed for speed in self._speeds.values() if speed.rate is not None]
        values = {
            "server.sampler": self._sampler,
            "config.speculative": max((s.speculative for s in sample.slots if s.speculative is not None), default=None),
            "server.slots_busy": len(tasks),
            "server.phase": ("decode" if all(task.first for task in tasks) else "prefill") if tasks else None,
            "server.depth": max((s.depth for s in sample.slots if s.processing and s.depth is not None), default=None),
            "server.estimated": "decode_rate" if any(0 < each.tokens < _FEW_TOKENS for each in timed) else None,
        }
        for phase in {each.phase for each in timed}:
            values[f"server.{phase}_rate"] = sum(each.rate or 0 for each in timed if each.phase == phase)
        return known(values)

    def _note_sampler(self, sample: SlotSample) -> None:
        """It is kept until the next request, since the log may report this request a few polls later."""
        before = {slot.id: slot.task for slot in self.slots.sample.slots} if self.slots.sample else {}
        used = (slot for slot in sample.slots if slot.processing or slot.task != before.get(slot.id, slot.task))
        if samplers := {slot.sampler for slot in used}:
            self._sampler = samplers.pop() if len(samplers) == 1 else None


class LiveStreams:
    """For a server that streams a segment for each token."""

    def __init__(self) -> None:
        self._speeds: dict[int, _Speed] = {}  # by exchange

    def signals(self, exchanges: Sequence[Exchange], now: float) -> Values:
        """Empty if it has no work."""
        running = [each for each in exchanges if each.is_silent or now - each.end < _LONGEST_TOKEN]
        counts = {each.id: Count(each.end, each.reply.segments) for each in running if not each.is_silent}
        self._speeds = {key: _speed("decode", count, self._speeds.get(key)) for key, count in counts.items()}
        if not running:
            return {}
        phase = "decode" if len(counts) == len(running) else "prefill"
        values: Values = {"server.slots_busy": float(len(running)), "server.phase": phase}
        rates = [speed.rate for speed in self._speeds.values() if speed.rate is not None]
        return values | ({"server.decode_rate": sum(rates), "server.estimated": "decode_rate"} if rates else {})


def _speed_of(task: Task, before: _Speed | None) -> _Speed | None:
    if task.last:
        return _speed("decode", task.last, before)
    read = task.slot.processed if task.slot else None
    return None if read is None else _speed("prefill", Count(task.running_at, read), before)


def _speed(phase: str, now: Count, before: _Speed | None) -> _Speed:
    """From one poll to the next."""
    if before is None or before.phase != phase:
        return _Speed(phase, now)
    tokens, seconds = now.tokens - before.since.tokens, now.time - before.since.time
    if phase == "prefill" and tokens <= 0:  # its count moves once for each batch
        return before._replace(rate=None)
    return before if seconds < _SHORTEST else _Speed(phase, now, tokens / seconds, tokens)
