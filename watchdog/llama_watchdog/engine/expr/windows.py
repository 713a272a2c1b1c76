"""The recent points behind `avg(x, 30s)` and the other window functions."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat
from operator import is_not
from statistics import median
from typing import Any

from llama_watchdog.model.marks import ABOUT, AT_LEAST
from llama_watchdog.model.subjects import Values
from llama_watchdog.model.units import Value

Evaluate = Callable[[Values, Sequence["Series"]], Value | None]
# Seconds since it was taken, its value, and True if that is an estimate.
AgedPoint = tuple[float, Value] | tuple[float, Value, bool]

# Bounds memory when a log without timestamps puts every request at one moment.
MAX_POINTS = 400_000


class Inexact(float):
    """A number with the words that go before it in a text."""

    __slots__ = ("mark",)
    mark: str


def marked(number: float, mark: str) -> float:
    if not mark:
        return number
    inexact = Inexact(number)
    inexact.mark = mark
    return inexact


def is_about(value: object) -> bool:
    return type(value) is Inexact and value.mark.endswith(ABOUT)


# Each function, with the fewest points for which it has a value.
_AGGREGATES: dict[str, tuple[int, Callable[[Any], float]]] = {
    "avg": (1, lambda points: sum(points) / len(points)),
    "share": (1, lambda points: sum(points) / len(points)),
    "median": (1, median),
    "min": (1, min),
    "max": (1, max),
    "sum": (0, sum),
    "count": (0, lambda points: sum(map(is_not, points, repeat(False)))),
    "change": (2, lambda points: points[-1] - points[0]),
    "last": (1, lambda points: points[-1]),
}


@dataclass(frozen=True)
class WindowPlan:
    key: str  # a digest of the checked expression; saved points are found by it after a reload or a restart
    function: str
    value: Evaluate
    where: Evaluate | None
    span: float
    in_requests: bool
    stream: str | None

    @property
    def is_total(self) -> bool:
        return self.function in ("sum", "count")


class Series:
    """One window's points. They age by the window's own clock, which stops while the rule is paused."""

    def __init__(self, plan: WindowPlan) -> None:
        self.plan = plan
        limit = int(plan.span) if plan.in_requests else MAX_POINTS
        self._points: deque[Value] = deque(maxlen=limit)
        self._times: deque[float] = deque(maxlen=limit)
        self._clock = 0.0
        self._blind = plan.stream is None
        self._result: float | None = None
        self._stale = True
        self._had_estimate = False
        self._missed_at: float | None = None  # when a request's point was last unknown, or requests went unseen

    def sample(self, elapsed: float, values: Values, series: Sequence["Series"]) -> bool:
        """Takes the present value of a sampled signal, and returns whether that is known.

        While the signal is unknown, so is the window: old points must neither fire an alert nor resolve one.
        """
        plan = self.plan
        wanted = plan.where(values, series) if plan.where else True
        value = plan.value(values, series) if wanted else None
        self._blind = wanted is None or (wanted is True and value is None)
        if self._blind:
            return False
        self.advance(elapsed)
        self.add(value)
        return True

    def add(self, value: Value | None) -> None:
        if value is not None:
            self._points.append(value)
            self._times.append(self._clock)
            self._had_estimate |= is_about(value)
            self._stale = True

    def unknown(self) -> "Series":
        """A window like it, without a value."""
        series = Series(self.plan)
        series._blind = True
        return series

    def note_missed(self) -> None:
        self._missed_at, self._stale = self._clock, True

    def advance(self, elapsed: float) -> None:
        self._clock += elapsed
        times, oldest = self._times, self._clock - self.plan.span
        while times and times[0] <= oldest:
            times.popleft()
            self._points.popleft()
            self._stale = True
        if self._missed_at is not None and self._missed_at <= oldest:
            self._missed_at, self._stale = None, True

    def value(self) -> float | None:
        if self._blind:
            return None
        if self._stale:
            fewest, aggregate = _AGGREGATES[self.plan.function]
            self._result = marked(aggregate(self._points), self._mark()) if len(self._points) >= fewest else None
            self._stale = False
        return self._result

    def _mark(self) -> str:
        is_short = self._missed_at is not None and self.plan.is_total
        self._had_estimate = self._had_estimate and any(map(is_about, self._points))
        return AT_LEAST * is_short + ABOUT * (self._had_estimate and self.plan.function != "count")

    @property
    def is_empty(self) -> bool:
        return not self._points

    def export(self) -> list[AgedPoint]:
        points = ((self._clock - time, point) for time, point in zip(self._times, self._points, strict=True))
        return [(age, point, True) if is_about(point) else (age, point) for age, point in points]

    def restore(self, points: Sequence[AgedPoint]) -> None:
        self._times.extend(self._clock - each[0] for each in points)
        self._points.extend(marked(float(each[1]), ABOUT) if each[2:] else each[1] for each in points)
        self._had_estimate = True  # the next result looks


def feed(windows: list[Series], values: Values, arrivals: Mapping[str, list[Values]], elapsed: float | None) -> bool:
    """Moves a run's windows on by one frame, and returns whether time alone would change one in the next.

    With no `elapsed` the clock stands still, but requests and events are taken, as each comes only once.
    """
    is_moving = False
    for series in windows:
        plan = series.plan
        if plan.stream is None:
            if elapsed is not None and series.sample(elapsed, values, windows):
                is_moving = True
            continue
        if not plan.in_requests:
            series.advance(elapsed or 0.0)
        for arrival in arrivals.get(plan.stream, ()):
            wanted = plan.where(arrival, windows) if plan.where else True
            value = plan.value(arrival, windows) if wanted else None
            series.add(value)
            is_unknown = wanted is None or (wanted and value is None)
            if plan.stream == "request" and not plan.in_requests and (is_unknown or arrival.get("request.after_gap")):
                series.note_missed()
        is_moving = is_moving or not (plan.in_requests or series.is_empty)
    return is_moving
