"""Where a request's time went."""

from collections.abc import Iterable
from typing import NamedTuple

from llama_watchdog.model.marks import COUNT, Marks
from llama_watchdog.model.points import CacheLoss, Request

_A_TURN = 0.25  # of a prompt; one that is longer than the last by more may well be another chat's
_LONG = 500  # tokens; shorter prompts are often of one length by chance
_ROUNDING = 0.002  # seconds
_NO_ROOM = 0.05  # of the duration; an unknown part cannot matter if the known ones leave no more


class Account(NamedTuple):
    """Seconds that add up to the duration. The time of a part that is unknown lies in `other`."""

    load: float | None = None
    queue: float | None = None
    cache: float | None = None  # None also where there was no such work
    prefill: float | None = None
    repeated: float | None = None  # the reading of tokens that had been read before
    decode: float | None = None
    other: float | None = None

    @property
    def total(self) -> float:
        return sum(filter(None, self))


PART_NAMES = {
    "load": "loading the model",
    "queue": "waiting for other requests",
    "cache": "saving and fetching chats",
    "prefill": "reading new tokens",
    "repeated": "reading tokens again",
    "decode": "generating",
    "other": "other",
}
# The keys under which the parts are marked. The total is marked as the duration.
PART_KEYS = {part: f"account.{part}" for part in Account._fields}
ACCOUNT_KEYS = ("duration", *PART_KEYS.values())
TOLD_PARTS = ("load", "queue", "prefill", "repeated", "decode")  # None means unknown

_OF_THE_REPLY = ("generated_tokens", "decode_rate", "decode_time")
FIGURES = ("duration", "depth", "prompt_tokens", "cached_tokens", "prefill_rate", "prefill_time", *_OF_THE_REPLY)
_OWN_TIMES = {part: f"{part}_time" for part in Account._fields} | {"cache": "cache_swap_time"}
_INPUTS = {*_OWN_TIMES.values(), "duration", "first_token_time", "repeated_tokens", "prefill_rate", "decode_rate"}


def account_of(request: Request) -> Account:
    waits = [_seconds(request, key) for key in ("load_time", "queue_time", "cache_swap_time")]
    duration = _seconds(request, "duration")
    decode = _decode(request, duration)
    reading = _reading(request, duration, decode, sum(filter(None, waits)))
    repeated = None if reading is None else _repeated(request, reading)
    parts = [*waits, None if reading is None else reading - (repeated or 0), repeated, decode]
    known = sum(filter(None, parts))
    if duration is None:
        return Account(*parts)
    scale = min(1.0, duration / known) if known else 1.0  # estimates may overshoot
    return Account._make([*(part and part * scale for part in parts), max(0.0, duration - known)])


def marks_of(request: Request, account: Account) -> Marks:
    """What it brings to a sum: its figures and parts that are estimates, and those that are unknown."""
    figures = (key for key in FIGURES if key not in _OF_THE_REPLY or request.generates)
    unknown = [key for key in figures if f"request.{key}" not in request.values]
    unknown += [PART_KEYS[part] for part in _unknown_parts(account)]
    estimated = [PART_KEYS[part] for part in estimated_parts(request, account)]
    estimated += ["duration"] if estimated and "duration" in unknown else []
    return Marks(
        estimated=request.estimated + estimated, at_least=unknown + [COUNT] * bool(request.number("after_gap"))
    )


def estimated_parts(request: Request, account: Account) -> list[str]:
    """Where the account draws on an estimate, only a part that is an exact time of the request's own is exact."""
    estimated = request.estimated
    if _INPUTS.isdisjoint(estimated):
        return []
    exact = {part: _seconds(request, key) for part, key in _OWN_TIMES.items() if key not in estimated}
    return [part for part, seconds in account._asdict().items() if seconds and seconds != exact.get(part)]


def _unknown_parts(account: Account) -> list[str]:
    if account.other is None or account.other > _NO_ROOM * account.total:
        return [part for part in TOLD_PARTS if getattr(account, part) is None]
    return ["repeated"] if account.repeated is None and account.prefill else []


def summed(requests: Iterable[Request]) -> tuple[Account, Marks]:
    """A part is unknown only if no request shows it."""
    totals: list[float | None] = [None] * len(Account._fields)
    estimated, at_least = set[str](), set[str]()
    for request in requests:
        account = account_of(request)
        marks = marks_of(request, account)
        totals = [total if part is None else (total or 0) + part for total, part in zip(totals, account, strict=True)]
        estimated.update(marks.estimated)
        at_least.update(marks.at_least)
    return Account(*totals), Marks(estimated=list(estimated), at_least=list(at_least)).of(sums=ACCOUNT_KEYS)


def _seconds(request: Request, key: str) -> float | None:
    return max(0.0, request.number(key)) if f"request.{key}" in request.values else None


def _timed(request: Request, phase: str) -> float | None:
    if (seconds := _seconds(request, f"{phase}_time")) is not None:
        return seconds
    rate = request.number(f"{phase}_rate")
    return request.tokens(phase) / rate if rate > 0 and request.tokens(phase) else None


def _decode(request: Request, duration: float | None) -> float | None:
    if not request.generates:
        return 0.0
    seconds, wait = _timed(request, "decode"), _seconds(request, "first_token_time")
    return max(0.0, duration - wait) if seconds is None and duration is not None and wait is not None else seconds


def _reading(request: Request, duration: float | None, decode: float | None, waited: float) -> float | None:
    """Where the server does not time it, it is what the wait for the first token leaves.

    It is no more than that either, since the server's own time includes a wait behind another request's prompt.
    """
    seconds, queue = _timed(request, "prefill"), _seconds(request, "queue_time")
    wait = _seconds(request, "first_token_time") if request.generates else duration
    if seconds is None:
        return None if wait is None or queue is None else max(0.0, wait - waited)
    if wait is None and duration is not None:
        wait = duration - (decode or 0)
    if wait is None or not (queue or "prefill_time" in request.estimated):
        return seconds
    left = max(0.0, wait - waited)
    return seconds if seconds <= left + _ROUNDING else left


def _repeated(request: Request, reading: float) -> float | None:
    read = request.tokens("prefill")
    if not read and "request.repeat_time" in request.values:  # `trace` can tell it with no count from the server
        return min(reading, request.number("repeat_time"))
    if not read or not request.values.keys() & {"request.repeated_tokens", "request.cached_tokens"}:
        return None
    length = read + request.number("cached_tokens")
    continues = length >= _LONG and request.number("prompt_growth") <= _A_TURN * length
    continues = continues or request.values.get("request.cache_loss") == CacheLoss.CONTEXT
    return reading * min(1.0, request.number("repeated_tokens" if continues else "missed_tokens") / read)
