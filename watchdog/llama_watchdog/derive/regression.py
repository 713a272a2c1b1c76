"""Whether a server is slower since its last change, as the request.* signals that tell so."""

import json
from collections import deque
from collections.abc import Iterator
from statistics import median
from typing import NamedTuple

from llama_watchdog.derive.baseline import Before, Sample
from llama_watchdog.derive.comparison import FEWEST, WORTH_UNDOING, Difference, Timing, difference_at, is_like_depth
from llama_watchdog.derive.settings import as_a_fix, changes_between, is_only_flags, undoing
from llama_watchdog.model.points import TOKENS_OF, Request, Variant
from llama_watchdog.model.subjects import Values, known

_Timings = dict[str, deque[Timing]]  # by phase
_LATEST, _VARIANTS = 50, 3
_RECOVERED = 0.95  # a loss stands until the speed is back to this, so that noise alone cannot end it
_MANY = 15  # the latest requests that tell the present speed
_HALVED = 0.5
_REMEMBERED = 24  # hours


class LostSpeed(NamedTuple):
    """A speed that must be seen again before a regression is over. It outlasts further changes, and the daemon."""

    phase: str
    depth: float
    rate: float
    was: Variant
    hour: int  # in which it was last seen to be lost


class Setback(NamedTuple):
    """A change of flags that made a model slower."""

    start: dict[str, str]
    tried: dict[str, str]


class _Loss(NamedTuple):
    phase: str
    depth: float
    difference: Difference
    before: Before


class Regression:
    """Follows one model on one server."""

    def __init__(self, lost: list[LostSpeed]) -> None:
        self.lost = lost
        self._variant: Variant | None = None
        self._timings: dict[Variant | None, _Timings] = {None: _no_timings()}  # of the last few variants
        self._losses: list[_Loss] = []  # a change may slow only long chats, or only reading
        self._is_quick = False  # some speed under this variant was seen to be as it should
        self._hour = 0

    def follow(self, variant: Variant | None, now: float) -> None:
        """Starts afresh if it is another. None stands for a time whose speeds tell nothing of the variant."""
        self._hour = int(now // 3600)
        self.lost = [each for each in self.lost if self._hour - each.hour <= _REMEMBERED]
        if variant != self._variant:
            self._variant, self._losses, self._is_quick = variant, [], False
            self._timings = dict(list(self._timings.items())[-_VARIANTS:]) | {variant: _no_timings()}
            self.lost = [each for each in self.lost if not variant or changes_between(each.was, variant)]

    def take(self, sample: Sample, before: Before | None, has_baseline: bool, is_speculative: bool) -> bool:
        """Returns whether the sample may join the baseline. A slower one may not, until it is known to be noise."""
        (seen := self._timings[self._variant][sample.phase]).append(sample.timing)
        timings = [each for each in seen if is_like_depth(each.depth, sample.depth)][-_MANY:]
        self.lost = [each for each in self.lost if each.phase != sample.phase or not _is_back(each, timings)]
        found = before and difference_at(sample.depth, self._timings_before(sample, before), timings)
        if before and found and not _is_decided(found, is_speculative):
            return sample.rate >= WORTH_UNDOING * before.rate
        others = [each for each in self._losses if not _is_near(each, sample)]
        stood, self._losses = len(others) < len(self._losses), others
        if before and found and found.ratio < _RECOVERED and (found.exceeds_noise or stood):
            self._losses.append(_Loss(sample.phase, sample.depth, found, before))
            if found.is_worth_undoing:
                lost = LostSpeed(sample.phase, sample.depth, found.before, before.samples[-1].variant, self._hour)
                self.lost = [*(each for each in self.lost if not _is_near(each, sample)), lost]
        else:
            self._is_quick |= bool(found or has_baseline)
        return True

    def setbacks(self) -> Iterator[Setback]:
        """Where nothing else changed, and the change surely cost speed."""
        for loss in self._losses:
            was, now = loss.before.was, loss.before.now
            if loss.difference.is_worth_undoing and is_only_flags(was, now) and (start := undoing(was, now)):
                yield Setback(start, as_a_fix(dict(now.flags), start))

    def stamp(self, request: Request, samples: list[Sample]) -> None:
        """A request of another depth or phase neither shows a loss nor ends it."""
        shown = (each for each in self._losses if any(_is_near(each, sample) for sample in samples))
        if not (worst := min(shown, key=lambda each: each.difference.ratio, default=None)):
            if self._is_quick and not self.lost:
                request.values["request.of_before"] = 1.0
            return
        found = worst.difference
        figures: Values = {"of_before": round(found.ratio, 3), "rate_before": found.before, "rate_since": found.after}
        figures["slowed_phase"] = worst.phase
        request.values.update(
            {f"request.{key}": value for key, value in figures.items()} | change_signals(worst.before)
        )
        if found.estimated:
            request.values["request.estimated"] = " ".join([*request.estimated, "of_before", "rate_since"])

    def _timings_before(self, sample: Sample, before: Before) -> list[Timing]:
        """A baseline leaves out slow replies, so it is quicker and steadier than a noisy server. It comes second."""
        seen = self._timings.get(before.samples[-1].variant, _no_timings())[sample.phase]
        alike = [each for each in seen if is_like_depth(each.depth, sample.depth)]
        return alike if len(alike) >= len(before.samples) else [each.timing for each in before.samples]


def _no_timings() -> _Timings:
    return {phase: deque(maxlen=_LATEST) for phase in TOKENS_OF}


def _is_near(loss: _Loss | LostSpeed, sample: Sample) -> bool:
    return loss.phase == sample.phase and is_like_depth(sample.depth, loss.depth)


def _is_back(lost: LostSpeed, timings: list[Timing]) -> bool:
    rates = [each.rate for each in timings if is_like_depth(each.depth, lost.depth)]
    return len(rates) >= FEWEST and median(rates) >= _RECOVERED * lost.rate


def _is_decided(found: Difference, is_speculative: bool) -> bool:
    """With speculative decoding the speed varies with the text, so it takes many replies, or half the speed."""
    may_be_the_text = is_speculative and found.requests_after < _MANY and _HALVED < found.ratio < _RECOVERED
    return found.exceeds_noise is not None and not may_be_the_text


def change_signals(before: Before) -> Values:
    was, now = before.was, before.now
    undo = undoing(was, now)
    return known(
        {
            "request.changed": " and ".join(changes_between(was, now)),
            "request.undo": json.dumps(undo) if undo else None,
            "request.build_before": was.build if now.build not in (None, was.build) else None,
            "request.driver_before": was.driver if now.driver not in (None, was.driver) else None,
        }
    )


def slower_with(setbacks: list[Setback], server: Values) -> str | None:
    """The signal server.slower_with. A setback tells nothing of a server that starts from other settings."""
    tried = [each.tried for each in setbacks if as_a_fix(server, each.start) == each.start]
    return json.dumps(tried) if tried else None
