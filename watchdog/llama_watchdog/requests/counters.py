"""What the counters of /metrics gained between two samples. Prompts count when read, and replies when they end."""

import math
from typing import NamedTuple

from llama_watchdog.model.evidence import CounterSample


class Rise(NamedTuple):
    after: float
    by: float
    tokens: float
    seconds: float
    token_error: float  # the counters are printed with six digits
    second_error: float
    untimed: int = 0  # the newest builds leave the first token, which the prefill yields, out of their decode rate
    is_one: bool = False  # the counters themselves show that a single request made it


def rises(before: CounterSample, now: CounterSample) -> tuple[list[Rise], list[Rise]]:
    """Of the prompt counters and of the reply counters: one each, or none."""
    old, new, span = before.counters, now.counters, (before.time, now.time)
    is_newest = new.cached_tokens is not None

    def rise(tokens: str, seconds: str) -> list[Rise]:
        totals = getattr(new, tokens), getattr(new, seconds)
        gains = totals[0] - getattr(old, tokens), totals[1] - getattr(old, seconds)
        errors = _rounding(totals[0], 0) if totals[0] >= 1e6 else 0, _rounding(totals[1], 1e-6 if is_newest else 1e-3)
        return [Rise(*span, *gains, *errors)] if gains[0] > 0 else []

    prompts, replies = rise("prompt_tokens", "prompt_seconds"), rise("generated_tokens", "generated_seconds")
    is_one = old.processing == 1 and not prompts
    return prompts, [each._replace(untimed=int(is_newest), is_one=is_one) for each in replies]


def _rounding(total: float, finest: float) -> float:
    return max(finest, 10.0 ** (math.floor(math.log10(total)) - 5)) if total > 0 else finest
