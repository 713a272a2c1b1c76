"""Makes finished requests out of slot changes and the deltas of the /metrics counters.

The prompt counters move when a prefill ends and the generation counters when a request ends. A delta is given to
a request only if the slots show that no other had a part in it.
"""

import math

from llama_watchdog.collect.server.slots import Changes, Task
from llama_watchdog.model.subjects import Values, known
from llama_watchdog.runtimes.llama_server.endpoints import Counters

_COARSEST = 0.1  # a rate whose rounding error could be larger than this share was not measured
_SMALLEST_USUAL_BATCH = 64
_EXTRA_BATCHES = 3  # context checkpoints split a prompt further


def _resolution(total: float, finest: float) -> float:
    """The counters are printed with six significant digits."""
    return max(finest, 10.0 ** (math.floor(math.log10(total)) - 5)) if total > 0 else finest


class _Delta:
    """What a pair of counters, of tokens and of seconds, has gained since a mark, and the rounding error of each."""

    def __init__(self, mark: tuple[float, float], now: tuple[float, float], newest: bool) -> None:
        self.tokens, self.seconds = now[0] - mark[0], now[1] - mark[1]
        self.token_error = _resolution(now[0], 1) if now[0] >= 1e6 else 0
        self.second_error = _resolution(now[1], 1e-6 if newest else 1e-3)

    def rate(self, untimed_tokens: int = 0) -> float | None:
        tokens = self.tokens - untimed_tokens
        if tokens <= 0 or self.seconds <= 0:
            return None
        is_coarse = self.second_error / self.seconds + self.token_error / tokens > _COARSEST
        return None if is_coarse else tokens / self.seconds


class RequestLedger:
    def __init__(self, batch_size: float | None = None, generates: bool = True) -> None:
        self._generates = generates
        self._batch_size = batch_size or _SMALLEST_USUAL_BATCH
        # The counters as they stood when all prompts, and all generations, before them were accounted for.
        self._prompt_mark: Counters | None = None
        self._generated_mark: Counters | None = None
        self._uncredited: list[Task] = []
        self._unlisted: Task | None = Task(None)

    def update(self, changes: Changes | None, counters: Counters | None) -> list[Task]:
        """The requests that ended. Either source may be missing; /slots is read first."""
        if counters is None:
            self._prompt_mark = self._generated_mark = None
            return _ended(changes)
        prompt_mark, generated_mark = self._prompt_mark, self._generated_mark
        if not prompt_mark or not generated_mark or counters.generated_tokens < generated_mark.generated_tokens:
            self._prompt_mark = self._generated_mark = counters
            return _ended(changes)

        newest = counters.cached_tokens is not None
        prompt = _Delta(_prompt(prompt_mark), _prompt(counters), newest)
        generated = _Delta(_generated(generated_mark), _generated(counters), newest)
        cached = (counters.cached_tokens or 0) - (prompt_mark.cached_tokens or 0) if newest else None
        if changes is None:
            changes = self._guess_changes(prompt, generated, counters)
        changes.prefilled += self._uncredited
        self._uncredited = []
        if counters.processing < len(changes.running) and not changes.ended:
            # A request ended after /slots was read. The next poll will show which.
            self._uncredited = changes.prefilled
            return []
        for task in changes.ended if not generated.tokens and self._generates else ():
            if not (task.cancelled or task.decoding):
                task.generated = None  # as after a refusal, the slot shows the count of the request before
            task.cancelled = True  # on most builds, only a request that finishes moves the counter
        if _is_accounted_for(changes, prompt, generated, cached):
            if not self._has_rival(changes, prompt_mark, counters):
                _credit_prompt(changes, prompt, cached)
            _credit_generation(changes, generated, newest)

        # The counters may be ahead of the slots, which were read first. Then the delta waits for the next poll.
        at_rest = not changes.running and not counters.processing
        if changes.prefilled or at_rest:
            self._prompt_mark = counters
        if changes.ended or at_rest:
            self._generated_mark = counters
        return _ended(changes)

    def _has_rival(self, changes: Changes, mark: Counters, counters: Counters) -> bool:
        """Whether another request may have a part in the prompt delta."""
        # A request that still reads its prompt, or began after /slots was read.
        if counters.processing > sum(task.decoding for task in changes.running):
            return True
        if counters.batches is None or mark.batches is None:
            return False
        # A request that was cancelled between two polls, as by stop-and-regenerate, shows only as extra batches.
        explained = counters.generated_tokens - mark.generated_tokens + 2 * _resolution(counters.batches, 0.5)
        explained += math.ceil((counters.prompt_tokens - mark.prompt_tokens) / self._batch_size) + _EXTRA_BATCHES - 2
        explained += sum(task.generated or 0 for task in changes.ended if task.cancelled)
        # Running requests have generated more tokens since /slots was read.
        explained += sum(1.2 * task.last.count + 16 if task.last else math.inf for task in changes.running)
        return counters.batches - mark.batches > explained

    def _guess_changes(self, prompt: _Delta, generated: _Delta, counters: Counters) -> Changes:
        """Without /slots, what happens between two idle moments is one request, unless a second is evident."""
        task, changes = self._unlisted, Changes()
        has_second_prompt = task is not None and task.decoding and prompt.tokens
        has_successor = generated.tokens and counters.processing
        if counters.processing > 1 or counters.queued or has_second_prompt or has_successor:
            task = None
        if task and prompt.tokens:
            task.decoding = True
            changes.prefilled.append(task)
        if task and generated.tokens:
            task.generated = generated.tokens
            changes.ended.append(task)
        elif task and counters.processing:
            changes.running.append(task)
        self._unlisted = task if counters.processing else Task(None)
        return changes


def _prompt(counters: Counters) -> tuple[float, float]:
    return counters.prompt_tokens, counters.prompt_seconds


def _generated(counters: Counters) -> tuple[float, float]:
    return counters.generated_tokens, counters.generated_seconds


def _is_accounted_for(changes: Changes, prompt: _Delta, generated: _Delta, cached: float | None) -> bool:
    """Whether the requests that were seen to end explain every generated token, leaving no room for an unseen one."""
    if len(changes.finished) == 1 and (task := changes.finished[0]).generated is None:
        if task.depth is not None:
            # The newest builds reset the count, but keep the depth.
            start = _prompt_length(task) if task.decoding else prompt.tokens + (cached or 0)
            return abs(task.depth - start - generated.tokens) <= 2 + generated.token_error + prompt.token_error
        return generated.tokens == task.limit
    counts = [task.generated for task in changes.finished]
    return None not in counts and abs(sum(filter(None, counts)) - generated.tokens) <= generated.token_error


def _prompt_length(task: Task) -> float:
    return sum(float(task.values.get(name, 0)) for name in ("request.prompt_tokens", "request.cached_tokens"))


def _credit_prompt(changes: Changes, prompt: _Delta, cached: float | None) -> None:
    if len(changes.prefilled) == 1 and prompt.tokens > 0:
        changes.prefilled[0].values |= known(
            {
                "request.prompt_tokens": prompt.tokens,
                "request.cached_tokens": cached,
                "request.prefill_rate": prompt.rate(),
                "request.prefill_time": prompt.seconds,
            }
        )


def _credit_generation(changes: Changes, generated: _Delta, newest: bool) -> None:
    if len(changes.finished) == 1:
        task = changes.finished[0]
        task.generated = generated.tokens if task.generated is None else task.generated
        # The newest builds leave the first token, which the prefill yields, out of their decode rate.
        rate = generated.rate(untimed_tokens=int(newest)) if generated.tokens > 1 else None
        task.values |= known({"request.decode_rate": rate})


def _ended(changes: Changes | None) -> list[Task]:
    return changes.ended if changes else []


def request_of(task: Task, with_observed_rate: bool = True) -> Values:
    generated = task.generated
    if generated is None and task.depth is not None and "request.prompt_tokens" in task.values:
        generated = max(0.0, task.depth - _prompt_length(task) + 1)
    observed = {
        "request.generated_tokens": generated,
        "request.depth": task.depth if task.generated is not None or generated else None,
        "request.decode_rate": task.observed_rate() if with_observed_rate else None,
        "request.outcome": "cancelled" if task.cancelled else "finished",
        "request.alone": None if task.id is None else task.alone,
    }
    return known(observed) | task.values
