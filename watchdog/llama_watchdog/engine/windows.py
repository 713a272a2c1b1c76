"""The recent points behind `avg(x, 30s)` and its kin."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from llama_watchdog.signals.samples import Values
from llama_watchdog.signals.units import Value

Evaluate = Callable[[Values, Sequence["Series"]], Value | None]

# Bounds memory when a log without timestamps puts every request at one moment.
MAX_POINTS = 400_000


def _median(points: Sequence[float]) -> float:
    ordered = sorted(points)
    return (ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2


# Each function, with the fewest points for which it has a value.
_AGGREGATES: dict[str, tuple[int, Callable[[Any], float]]] = {
    "avg": (1, lambda points: sum(points) / len(points)),
    "share": (1, lambda points: sum(points) / len(points)),
    "median": (1, _median),
    "min": (1, min),
    "max": (1, max),
    "sum": (0, sum),
    "count": (0, lambda points: sum(point is not False for point in points)),
    "change": (2, lambda points: points[-1] - points[0]),
}


@dataclass(frozen=True)
class WindowPlan:
    key: str  # the same for the same expression, so that its points can outlive a reload or a restart
    function: str
    value: Evaluate
    where: Evaluate | None
    span: float
    in_requests: bool
    stream: str | None


class Series:
    """One window's points. It has a clock of its own, which stands still whenever nobody advances it."""

    __slots__ = ("_blind", "_clock", "_points", "_result", "_stale", "_times", "plan")

    def __init__(self, plan: WindowPlan) -> None:
        self.plan = plan
        limit = int(plan.span) if plan.in_requests else MAX_POINTS
        self._points: deque[Value] = deque(maxlen=limit)
        self._times: deque[float] = deque(maxlen=limit)
        self._clock = 0.0
        self._blind = plan.stream is None
        self._result: float | None = None
        self._stale = True

    def sample(self, elapsed: float, values: Values, series: Sequence["Series"]) -> None:
        """Takes the present value of a sampled signal.

        While that is unknown, so is the window: its old points must neither fire an alert nor resolve one.
        """
        wanted = self.plan.where(values, series) if self.plan.where else True
        value = self.plan.value(values, series) if wanted else None
        self._blind = wanted is None or (wanted is True and value is None)
        if not self._blind:
            self.advance(elapsed)
            self._append(value)

    def record(self, values: Values, series: Sequence["Series"]) -> None:
        """Takes a request or an event, if it passes the filter and has the value."""
        if self.plan.where is None or self.plan.where(values, series):
            self._append(self.plan.value(values, series))

    def advance(self, elapsed: float) -> None:
        if self.plan.in_requests:
            return
        self._clock += elapsed
        while self._times and self._times[0] <= self._clock - self.plan.span:
            self._times.popleft()
            self._points.popleft()
            self._stale = True

    def value(self) -> float | None:
        if self._blind:
            return None
        if self._stale:
            fewest, aggregate = _AGGREGATES[self.plan.function]
            self._result = aggregate(self._points) if len(self._points) >= fewest else None
            self._stale = False
        return self._result

    @property
    def is_moving(self) -> bool:
        """Whether the passing of time alone would add or drop points."""
        if self.plan.stream is None:
            return not self._blind
        return not self.plan.in_requests and bool(self._points)

    def export(self) -> list[tuple[float, Value]]:
        """Each point with its age."""
        return [(self._clock - time, point) for time, point in zip(self._times, self._points, strict=True)]

    def restore(self, points: Sequence[Sequence[Any]]) -> None:
        self._times.extend(self._clock - age for age, _ in points)
        self._points.extend(point for _, point in points)

    def _append(self, value: Value | None) -> None:
        if value is not None:
            self._points.append(value)
            self._times.append(self._clock)
            self._stale = True
