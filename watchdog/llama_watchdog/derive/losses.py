"""The seconds of a request that it need not have taken, by kind. No second is in two kinds."""

from collections.abc import Iterator, Mapping

from llama_watchdog.model.account import PART_KEYS, Account
from llama_watchdog.model.marks import Cost, Marks
from llama_watchdog.model.points import Request

WAITS = ("load", "queue", "repeated")
KINDS = (*WAITS, "prefill", "decode", "placement", "depth")
_NOISE = 0.9  # healthy requests differ by this much
_OF_AN_ESTIMATE = 0.75  # and an estimate may be off by this much
# The figures that each kind is worked out from.
_SOURCES = {kind: [PART_KEYS[kind]] for kind in WAITS}
_SOURCES |= {phase: [PART_KEYS[phase], f"{phase}_rate"] for phase in ("prefill", "decode")}
_SOURCES |= {"placement": _SOURCES["decode"], "depth": _SOURCES["prefill"] + _SOURCES["decode"]}


def costs_of(losses: Mapping[str, float | None], marks: Marks) -> Iterator[tuple[str, Cost]]:
    """The losses of requests with these marks, by kind. One that is unknown still makes a sum a lower bound."""
    for kind, sources in _SOURCES.items():
        seconds, its = losses.get(kind), marks.of(sums=sources)
        if seconds is not None or its.at_least:
            estimated, at_least = ["time_lost"] * bool(seconds and its.estimated), ["time_lost"] * bool(its.at_least)
            yield kind, Cost(time_lost=seconds, estimated=estimated, at_least=at_least)


def losses_of(request: Request, account: Account) -> dict[str, float]:
    """A kind that nothing can be held against is left out."""
    reading = (account.prefill or 0) + (account.repeated or 0)
    # The account counts only what is likely to be repeated. A rule that claims this has ruled out chance.
    repeated = min(reading, request.repeat_time) if request.repeat_time is not None else account.repeated
    waits = {"load": account.load, "queue": account.queue, "repeated": repeated}
    losses = {kind: seconds for kind, seconds in waits.items() if seconds is not None}
    for phase, seconds in (("prefill", reading - (repeated or 0)), ("decode", account.decode or 0)):
        for kind, lost in _slowdowns(request, phase, seconds).items():
            losses[kind] = losses.get(kind, 0) + lost
    return losses


def _slowdowns(request: Request, phase: str, seconds: float) -> dict[str, float]:
    """Each step is held against the one before: the usual speed, then a better placement, then a short chat."""
    if not (rate := request.rate(phase)) or request.values.get("request.alone") is False:
        return {}
    usual = request.number("prefill_baseline") if phase == "prefill" else request.number("decode_before")
    steps = {phase: usual or request.number(f"{phase}_baseline") or request.number(f"assured_{phase}_rate")}
    steps |= {"placement": request.number(f"mended_{phase}_rate"), "depth": request.number(f"fresh_{phase}_rate")}
    losses, work = {}, seconds * rate
    noise = _OF_AN_ESTIMATE if f"{phase}_rate" in request.estimated else _NOISE
    for kind, better in steps.items():
        if better:
            losses[kind] = work / rate - work / better if rate < noise * better else 0.0
            rate = better if losses[kind] else rate
    return losses
