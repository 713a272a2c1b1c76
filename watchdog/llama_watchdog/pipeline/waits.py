"""What a server's latest requests waited for, in sum, and the words for that."""

from collections.abc import Sequence
from dataclasses import dataclass

from llama_watchdog.derive.losses import WAITS, Losses
from llama_watchdog.model.marks import ABOUT, AT_LEAST
from llama_watchdog.model.units import SECONDS, TOKEN_RATE, TOKENS, format_value
from llama_watchdog.model.wording import plural

_LARGE_SHARE, _LARGE_SECONDS = 0.25, 10.0  # a wait is large if it is both
LONG_FIRST_TOKEN, _SHORT = 30.0, 10.0  # seconds
_STILL_SO = 3  # on a live server, a wait must show in one of so many last requests
_MOSTLY_IDLE = 0.25  # the share of the time that it works, at most
_WORDS = {
    "load": "waiting for the model to load",
    "queue": "waiting for other requests",
    "cache": "saving and fetching chats",
    "repeated": "reading text again",
    "images": "encoding images",
}


@dataclass(frozen=True)
class Waits:
    requests: Sequence[Losses]  # never empty
    is_log: bool

    @property
    def total(self) -> float:
        return sum(each.account.total for each in self.requests)

    def seconds(self, kind: str, is_claimed: bool = False) -> list[float]:
        """Of each wait of that kind. With `is_claimed`, a rule has settled those that are in doubt."""
        losses = (loss for each in self.requests for loss in each.items if loss.seconds)
        return [loss.seconds for loss in losses if kind == (loss.kind if is_claimed else loss.sure_kind)]

    def time_in(self, parts: Sequence[str]) -> float:
        """A part that is unknown may be all of the time that no part accounts for."""
        accounts = (each.account._asdict() for each in self.requests)
        return sum(
            each[part] or 0.0
            for each in accounts
            for part in {"other" if each[part] is None else part for part in parts}
        )

    def largest(self) -> str | None:
        """The kind of the largest wait that could be avoided, if it is large. One load cannot be."""
        latest = self.requests if self.is_log else self.requests[-_STILL_SO:]
        kinds = {loss.sure_kind for each in latest for loss in each.items if loss.seconds} & set(WAITS)
        sums = {kind: sum(its) for kind in sorted(kinds) if len(its := self.seconds(kind)) > (kind == "load")}
        kind = max(sums, key=sums.__getitem__, default="")
        seconds = sums.get(kind, 0.0)
        if kind == "prompt":  # whose loss is only what exceeds an owner's patience
            seconds = sum(_reading(each) for each in self._with_long_prompts())
        return kind if seconds >= max(_LARGE_SECONDS, _LARGE_SHARE * self.total) else None

    def is_slow(self, kind: str) -> bool:
        """One long document among quick chats is what its owner expects."""
        long = sum(_reading(each) >= LONG_FIRST_TOKEN for each in self.requests)
        return kind != "prompt" or long > 1 or 2 * long > len(self.requests)

    def describe(self, kind: str, label: str, is_claimed: bool = False) -> str:
        if kind == "prompt":
            return self._first_token(label)
        is_estimate = any(loss.is_estimate for each in self.requests for loss in each.items if loss.kind == kind)
        lost = ABOUT * is_estimate + format_value(sum(self.seconds(kind, is_claimed)), SECONDS)
        took = self._mark() + format_value(self.total, SECONDS)
        return f"{label} took {took} for {self._these()}, and {lost} of that went into {_WORDS[kind]}."

    @property
    def are_short(self) -> bool:
        """Whether each first token came soon, as far as that is known."""
        return all(each.account.total - (each.account.decode or 0) <= _SHORT for each in self.requests)

    @property
    def is_untold(self) -> bool:
        """Whether much of the time went into something that no part accounts for."""
        return self.time_in(["other"]) >= max(LONG_FIRST_TOKEN, self.total / 2)

    @property
    def shared_rate(self) -> float | None:
        """The quickest of the last replies, if they all ran beside others."""
        last = [each.request for each in self.requests[-_STILL_SO:]]
        are_shared = all(each.values.get("request.alone") is False for each in last)
        return max(filter(None, (each.rate("decode") for each in last)), default=None) if are_shared else None

    def how_long(self) -> str:
        longest = format_value(max(each.account.total for each in self.requests), SECONDS)
        return f"It took {'up to ' * (len(self.requests) > 1)}{self._mark()}{longest} for {self._these()}."

    def leaves_it_to_the_client(self, now: float) -> bool:
        first, totals = self.requests[0], [each.account.total for each in self.requests]
        watched = now - first.request.time + first.account.total
        is_whole = all("request.duration" in each.request.values and not each.has_gap for each in self.requests)
        return not self.is_log and is_whole and max(totals) <= _SHORT and self.total < _MOSTLY_IDLE * watched

    def _with_long_prompts(self) -> list[Losses]:
        return [each for each in self.requests if _reading(each) > _SHORT]

    def _first_token(self, label: str) -> str:
        """By the middle one of the long waits, or else of the large prompts."""
        read = self._with_long_prompts() or [each for each in self.requests if each.request.rate("prefill")]
        if not read:
            return ""
        middle = sorted(read, key=_reading)[len(read) // 2]
        request, rough = middle.request, middle.marks.estimated
        wait = ABOUT * ("account.prefill" in rough) + format_value(_reading(middle), SECONDS)
        size = ABOUT * ("prompt_tokens" in rough) + format_value(request.tokens("prefill"), TOKENS)
        text = f"{label} takes {wait} to read a prompt" + f" of {size}" * bool(request.tokens("prefill"))
        if rate := request.rate("prefill"):
            text += f", at {ABOUT * ('prefill_rate' in rough)}{format_value(rate, TOKEN_RATE)}"
        return f"{text}."

    def _these(self) -> str:
        count = len(self.requests)
        return "its last request" if count == 1 else f"its last {plural(count, 'request')}"

    def _mark(self) -> str:
        if any("duration" in each.marks.estimated for each in self.requests):
            return ABOUT
        return AT_LEAST * any("duration" in each.marks.at_least for each in self.requests)


def _reading(losses: Losses) -> float:
    return (losses.account.prefill or 0) + (losses.account.repeated or 0)
