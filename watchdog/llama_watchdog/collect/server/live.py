"""The signals of the work that is going on, from samples of /slots or from connections."""

from collections.abc import Sequence

from llama_watchdog.model.evidence import Exchange, SlotSample
from llama_watchdog.model.subjects import Values, known
from llama_watchdog.requests.tasks import Count, Slots, Task, follow

_SHORTEST = 0.15  # seconds, over which a speed is taken
_LONGEST_TOKEN = 1.0  # seconds; a stream that has been quiet for longer may be over


class LiveSlots:
    def __init__(self) -> None:
        self.slots = Slots()
        self._speeds: dict[tuple[float | None, str], tuple[Count, float | None]] = {}  # by task and phase
        self._sampler: str | None = None

    def signals(self, sample: SlotSample) -> Values:
        before = {slot.id: slot.task for slot in self.slots.sample.slots} if self.slots.sample else {}
        self.slots = follow(self.slots, sample)[0]
        tasks = self.slots.tasks
        self._speeds = dict(filter(None, map(self._speed, tasks)))
        # The sampler is kept until the next request, since the log may report this request a few polls later.
        if samplers := {
            each.sampler for each in sample.slots if each.processing or each.task != before.get(each.id, each.task)
        }:
            self._sampler = samplers.pop() if len(samplers) == 1 else None
        values = {
            "server.sampler": self._sampler,
            "config.speculative": max((s.speculative for s in sample.slots if s.speculative is not None), default=None),
            "server.slots_busy": len(tasks),
            "server.phase": ("decode" if all(task.first for task in tasks) else "prefill") if tasks else None,
            "server.depth": max((s.depth for s in sample.slots if s.processing and s.depth is not None), default=None),
        }
        return known(values | {f"server.{phase}_rate": self._sum(phase) for phase in ("decode", "prefill")})

    def _speed(self, task: Task) -> tuple[tuple[float | None, str], tuple[Count, float | None]] | None:
        assert task.slot
        if task.last is None and task.slot.processed is None:
            return None
        key, now = (
            (task.id, "decode" if task.last else "prefill"),
            task.last or Count(task.running_at, task.slot.processed or 0),
        )
        since, rate = self._speeds.get(key, (now, None))
        # A prompt's count moves once for each batch.
        if now.time - since.time < _SHORTEST or (key[1] == "prefill" and now.tokens <= since.tokens):
            return key, (since, rate if key[1] == "decode" else None)
        return key, (now, (now.tokens - since.tokens) / (now.time - since.time))

    def _sum(self, phase: str) -> float | None:
        rates = [rate for (_, its), (_, rate) in self._speeds.items() if its == phase and rate is not None]
        return sum(rates) if rates else None


def stream_signals(exchanges: Sequence[Exchange], now: float) -> Values:
    """For a server that streams a segment for each token. Empty if it has no work."""
    running = [each for each in exchanges if each.is_silent or now - each.end < _LONGEST_TOKEN]
    if not running:
        return {}
    is_reading = any(each.is_silent for each in running)
    values: Values = {"server.slots_busy": float(len(running)), "server.phase": "prefill" if is_reading else "decode"}
    ends = [(each.marks[-4:][0], each.reply) for each in running if each.marks]
    rates = [(b.segments - a.segments) / (b.time - a.time) for a, b in ends if b.time - a.time >= _SHORTEST]
    return values | ({"server.decode_rate": sum(rates), "server.estimated": "decode_rate"} if rates else {})
