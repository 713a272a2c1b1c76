"""The history as curves over time, from samples where there are some and from roll-ups before."""

import math
import sqlite3
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import pairwise

from llama_watchdog.model.subjects import Subject
from llama_watchdog.store.frames import LOOK_BACK
from llama_watchdog.store.history import load_ticks
from llama_watchdog.store.retention import ROLLUP_SPAN, rolled_up_until

_FINEST_STEP = 2.0
_SLACK = 1.0  # seconds by which two ticks may be further apart than the later one's `elapsed`, without a gap
_LAST_SAMPLE = 0.01  # seconds for which the last sample before a gap counts


@dataclass(frozen=True)
class Grid:
    """Equal steps of time."""

    start: float
    step: float
    count: int

    @classmethod
    def over(cls, since: float, until: float, most: int) -> "Grid":
        """Steps begin on round times, so that a live view does not flicker. Long steps span whole roll-ups."""
        step = max(_FINEST_STEP, math.ceil((until - since) / max(1, most - 2)))
        step = math.ceil(step / ROLLUP_SPAN) * ROLLUP_SPAN if step > ROLLUP_SPAN / 3 else step
        start = since // step * step
        return cls(start, step, int((until - start) // step) + 1)

    @property
    def end(self) -> float:
        return self.start + self.step * self.count

    def times(self) -> list[float]:
        return [self.start + index * self.step for index in range(self.count)]


@dataclass
class Curve:
    """One subject's signal on a grid. A step in which it was unknown, or nobody watched, has None."""

    subject: Subject
    signal: str
    count: int
    _cells: dict[int, list[float]] = field(default_factory=dict)  # low, high, weighted sum, seconds

    def add(self, index: int, low: float, mean: float, high: float, seconds: float) -> None:
        if (cell := self._cells.get(index)) is None:
            self._cells[index] = [low, high, mean * seconds, seconds]
            return
        if low < cell[0]:
            cell[0] = low
        if high > cell[1]:
            cell[1] = high
        cell[2] += mean * seconds
        cell[3] += seconds

    def lows(self) -> list[float | None]:
        return [cell[0] if cell else None for cell in map(self._cells.get, range(self.count))]

    def highs(self) -> list[float | None]:
        return [cell[1] if cell else None for cell in map(self._cells.get, range(self.count))]

    def means(self) -> list[float | None]:
        return [cell[2] / cell[3] if cell else None for cell in map(self._cells.get, range(self.count))]

    def mean(self) -> float:
        return sum(cell[2] for cell in self._cells.values()) / sum(cell[3] for cell in self._cells.values())

    def total(self) -> float:
        """Its values times the seconds for which they stood."""
        return sum(cell[2] for cell in self._cells.values())

    def __bool__(self) -> bool:
        return bool(self._cells)


def load_curves(connection: sqlite3.Connection, signals: Collection[str], grid: Grid) -> list[Curve]:
    """A curve for each subject and signal that has values on the grid. The signals are numeric and sampled."""
    samples_from = max(grid.start, _samples_from(connection, grid))
    spells = _watched(connection, samples_from, grid.end)
    curves = []
    for series, subject, signal in connection.execute("SELECT id, subject, signal FROM series ORDER BY 2").fetchall():
        if signal in signals:
            curves.append(curve := Curve(subject, signal, grid.count))
            _add_rollups(connection, series, curve, grid, samples_from)
            _add_samples(connection, series, curve, grid, spells)
    return [curve for curve in curves if curve]


def _samples_from(connection: sqlite3.Connection, grid: Grid) -> float:
    """The time from which to read samples. Roll-ups are quicker, and serve for long steps or where samples are gone."""
    (first,) = connection.execute("SELECT min(time) FROM ticks").fetchone()
    is_coarse = grid.step >= ROLLUP_SPAN or first is None
    return rolled_up_until(connection, grid.end if is_coarse else first)


def _add_rollups(connection: sqlite3.Connection, series: int, curve: Curve, grid: Grid, until: float) -> None:
    rows = connection.execute(
        "SELECT min(time), min(low), sum(mean * seconds) / sum(seconds), max(high), sum(seconds) FROM rollups"
        " WHERE series = ? AND time > ? AND time <= ? GROUP BY CAST((time - ?) / ? AS INTEGER)",
        (series, grid.start - ROLLUP_SPAN, until - ROLLUP_SPAN, grid.start - grid.step, grid.step),
    )
    for time, low, mean, high, seconds in rows:
        for index, part in _cells(grid, time, time + ROLLUP_SPAN):
            curve.add(index, low, mean, high, seconds * part / ROLLUP_SPAN)


def _watched(connection: sqlite3.Connection, since: float, until: float) -> list[tuple[float, float]]:
    """The start and end of each period in which the daemon was ticking."""
    spells: list[tuple[float, float]] = []
    for time, elapsed in load_ticks(connection, since, until):
        if spells and time - spells[-1][1] <= elapsed + _SLACK:
            spells[-1] = (spells[-1][0], time)
        else:
            spells.append((time, time))
    return [(start, end + _LAST_SAMPLE) for start, end in spells]


def _add_samples(
    connection: sqlite3.Connection, series: int, curve: Curve, grid: Grid, spells: list[tuple[float, float]]
) -> None:
    for start, end in spells:
        query = "SELECT time, value FROM samples WHERE series = ? AND time >= ? AND time < ? ORDER BY time"
        rows = connection.execute(query, (series, start - LOOK_BACK, end)).fetchall()
        for (time, value), (next_time, _) in pairwise([*rows, (end, None)]):
            if value is not None:
                for index, seconds in _cells(grid, max(time, start), next_time):
                    curve.add(index, value, value, value, seconds)


def _cells(grid: Grid, start: float, end: float) -> list[tuple[int, float]]:
    """The steps that a span of time touches, and for how long."""
    first, last = int((start - grid.start) // grid.step), int((end - grid.start) // grid.step)
    if first == last:  # as for nearly every sample
        return [(first, end - start)] if 0 <= first < grid.count and end > start else []
    lefts = ((index, grid.start + index * grid.step) for index in range(max(0, first), min(last + 1, grid.count)))
    return [(index, seconds) for index, left in lefts if (seconds := min(end, left + grid.step) - max(start, left)) > 0]
