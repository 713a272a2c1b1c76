"""Holds speeds before a change against speeds after it. The cure, `compare` and speed-regression all go by this."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

from llama_watchdog.model.marks import ABOUT
from llama_watchdog.model.points import FOR_FIGURES, Request
from llama_watchdog.model.units import TOKEN_RATE, format_value

FEWEST = 3  # requests on each side, for their scatter to be known
WORTH_UNDOING = 0.9  # of the speed before
_SURE = 3.0  # standard errors
_LEAST_NOISE = 0.03  # two runs of one setup differ by this much, however steady each is
_UNSEEN_NOISE = math.log(1.25)  # an estimate's bias, or the scatter of too few requests
_CLEAR_GAIN = 1.5  # one request can be a warm-up, or unlucky, but neither makes a server this much faster
_TO_DEVIATION = 1.4826 * 1.2533  # from a median absolute deviation to a median's standard error, for one sample
_SAME_DEPTH, _NEAR = 1.25, 128  # speed is about level within this factor of a depth, or this many tokens of it


class Timing(NamedTuple):
    rate: float
    depth: float | None  # in the middle of the phase
    is_estimate: bool = False
    is_depth_counted: bool = True  # else it is a guess from the request's size


@dataclass(frozen=True)
class Difference:
    before: float
    after: float
    depth: float | None
    requests_before: int
    requests_after: int
    exceeds_noise: bool | None  # None with too few requests
    estimated: list[str]  # of `before` and `after`

    @property
    def ratio(self) -> float:
        return self.after / self.before

    @property
    def rates(self) -> list[str]:
        """Before and after, in words."""
        rates = {"before": self.before, "after": self.after}
        return [ABOUT * (key in self.estimated) + format_value(rate, TOKEN_RATE) for key, rate in rates.items()]

    @property
    def is_worth_undoing(self) -> bool:
        return bool(self.exceeds_noise) and self.ratio < WORTH_UNDOING


def timings_of(requests: Iterable[Request], phase: str) -> list[Timing]:
    """Of the completions that had the server to themselves, and were long enough."""
    timings = []
    for request in requests:
        is_fair = request.values.get("request.alone") is not False and request.generates
        if is_fair and (rate := request.rate(phase)):
            depths = (each.depth for each in request.speeds(FOR_FIGURES, roughly=True) if each.phase == phase)
            is_estimate = f"{phase}_rate" in request.estimated
            timings.append(Timing(rate, next(depths, None), is_estimate, bool(request.number("depth"))))
    return timings


def like_depths(depth: float) -> tuple[float, float]:
    return min(depth / _SAME_DEPTH, depth - _NEAR), max(depth * _SAME_DEPTH, depth + _NEAR)


def is_like_depth(one: float | None, other: float | None) -> bool:
    """Unknown depths are like each other."""
    if one is None or other is None:
        return one is other
    low, high = like_depths(other)
    return low <= one <= high


def difference(before: Sequence[Timing], after: Sequence[Timing]) -> Difference | None:
    """At the depth at which the smaller sample is largest."""
    depths = sorted(
        {each.depth and round(each.depth, -1 if each.depth < 1000 else -2) for each in after},
        key=lambda depth: depth or 0,
    )
    sizes = {depth: min(len(_near(depth, before)), len(_near(depth, after))) for depth in depths}
    return difference_at(max(sizes, key=sizes.__getitem__), before, after) if sizes else None


def difference_at(depth: float | None, before: Sequence[Timing], after: Sequence[Timing]) -> Difference | None:
    sides = {"before": _near(depth, before), "after": _near(depth, after)}
    if not all(sides.values()):
        return None
    old, new = ([each.rate for each in side] for side in sides.values())
    estimated = [key for key, side in sides.items() if any(each.is_estimate for each in side)]
    shown = depth if all(each.is_depth_counted for each in sides["after"]) else None
    verdict = _exceeds_noise(old, new, bool(estimated))
    return Difference(median(old), median(new), shown, len(old), len(new), verdict, estimated)


def _near(depth: float | None, timings: Sequence[Timing]) -> list[Timing]:
    if depth is None:
        return [each for each in timings if each.depth is None]
    low, high = like_depths(depth)
    return [each for each in timings if each.depth is not None and low <= each.depth <= high]


def _exceeds_noise(old: list[float], new: list[float], is_estimate: bool) -> bool | None:
    if len(new) < FEWEST:
        return min(new) > _CLEAR_GAIN * max(old) or None
    is_known = len(old) >= FEWEST
    # A few requests often agree by chance, so both sides take the larger scatter, and count as two fewer.
    error = max(_scatter(old), _scatter(new)) * math.sqrt(sum(1 / max(1, len(side) - 2) for side in (old, new)))
    noise = max(_LEAST_NOISE if is_known and not is_estimate else _UNSEEN_NOISE, _SURE * error)
    return abs(math.log(median(new) / median(old))) > noise or (False if is_known else None)


def _scatter(rates: list[float]) -> float:
    """The standard error that the median's logarithm would have with one request."""
    middle = median(rates)
    return _TO_DEVIATION * median(abs(math.log(rate / middle)) for rate in rates)
