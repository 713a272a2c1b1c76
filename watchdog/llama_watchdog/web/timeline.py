"""A span of the history: curves, alerts and starts on one time axis, and its requests."""

import sqlite3
from collections.abc import Iterable

from llama_watchdog.model.export import Json
from llama_watchdog.model.subjects import Side, Subject, name_of
from llama_watchdog.store.alerts import load_alert_records
from llama_watchdog.store.curves import Grid, load_curves
from llama_watchdog.store.history import Series
from llama_watchdog.store.labels import load_label
from llama_watchdog.store.reader import StateReader
from llama_watchdog.store.series import load_starts
from llama_watchdog.web.requests import recent_requests, request_curves, speeds_by_depth
from llama_watchdog.web.span import Span

_MOST_STEPS = 280  # few enough that a day is drawn from roll-ups
_MOST_MARKS = 200  # the latest alerts, and as many starts; more would hide the curves

_MEANS = {
    *("server.decode_rate", "server.prefill_rate", "gpu.clock", "gpu.power", "gpu.power_limit", "gpu.vram_total"),
    *("gpu.temperature_limit", "host.cpu_usage", "host.memory_available"),
}
_PEAKS = {"server.depth", "server.vram_spill", "gpu.temperature", "gpu.vram_used"}  # a mean would hide the harm
_ALERT_KEYS = ("rule", "severity", "subject", "title", "since", "ended")


def history_of(reader: StateReader, span: Span) -> Json:
    grid = Grid.over(span.since, span.until, _MOST_STEPS)
    with reader.connection() as connection:
        curves = _sampled_curves(connection, grid) | request_curves(connection, grid)
        return {
            "since": span.since,
            "until": span.until,
            "step": grid.step,
            "times": grid.times(),
            "names": _names(connection, {subject for subject, _ in curves}),
            "curves": [
                {"subject": subject, "signal": signal, "values": [value and round(value, 3) for value in values]}
                for (subject, signal), values in curves.items()
            ],
            **_marks(connection, span),
            "models": speeds_by_depth(connection, span),
            "requests": recent_requests(connection, span),
        }


def _sampled_curves(connection: sqlite3.Connection, grid: Grid) -> dict[Series, list[float | None]]:
    return {
        (curve.subject, curve.signal): curve.highs() if curve.signal in _PEAKS else curve.means()
        for curve in load_curves(connection, _MEANS | _PEAKS, grid)
    }


def _marks(connection: sqlite3.Connection, span: Span) -> Json:
    alerts = [alert for alert in load_alert_records(connection, span.since) if alert.since <= span.until]
    starts = [start for start in load_starts(connection, span.since) if span.since <= start[0] <= span.until]
    return {
        "alerts": [
            {key: (vars(alert.finding) | vars(alert))[key] for key in _ALERT_KEYS} for alert in alerts[-_MOST_MARKS:]
        ],
        "starts": [{"time": time, "subject": subject} for time, subject in starts[-_MOST_MARKS:]],
    }


def _names(connection: sqlite3.Connection, subjects: Iterable[Subject]) -> dict[Subject, str]:
    """The names to show. Two that have the same model also get their address, or the end of their id."""
    names = {subject: load_label(connection, subject) for subject in sorted(subjects)}
    taken = list(names.values())

    def told_apart(subject: Subject, name: str) -> str:
        return f"{name} (…{subject[-7:]})" if subject.startswith(Side.GPU) else f"{name} ({name_of(subject)})"

    return {subject: told_apart(subject, name) if taken.count(name) > 1 else name for subject, name in names.items()}
