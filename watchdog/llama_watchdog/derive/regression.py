"""Whether a server is slower since its last change, as the request.* signals that tell so."""

import json
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from llama_watchdog.derive.baseline import Before, Sample
from llama_watchdog.derive.comparison import WORTH_UNDOING, Difference, Timing, difference_at, is_like_depth
from llama_watchdog.derive.settings import changes_between, settings_to_reach
from llama_watchdog.model.points import TOKENS_OF, Request, Variant
from llama_watchdog.model.subjects import Values, known

_Timings = dict[str, deque[Timing]]  # by phase
_LATEST, _VARIANTS = 50, 3
_RECOVERED = 0.95  # a loss stands until the speed is back to this, so that noise alone cannot end it


class _Loss(NamedTuple):
    phase: str
    depth: float
    difference: Difference
    before: Before


class Regression:
    """Follows one model on one server."""

    def __init__(self) -> None:
        self._variant: Variant | None = None
        self._timings: dict[Variant | None, _Timings] = {None: _no_timings()}  # of the last few variants
        self._losses: list[_Loss] = []  # a change may slow only long chats, or only reading
        self._cleared: set[str] = set()  # the phases that were seen to be as quick as before
        self._owed: set[str] = set()  # those that were slower under an earlier variant

    def follow(self, variant: Variant | None) -> None:
        """Starts afresh if it is another. None stands for a time whose speeds tell nothing of the variant."""
        if variant != self._variant:
            self._variant, self._owed = variant, (self._owed - self._cleared) | {each.phase for each in self._losses}
            self._losses, self._cleared = [], set()
            self._timings = dict(list(self._timings.items())[-_VARIANTS:]) | {variant: _no_timings()}

    def take(self, sample: Sample, before: Before | None, has_baseline: bool) -> bool:
        """Returns whether the sample may join the baseline. A slower one may not, until it is known to be noise."""
        phase, timings = sample.phase, self._timings[self._variant][sample.phase]
        timings.append(sample.timing)
        others = [each for each in self._losses if each.phase != phase or not is_like_depth(sample.depth, each.depth)]
        found = before and difference_at(sample.depth, self._timings_before(sample, before), timings)
        if before and found and found.exceeds_noise is None:
            return sample.rate >= WORTH_UNDOING * before.rate
        stood = len(others) < len(self._losses)
        self._losses = others
        if before and found and found.ratio < _RECOVERED and (found.exceeds_noise or stood):
            self._losses.append(_Loss(phase, sample.depth, found, before))
        elif found or has_baseline:
            self._cleared.add(phase)
        return True

    def _timings_before(self, sample: Sample, before: Before) -> list[Timing]:
        """A baseline leaves out slow replies, so it is quicker and steadier than a noisy server. It comes second."""
        seen = self._timings.get(before.samples[-1].variant, _no_timings())[sample.phase]
        alike = [each for each in seen if is_like_depth(each.depth, sample.depth)]
        return alike if len(alike) >= len(before.samples) else [each.timing for each in before.samples]

    def setbacks(self) -> Iterator[dict[str, str]]:
        """The changes of settings that surely cost speed, with nothing else changed."""
        for loss in self._losses:
            was, now = loss.before.was, loss.before.now
            if loss.difference.is_worth_undoing and was[:2] == now[:2] and (tried := settings_to_reach(was, now)):
                yield tried

    def stamp(self, request: Request) -> None:
        if not (worst := min(self._losses, key=lambda each: each.difference.ratio, default=None)):
            if self._cleared and self._owed <= self._cleared:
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


def _no_timings() -> _Timings:
    return {phase: deque(maxlen=_LATEST) for phase in TOKENS_OF}


def change_signals(before: Before) -> Values:
    was, now = before.was, before.now
    undo = settings_to_reach(now, was)
    return known(
        {
            "request.changed": " and ".join(changes_between(was, now)),
            "request.undo": json.dumps(undo) if undo else None,
            "request.build_before": was.build if now.build not in (None, was.build) else None,
            "request.driver_before": was.driver if now.driver not in (None, was.driver) else None,
        }
    )
