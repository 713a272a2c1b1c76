"""Sends the test prompts, each sized from the speeds so far, the slot's context and the time left."""

import random
import time
from collections.abc import Callable
from statistics import median

from llama_watchdog.derive.baseline import ENOUGH
from llama_watchdog.derive.comparison import is_like_depth
from llama_watchdog.probe.client import Client
from llama_watchdog.probe.measurement import Measurement, Outcome, Step
from llama_watchdog.probe.target import ProbeError

# Prompts are this text's tokens in a random order: their length is exact with any tokenizer, and no cache has them.
_TEXT = (
    " the quick brown fox jumps over a lazy dog while rain falls on an old stone bridge and people walk home from"
    " work with bread milk or fruit in their bags then evening comes to every small town along this river"
)
_WARM_UP, _SHORT, _LONG, _DEEPEST = 8, 64, 2048, 32768  # tokens; a prefill baseline needs the long one's full size
_LEAST_LONG = 256
_FEWEST_REPLY, _MOST_REPLY, _MOST_DEEP_REPLY = 16, 768, 256
_REPLY_SECONDS = 1.0  # twice what a baseline's sample must last
_USABLE = 0.8  # of the context; nearer its end, the probe itself would raise context-full
_SHORT_SHARE, _LONG_SHARE = 0.4, 0.1  # of the time left. A long prompt can be read five times more slowly
_NO_TIME, _NO_ROOM = "the budget is too small", "the context is too small"


class _SkipError(Exception):
    pass


def _make_a_baseline(shorts: list[Measurement]) -> bool:
    """The first replies can be much longer than the rest, and so lie at another depth."""
    depths = [short.depth - short.generated_tokens / 2 for short in shorts if short.decode_time >= _REPLY_SECONDS / 2]
    return any(sum(is_like_depth(other, depth) for other in depths) >= ENOUGH for depth in depths)


class Steps:
    def __init__(self, client: Client, context: int, deadline: float, on_step: Callable[[str], None]) -> None:
        self._client, self._deadline, self._on_step = client, deadline, on_step
        self._context = int(_USABLE * context)
        self._outcome = Outcome()
        self._until = deadline  # by when the steps mean to be done; only the deadline cancels one
        self._random = random.Random()
        self._tokens: list[int] = []
        self._chat: list[int] = []

    def run(self, sustained: bool) -> Outcome:
        steps = {Step.WARM_UP: self._warm_up, Step.SHORT: self._short, Step.LONG: self._long}
        steps |= {Step.REPEAT: self._repeat, Step.DEPTH: self._depths, Step.RECHECK: self._recheck}
        if sustained:
            steps[Step.SUSTAINED] = self._sustained
            self._until -= self._left() / 2
        stop = None
        for step, run in steps.items():
            if stop:
                self._outcome.skipped[step] = stop
            else:
                stop = self._try(step, run)
        return self._outcome

    def _try(self, step: Step, run: Callable[[], None]) -> str | None:
        """Returns a reason if nothing can follow."""
        outcome = self._outcome
        try:
            run()
            return None
        except _SkipError as reason:
            outcome.skipped[step] = str(reason)
            return None
        except TimeoutError:
            outcome.cancelled, stop = step, "the budget ran out"
        except KeyboardInterrupt:
            outcome.interrupted, stop = True, "interrupted"
        except ProbeError as error:
            if not outcome.measurements:
                raise
            outcome.error, stop = str(error), "a request failed"
        outcome.skipped[step] = stop
        return stop

    def _warm_up(self) -> None:
        self._on_step(Step.WARM_UP)
        self._tokens = self._client.tokenize(_TEXT, self._deadline)
        self._send(Step.WARM_UP, self._fresh(_WARM_UP), _WARM_UP)

    def _short(self) -> None:
        """Repeated until there is enough for a baseline."""
        until = time.monotonic() + _SHORT_SHARE * self._left()
        self._send_short(Step.SHORT, self._fresh_short())
        for _ in range(ENOUGH + 2):
            if _make_a_baseline(self._done(Step.SHORT)):
                return
            if time.monotonic() + self._short_seconds() > until:
                raise _SkipError(_NO_TIME)
            self._send_short(Step.SHORT, self._fresh_short())

    def _long(self) -> None:
        rate = median(short.prefill_rate for short in self._done(Step.SHORT))
        length = min(_LONG, self._room(), max(_LEAST_LONG, int(rate * _LONG_SHARE * self._left())))
        if length < _LEAST_LONG:
            raise _SkipError(_NO_ROOM)
        if length / rate + self._short_seconds() > self._left():
            raise _SkipError(_NO_TIME)
        self._chat = self._fresh(length)
        self._send_chat(Step.LONG)

    def _repeat(self) -> None:
        if self._long_one().decode_time > self._left():
            raise _SkipError(_NO_TIME)
        self._send_chat(Step.REPEAT)

    def _depths(self) -> None:
        """The long prompt grows as a chat does, so that only the new part is read."""
        last, most = self._long_one(), min(_DEEPEST, self._room())
        is_cached = any(repeat.cached_tokens > repeat.prompt_tokens for repeat in self._done(Step.REPEAT))
        while (least := 1.25 * len(self._chat)) <= most:
            # Twice as deep can be twice as slow, and the recheck must still fit.
            spare = self._left() - 2 * last.decode_time - self._short_seconds()
            affordable = int(spare * last.prefill_rate / 2.5) + (len(self._chat) if is_cached else 0)
            length = min(2 * len(self._chat), most, affordable)
            if length < least:
                raise _SkipError(_NO_TIME)
            self._chat += self._fresh(length - len(self._chat))
            last = self._send_chat(Step.DEPTH)
        if not self._done(Step.DEPTH):
            raise _SkipError(_NO_ROOM)

    def _recheck(self) -> None:
        """Shallow again, so that a machine which has slowed meanwhile is not taken for the cost of depth."""
        self._long_one()
        if self._short_seconds() > self._deadline - time.monotonic():
            raise _SkipError(_NO_TIME)
        self._send_short(Step.RECHECK, self._fresh_short())

    def _sustained(self) -> None:
        self._until = self._deadline
        prompt = self._fresh_short()  # one for all, or they would crowd the server's prompt cache
        while self._left() > 1.5 * self._short_seconds():
            self._send_short(Step.SUSTAINED, prompt)
        if len(self._done(Step.SUSTAINED)) < ENOUGH:
            raise _SkipError(_NO_TIME)

    def _send_short(self, step: Step, prompt: list[int]) -> None:
        # Later replies are as long as the cold ones, since a longer reply runs deeper.
        tokens = self._reply(_MOST_REPLY) if step == Step.SHORT else self._done(Step.SHORT)[-1].generated_tokens
        self._send(step, prompt, min(tokens, self._context - len(prompt)))

    def _send_chat(self, step: Step) -> Measurement:
        return self._send(step, self._chat, self._deep_reply())

    def _send(self, step: Step, prompt: list[int], tokens: int) -> Measurement:
        self._on_step(f"{step}, {len(prompt):,} tokens")
        self._outcome.measurements.append(self._client.complete(step, prompt, tokens, self._deadline))
        return self._outcome.measurements[-1]

    def _fresh(self, length: int) -> list[int]:
        return self._random.choices(self._tokens, k=length)

    def _fresh_short(self) -> list[int]:
        affordable = int(self._outcome.measurements[0].prefill_rate * self._left() / 20)
        return self._fresh(max(_WARM_UP, min(_SHORT, self._context // 4, affordable)))

    def _reply(self, most: int) -> int:
        """It grows by steps, since the speed of a few tokens says little about many."""
        last = self._outcome.measurements[-1]
        return max(_FEWEST_REPLY, min(most, 8 * last.generated_tokens, round(last.decode_rate * _REPLY_SECONDS)))

    def _deep_reply(self) -> int:
        return self._reply(self._kept_for_reply())

    def _kept_for_reply(self) -> int:
        return max(_FEWEST_REPLY, min(_MOST_DEEP_REPLY, self._context // 8))

    def _room(self) -> int:
        """For the longest prompt."""
        return self._context - self._kept_for_reply()

    def _short_seconds(self) -> float:
        last = self._done(Step.SHORT, Step.RECHECK, Step.SUSTAINED)[-1]
        return last.ended - last.began

    def _long_one(self) -> Measurement:
        if Step.LONG in self._outcome.skipped:
            raise _SkipError(self._outcome.skipped[Step.LONG])
        return self._done(Step.LONG)[0]

    def _done(self, *steps: Step) -> list[Measurement]:
        return [measurement for measurement in self._outcome.measurements if measurement.step in steps]

    def _left(self) -> float:
        return self._until - time.monotonic()
