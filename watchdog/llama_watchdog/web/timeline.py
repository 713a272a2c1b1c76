"""A span of the history: curves, alerts and starts on one time axis, and its requests."""

import sqlite3
from collections.abc import Container, Iterable

from llama_watchdog.model.account import ACCOUNT_KEYS
from llama_watchdog.model.export import Json
from llama_watchdog.model.subjects import Severity, Side, Subject, name_of
from llama_watchdog.store.alerts import AlertRecord, load_alert_records
from llama_watchdog.store.charges import load_costs
from llama_watchdog.store.curves import Curve, Grid, load_curves
from llama_watchdog.store.labels import load_label, load_served_as
from llama_watchdog.store.reader import StateReader
from llama_watchdog.store.series import load_estimates, load_starts
from llama_watchdog.store.sums import load_marks
from llama_watchdog.web.requests import Steps, recent_requests, request_steps, speeds_by_depth
from llama_watchdog.web.span import Span

_MOST_STEPS = 280  # few enough that a day is drawn from roll-ups
_MOST_MARKS = 200  # the latest alerts, and as many starts; more would hide the curves

_MEANS = {
    *("server.decode_rate", "server.prefill_rate", "gpu.clock", "gpu.power", "gpu.power_limit", "gpu.vram_total"),
    *("gpu.temperature_limit", "host.cpu_usage", "host.memory_available"),
}
_PEAKS = {"server.depth", "server.vram_spill", "gpu.temperature", "gpu.vram_used"}  # a mean would hide the harm
_ALERT_KEYS = ("rule", "severity", "subject", "title", "since", "ended", "state", "explained_by", "cure")
_IDLE_POWER = "gpu.idle_power"


def history_of(reader: StateReader, span: Span, tainting: Container[str] = ()) -> Json:
    """`tainting` are the rules under which no baseline is learned."""
    grid = Grid.over(span.since, span.until, _MOST_STEPS)
    with reader.connection() as connection:
        sampled, steps = load_curves(connection, _MEANS | _PEAKS | {_IDLE_POWER}, grid), request_steps(connection, grid)
        curves = _drawn(sampled) | steps.curves
        alerts = [alert for alert in load_alert_records(connection, span.since) if alert.since <= span.until]
        warnings = [each.claim for each in alerts if each.finding.severity != Severity.INFO]
        starts = [start for start in load_starts(connection, span.since) if span.since <= start[0] <= span.until]
        marks = load_marks(connection, grid.start, grid.end)
        estimates = load_estimates(connection, grid, marks)
        return {
            "since": span.since,
            "until": span.until,
            "step": grid.step,
            "times": grid.times(),
            "names": _names(connection, {subject for subject, _ in (*curves, *steps.longest)}),
            "served_as": load_served_as(connection, grid.start, grid.end),
            "curves": [
                each | {"is_estimate": (each["subject"], each["signal"]) in estimates}
                for each in _listed(curves, "signal")
            ],
            "marks": [{"subject": subject} | vars(its.of(sums=ACCOUNT_KEYS)) for subject, its in marks.items()],
            "account": _listed(steps.account, "part"),
            "longest": {subject: ids for (subject, _), ids in steps.longest.items()},
            "energy": _energy(sampled),
            "alerts": _alerts(connection, alerts[-_MOST_MARKS:]),
            "starts": [{"time": time, "subject": subject} for time, subject in starts[-_MOST_MARKS:]],
            "models": speeds_by_depth(connection, span, [each for each in warnings if each.finding.rule in tainting]),
            "requests": recent_requests(connection, span),
        }


def _drawn(sampled: Iterable[Curve]) -> Steps:
    return {
        (curve.subject, curve.signal): curve.highs() if curve.signal in _PEAKS else curve.means()
        for curve in sampled
        if curve.signal != _IDLE_POWER
    }


def _listed(steps: Steps, key: str) -> list[Json]:
    return [
        {"subject": subject, key: name, "values": [value and round(value, 3) for value in values]}
        for (subject, name), values in steps.items()
    ]


def _energy(sampled: list[Curve]) -> list[Json]:
    idle = {curve.subject: curve.total() for curve in sampled if curve.signal == _IDLE_POWER}
    powers = (curve for curve in sampled if curve.signal == "gpu.power")
    return [{"subject": each.subject, "joules": each.total(), "idle": idle.get(each.subject, 0.0)} for each in powers]


def _alerts(connection: sqlite3.Connection, alerts: list[AlertRecord]) -> list[Json]:
    lost = load_costs(connection, (alert.id for alert in alerts))
    return [
        {key: (vars(each.finding) | vars(each))[key] for key in _ALERT_KEYS} | vars(lost[each.id]) for each in alerts
    ]


def _names(connection: sqlite3.Connection, subjects: Iterable[Subject]) -> dict[Subject, str]:
    """The names to show. Two that have the same model also get their address, or the end of their id."""
    names = {subject: load_label(connection, subject) for subject in sorted(subjects)}
    taken = list(names.values())

    def told_apart(subject: Subject, name: str) -> str:
        return f"{name} (…{subject[-7:]})" if subject.startswith(Side.GPU) else f"{name} ({name_of(subject)})"

    return {subject: told_apart(subject, name) if taken.count(name) > 1 else name for subject, name in names.items()}
