"""Names the kinds of slowness. Healthy runs vary by up to 35%, so every threshold lies beyond that."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import median, median_low
from typing import Any

from llama_watchdog.probe.measurement import Step
from llama_watchdog.signals.units import CELSIUS, HERTZ, SECONDS, TOKEN_RATE, TOKENS, format_value

Request = dict[str, Any]  # as in the report

_SLOWED, _HALVED = 0.6, 0.5
_SEVERAL, _LATEST = 3, 5  # requests
_READING_SPEED, _QUICK = 5.0, 60.0  # tok/s
_BARELY_FASTER = 2.0
_NOTICEABLE_PREFILL, _NOTICEABLE_DELAY = 2.0, 0.25  # seconds
_OVERHEAD_SHARE, _HELD_SHARE = 0.25, 0.9


@dataclass(frozen=True)
class Verdict:
    kind: str
    title: str
    evidence: list[str]
    fix: list[str]


def judge(requests: Sequence[Request], was_busy: bool) -> list[Verdict]:
    """A request that shared the server says nothing of its speed."""
    judges: list[Callable[[Sequence[Request]], Iterator[Verdict]]] = [_decode, _prefill, _sustained, _depth]
    if not was_busy:  # waiting for a slot looks like overhead, and others' prompts push ours out of the cache
        judges += [_cache, _overhead]
    alone = [request for request in requests if request["alone"] is not False]
    return [verdict for judge_one in judges for verdict in judge_one(alone)]


def stalled(step: Step, seconds: float) -> Verdict:
    return Verdict(
        "no-answer",
        "The server is too slow to measure, or stuck",
        [f"It had not finished the tiny {step} request when the budget of {_time(seconds)} ran out."],
        ["If it was asleep or is very large, give it longer with --budget.", "Else run watchdogctl doctor."],
    )


def _decode(requests: Sequence[Request]) -> Iterator[Verdict]:
    shorts = _of(requests, Step.SHORT)
    compared = [short for short in shorts if short["decode_baseline"]]
    if len(compared) >= _SEVERAL and _speed(compared) < _SLOWED * (usual := compared[0]["decode_baseline"]):
        evidence = f"Short chats run at {_rate(_speed(compared))}; usual for this setup is {_rate(usual)}."
        fix = [
            "Look for what has changed: heat, power, another program, or a new build or driver.",
            "If the change is meant to stay, run watchdogctl baseline reset.",
        ]
    elif shorts and max(short["decode_rate"] for short in shorts) < _READING_SPEED:
        evidence = f"Even short chats run at {_rate(_speed(shorts))}, which is slower than people read."
        fix = ["Put all of the model on a GPU if it fits. Else use a smaller model or quantisation."]
    else:
        return
    yield Verdict("slow-decode", "Replies are written slowly", [evidence], fix)


def _prefill(requests: Sequence[Request]) -> Iterator[Verdict]:
    for long in _of(requests, Step.LONG):
        rate, usual = long["prefill_rate"], long["prefill_baseline"]
        read = f"A prompt of {_tokens(long['prompt_tokens'])} took {_time(long['prefill_time'])}, at {_rate(rate)}."
        if usual and rate < _HALVED * usual:
            why = f"Usual for this setup is {_rate(usual)}."
        elif rate < _BARELY_FASTER * long["decode_rate"] and long["prefill_time"] >= _NOTICEABLE_PREFILL:
            why = f"Its reply was written at {_rate(long['decode_rate'])}; reading should be many times faster."
        else:
            continue
        fix = ["Keep -b at 2048 and -ub at 512 or more, and flash attention on.", "Put more of the model on a GPU."]
        yield Verdict("slow-prefill", "Prompts are read slowly", [read, why], fix)


def _sustained(requests: Sequence[Request]) -> Iterator[Verdict]:
    cold, late = _of(requests, Step.SHORT), _of(requests, Step.SUSTAINED)[-_LATEST:]
    if min(len(cold), len(late)) >= _SEVERAL and _speed(late) < _SLOWED * _speed(cold):
        after = _time(late[-1]["at"] - cold[0]["at"])
        evidence = [f"Short chats ran at {_rate(_speed(cold))} cold, and at {_rate(_speed(late))} after {after}."]
        for name, unit in (("temperature", CELSIUS), ("clock", HERTZ)):
            before, now = cold[0]["gpu"][name], late[-1]["gpu"][name]
            if None not in (before, now) and before != now:
                evidence.append(
                    f"The GPU's {name} went from {format_value(before, unit)} to {format_value(now, unit)}."
                )
        fix = ["Heat and power limits are the usual causes: clear the vents, raise the fan curve, use mains power."]
        yield Verdict("slows-under-load", "It slows down under sustained load", evidence, fix)


def _depth(requests: Sequence[Request]) -> Iterator[Verdict]:
    shorts, deep = _of(requests, Step.SHORT), _of(requests, Step.LONG, Step.REPEAT, Step.DEPTH)[-2:]
    if not shorts or len(deep) < 2:
        return
    shallow = min([_speed(shorts), *(recheck["decode_rate"] for recheck in _of(requests, Step.RECHECK))])
    rate, depth = deep[-1]["decode_rate"], deep[-1]["depth"]
    # The request before it must point the same way, since one alone can be unlucky.
    if rate < min(_HALVED * shallow, _QUICK) and deep[0]["decode_rate"] < (1 + _HALVED) / 2 * shallow:
        evidence = (
            f"It writes at {_rate(shallow)} in a short chat, and at {_rate(rate)} at a depth of {_tokens(depth)}."
        )
        fix = [
            "Start a new chat, or have the client summarise old turns: each token attends to all before it.",
            "Keep flash attention on, and the KV cache on the GPU.",
        ]
        yield Verdict("slows-with-depth", "It slows down as the chat grows", [evidence], fix)


def _cache(requests: Sequence[Request]) -> Iterator[Verdict]:
    # A model that can only go back to a checkpoint may read much of a repeat again, yet reuse a chat that grows.
    later = _of(requests, Step.REPEAT, Step.DEPTH)
    for long, repeat in zip(_of(requests, Step.LONG), _of(requests, Step.REPEAT), strict=False):
        if all(request["cached_tokens"] < _HALVED * long["prompt_tokens"] for request in later):
            again = f"{_tokens(repeat['prompt_tokens'])} were read again, in {_time(repeat['prefill_time'])}"
            evidence = f"The same prompt was sent twice. {again}; {repeat['cached_tokens']:,} were reused."
            fix = [
                "Remove --no-cache-prompt, and any proxy setting that turns cache_prompt off or changes the prompt.",
                "For a model with sliding-window attention, add --swa-full. For a hybrid one, use a newer build.",
            ]
            yield Verdict("cache-not-reused", "The prompt cache is not reused", [evidence], fix)


def _overhead(requests: Sequence[Request]) -> Iterator[Verdict]:
    shorts = _of(requests, Step.SHORT, Step.RECHECK)
    if len(shorts) < 2:
        return
    lost = median_low(short["overhead"] for short in shorts)
    work = median(short["prefill_time"] + short["decode_time"] for short in shorts)
    evidence, fix = [], []
    if lost >= max(_NOTICEABLE_DELAY, _OVERHEAD_SHARE * work):
        evidence.append(f"A request takes {_time(lost)} longer than the {_time(work)} that the server works on it.")
        fix.append("Probe the server's own address. If that is quick, the time goes to the proxy or the network.")
    if all(map(_was_held_back, shorts)):
        evidence.append("Replies arrive in one piece at their end, not token by token.")
        fix.append("Turn off the proxy's response buffering (in nginx: proxy_buffering off).")
    if evidence:
        yield Verdict("overhead", "Time is lost outside the server", evidence, fix)


def _was_held_back(request: Request) -> bool:
    streamed_for: float = request["wall_time"] - request["first_token_time"]
    writing: float = request["decode_time"]
    return writing >= _NOTICEABLE_DELAY and streamed_for < (1 - _HELD_SHARE) * writing


def _of(requests: Sequence[Request], *steps: Step) -> list[Request]:
    return [request for request in requests if request["step"] in steps]


def _speed(requests: Sequence[Request]) -> float:
    return float(median(request["decode_rate"] for request in requests))


def _rate(rate: float) -> str:
    return format_value(rate, TOKEN_RATE)


def _time(seconds: float) -> str:
    return format_value(seconds, SECONDS)


def _tokens(count: float) -> str:
    return format_value(count, TOKENS)
