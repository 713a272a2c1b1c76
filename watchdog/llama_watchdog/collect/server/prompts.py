"""Estimates a prompt's length from its request's size, and from the wait how much of it the server had to read."""

import math
from collections import deque

from llama_watchdog.collect.server.timing import Figures

# Bytes of English or code for each token, at two sizes of vocabulary. Between them it grows with the logarithm.
_BYTE_LEVEL, _LARGE = (300, 1.0), (128_000, 4.2)
_TELLING_WAIT = 1.0  # seconds; a shorter one may be all overhead
_UNEXPLAINED = 3  # times as many tokens as are new
_GOOD_PART, _MOSTLY = 0.15, 0.6  # of a prompt
_BATCHING_GAIN = 2  # a prompt is read at least this many times faster than a reply is written, if all is well


def tokens_in(size: int, vocabulary: int) -> int:
    growth = math.log(max(vocabulary, _BYTE_LEVEL[0]) / _BYTE_LEVEL[0]) / math.log(_LARGE[0] / _BYTE_LEVEL[0])
    return max(1, round(size / (_BYTE_LEVEL[1] + min(1.0, growth) * (_LARGE[1] - _BYTE_LEVEL[1]))))


class Prompts:
    """One server's prompts in turn. Each is taken to continue the last of like length, if that was no longer."""

    def __init__(self, from_the_start: bool) -> None:
        self._recent: deque[int] = deque(maxlen=4)
        self._deepest = 0.0 if from_the_start else math.inf  # the most that any cache can hold
        # Prompts are read at least this many times faster than replies are written. Unlike a rate, that stays true
        # when the whole machine slows down.
        self._times_faster = 1.0
        self._sure_rate = 0.0  # the fastest that it has read tokens which no cache can have held
        self._whole_rate = 0.0

    def estimate(self, figures: Figures, length: int, decode_rate: float | None) -> None:
        # Titles and other side requests come between the turns of a chat.
        like = next((earlier for earlier in reversed(self._recent) if earlier >= length / 4), 0)
        known = like if like <= length else 0
        wait = figures.number("first_token_time") if figures.values.get("request.alone") else None
        read = figures.number("prompt_tokens") or (wait and self._tokens_read(wait, length, known, decode_rate))
        # A request that was over before any poll saw it shows no wait, but cannot have waited longer than it took.
        if not (read or wait) and known and self._was_too_quick(figures.number("duration") or 0, length):
            read = max(1, length - known)
        generated = figures.number("generated_tokens")
        if wait and (own_rate := figures.number("decode_rate")):
            self._times_faster = max(self._times_faster, (length - self._deepest) / (wait * own_rate))
        if wait and wait >= _TELLING_WAIT:
            self._sure_rate = max(self._sure_rate, (length - self._deepest) / wait)
            self._whole_rate = length / wait if read == length else self._whole_rate
        self._recent.append(length)
        self._deepest = max(self._deepest, length + (generated or 0))

        figures.set("depth", generated and length + generated, is_estimate=True)
        if read:
            cached = length - read if read < _MOSTLY * length else 0
            estimates = {"prompt_tokens": read, "cached_tokens": cached, "prompt_growth": length - like}
            estimates["repeated_tokens"] = max(0, known - cached)
            estimates |= {"prefill_time": wait, "prefill_rate": read / wait} if wait else {}
            for key, value in estimates.items():
                figures.set(key, value, is_estimate=True)

    def _tokens_read(self, wait: float, length: int, known: int, decode_rate: float | None) -> int | None:
        """All of the prompt, or its new part. None where the wait fits both."""
        new = max(1, length - known)
        if not known:
            return length if wait >= _TELLING_WAIT or self._deepest < _GOOD_PART * length else None
        if not decode_rate:
            return new if self._was_too_quick(wait, length) else None
        at_least = wait * decode_rate * self._times_faster
        # A CPU may read a short turn far more slowly, token for token, than a whole prompt.
        new_may_explain = new > _BATCHING_GAIN * wait * decode_rate
        as_long_as_all = max(at_least, wait * self._sure_rate) > max(_UNEXPLAINED * new, _MOSTLY * length)
        if wait >= _TELLING_WAIT and as_long_as_all:
            return None if new_may_explain else length
        if wait >= _TELLING_WAIT and at_least > max(_UNEXPLAINED * new, _GOOD_PART * length):
            # This is weaker evidence, and deep in a chat a CPU can read a short turn no faster than it writes.
            return None if _BATCHING_GAIN * new > wait * decode_rate else length
        is_quick = at_least < _GOOD_PART * length if wait < _TELLING_WAIT else False
        return new if is_quick or new_may_explain or self._was_too_quick(wait, length) else None

    def _was_too_quick(self, wait: float, length: int) -> bool:
        """To have read much of the prompt, at the pace at which it last read a whole one."""
        return 0 < wait * self._whole_rate < _MOSTLY / 2 * length
