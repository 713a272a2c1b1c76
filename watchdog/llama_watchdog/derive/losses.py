"""The seconds of a request that it need not have taken, by kind. No second is in two kinds.

A wait is lost whole. A phase is slowed by factors that multiply, and its lost seconds are shared by their logarithms.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from llama_watchdog.model.account import PART_KEYS, Account, account_of, marks_of
from llama_watchdog.model.marks import COUNT, Marks
from llama_watchdog.model.points import Request

_IN_THE_ACCOUNT = ("load", "queue", "cache", "repeated")
WAITS = (*_IN_THE_ACCOUNT, "images", "prompt")
# A reading of the machine bounds each of these. The signal is that reading.
BOUNDED = {"cpu_share": "request.cpu_wait", "gpu_share": "request.gpu_others", "clock": "request.clock_share"}
# A speed that is under a yardstick, for no reason that the request shows.
UNEXPLAINED = ("residual", "change", "shortfall")
KINDS = (*WAITS, *BOUNDED, *UNEXPLAINED, "speculation", "placement", "depth")
_CHANCE = "chance"  # no rule takes it
WHOLE = "request"  # stands for the phase of a wait

NOISE = 1 / 0.9  # healthy requests differ by this factor
_OF_AN_ESTIMATE = 1 / 0.75  # and an estimate may be off by this one
_PATIENCE = 10.0  # seconds of reading that nobody calls slow
_EXPLAINS_A_PROMPT = 0.25  # with this share of the reading lost otherwise, the prompt's length is not the cause
_MOVED = 1.5  # a baseline this far above the expected speed was learned with more of the model on the GPU
_CROWDED = 0.2  # a wait for the CPU


class Loss(NamedTuple):
    kind: str
    phase: str
    seconds: float
    factor: float = 1.0
    is_estimate: bool = False
    otherwise: str | None = None  # the kind that it counts as if no warning takes its own

    @property
    def sure_kind(self) -> str:
        """Its kind by the request's evidence alone."""
        return self.otherwise or self.kind if self.phase == WHOLE else self.kind


class Losses(NamedTuple):
    """A kind that was measured and lost nothing is listed too. One that nothing can be held against is not."""

    request: Request
    account: Account
    marks: Marks
    items: list[Loss]

    @property
    def has_gap(self) -> bool:
        return COUNT in self.marks.at_least

    def is_unknown(self, part: str) -> bool:
        return PART_KEYS.get(part) in self.marks.at_least

    def nearest_yardstick(self, phase: str) -> str | None:
        """The unexplained kind that has the surest yardstick."""
        kinds = {loss.kind for loss in self.items if loss.phase == phase}
        return next((kind for kind in UNEXPLAINED if kind in kinds), None)


def losses_of(request: Request) -> Losses:
    account = account_of(request)
    marks = marks_of(request, account)
    waits = {kind: seconds for kind in _IN_THE_ACCOUNT if (seconds := getattr(account, kind)) is not None}
    reading, repeated = account.prefill or 0.0, account.repeated or 0.0
    # The account counts only what is likely to be repeated. A rule that claims the rest has ruled out chance.
    doubtful = min(reading, max(0.0, (request.repeat_time or 0) - repeated))
    if images := min(reading - doubtful, request.number("image_time")):
        waits["images"] = images
    new_text = reading - doubtful - images
    slowed = [*_slowdowns(request, "prefill", new_text, marks), *_slowdowns(request, "decode", account.decode, marks)]
    slow_reading = sum(loss.seconds for loss in slowed if loss.phase == "prefill")
    if account.prefill is not None:
        is_explained = repeated + images + slow_reading > _EXPLAINS_A_PROMPT * (reading + repeated)
        waits["prompt"] = 0.0 if is_explained else max(0.0, new_text - slow_reading - _PATIENCE)
    items = [
        Loss(kind, WHOLE, seconds, is_estimate=PART_KEYS.get(kind, PART_KEYS["prefill"]) in marks.estimated)
        for kind, seconds in waits.items()
    ]
    if doubtful:
        is_rough = PART_KEYS["prefill"] in marks.estimated
        items.append(Loss("repeated", WHOLE, doubtful, 1.0, is_rough, "prompt" if waits["prompt"] else _CHANCE))
    return Losses(request, account, marks, items + slowed)


def _slowdowns(request: Request, phase: str, seconds: float | None, marks: Marks) -> Iterator[Loss]:
    if not (rate := request.rate(phase)) or request.values.get("request.alone") is False:
        return
    is_rough = f"{phase}_rate" in request.estimated or PART_KEYS[phase] in marks.estimated
    measured = _measured_factors(request, phase, rate, _OF_AN_ESTIMATE if is_rough else NOISE)
    factors, taken_from = _with_bounded(request, measured)
    whole = math.prod(factors.values())
    per_log = max(0.0, seconds or 0) * (1 - 1 / whole) / math.log(whole) if whole > 1 else 0.0
    is_shared = sum(factor > 1 for factor in factors.values()) > 1
    for kind, factor in factors.items():
        source = taken_from.get(kind, kind)
        is_estimate = is_rough or is_shared or source in ("shortfall", "placement")
        otherwise = taken_from.get(kind, "change" if kind == "speculation" else None)
        yield Loss(kind, phase, per_log * math.log(factor), factor, is_estimate, otherwise)


def _measured_factors(request: Request, phase: str, rate: float, noise: float) -> dict[str, float]:
    """Each yardstick is held against the one before it: the setup's own speed first, and estimates last."""
    factors: dict[str, float] = {}
    usual = request.number(f"{phase}_baseline")
    for kind, better in _yardsticks(request, phase):
        if not better:
            continue
        # The yardsticks before `depth` are for this depth, and need not be the setup's own.
        factor = better / (max(request.number(f"{phase}_rate"), usual) if kind == "depth" else rate)
        factors[kind] = factor if factor > (_OF_AN_ESTIMATE if kind in ("shortfall", "placement") else noise) else 1.0
        rate *= factors[kind]
    return factors


def _yardsticks(request: Request, phase: str) -> Iterator[tuple[str, float]]:
    usual, before = request.number(f"{phase}_baseline"), request.number(f"{phase}_before")
    mended = request.number(f"mended_{phase}_rate")
    has_changed = bool(before) and request.values.get("request.changed", "none") != "none"
    if mended and usual > _MOVED * request.number(f"expected_{phase}_rate") > 0:
        has_changed, before = True, before or usual
    # Just after a change the baseline is still the old one, and the loss against it is the change's.
    yield "residual", 0 if has_changed and NOISE * usual > before else usual
    yield "speculation", request.number(f"undrafted_{phase}_rate")
    yield "change", before * has_changed
    yield "depth", request.number(f"fresh_{phase}_rate")
    yield "shortfall", request.number(f"assured_{phase}_rate")
    yield "placement", max(mended, request.number(f"one_gpu_{phase}_rate"))


def _with_bounded(request: Request, measured: dict[str, float]) -> tuple[dict[str, float], dict[str, str]]:
    """Moves what the machine's readings can explain to their own kinds. Also returns the kind that each came from."""
    own = [kind for kind in measured if kind in ("residual", "change")][:1]
    sources = own or list(filter(measured.__contains__, ("shortfall", "depth", "placement")))
    factors, taken_from = dict(measured), dict[str, str]()
    for kind, bound in _bounds(request, has_baseline="residual" in measured) if sources else ():
        factors.setdefault(kind, 1.0)
        for source in sources:
            if (part := min(bound / factors[kind], factors[source])) > NOISE:
                factors[kind] *= part
                factors[source] = factors[source] / part if factors[source] > NOISE * part else 1.0
                taken_from.setdefault(kind, source)
    return factors, taken_from


def _bounds(request: Request, has_baseline: bool) -> Iterator[tuple[str, float]]:
    """The most that each reading can slow a phase by, the tightest first. A kind may come twice."""
    values, wait = request.values, request.number("cpu_wait")
    by_waiting = _inverse(1 - wait)
    if "request.cpu_wait" in values and request.number("cpu_threads"):
        yield "cpu_share", by_waiting
    elif "request.cpu_wait" in values and "request.gpu_busy_share" in values:
        # With the model on the GPU, a wait for the CPU costs only as much as it leaves the GPU idle.
        yield "cpu_share", min(by_waiting, _inverse(request.number("gpu_busy_share")))
    if "request.gpu_others" in values:
        yield "gpu_share", _inverse(1 - request.number("gpu_others"))
    if "request.clock_share" in values:
        yield "clock", _inverse(request.number("clock_share"))
    if "request.cpu_wait" in values:
        # Threads meet after each step, so one that waits holds up the others, which spin and show no wait.
        is_unbounded = has_baseline and request.number("cpu_threads") > 1 and wait >= _CROWDED
        yield "cpu_share", math.inf if is_unbounded else by_waiting


def _inverse(share: float) -> float:
    return 1 / share if share > 0 else math.inf
