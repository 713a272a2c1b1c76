"""What rules would have said over the stored history."""

import sqlite3
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from llama_watchdog.advice.alerts import report_finding
from llama_watchdog.engine.alert import Alert, State
from llama_watchdog.engine.changes import CONCERN_ALL
from llama_watchdog.engine.engine import Engine
from llama_watchdog.engine.notices import take_notices
from llama_watchdog.engine.repeats import Repeats
from llama_watchdog.engine.rule import Rule
from llama_watchdog.signals.samples import Frame, Severity
from llama_watchdog.store.replay import stored_frames

_OWNER = {"owner": Severity.WARNING}


@dataclass
class Backtest:
    first: float | None = None
    last: float | None = None
    watched: float = 0.0
    decided: set[str] = field(default_factory=set)
    alerts: dict[Alert, dict[str, Any]] = field(default_factory=dict)  # each as it was worded when it fired


def with_causes(wanted: Iterable[Rule], rules: Sequence[Rule]) -> list[Rule]:
    """A rule's causes run beside it, since they may hold it back."""
    ids = {rule.id for rule in wanted}
    while causes := {rule.id for rule in rules if rule.id not in ids and ids.intersection(rule.spec.explains)}:
        ids |= causes
    return [rule for rule in rules if rule.id in ids]


def frames_for(connection: sqlite3.Connection, rules: Sequence[Rule], since: float) -> Iterable[Frame]:
    signals = CONCERN_ALL.union(["server.started"], *(rule.signals for rule in rules))
    return stored_frames(connection, since, signals)


def backtest(rules: Sequence[Rule], frames: Iterable[Frame]) -> Backtest:
    engine, repeats, result = Engine(rules), Repeats(), Backtest()
    for frame in frames:
        result.first, result.last = result.first or frame.time, frame.time
        result.watched += frame.elapsed
        over = engine.step(frame)
        active = engine.alerts
        repeats.take(active, over, frame)
        for alert in active:
            if alert.state == State.FIRING and alert not in result.alerts:
                story = {"since": alert.since, "ended": None, "state": alert.state.value, "sent": False}
                result.alerts[alert] = {**report_finding(alert.finding, alert.explained_by, None), **story}
        for notice in take_notices(active, (), _OWNER) if active else ():
            result.alerts[notice.alert]["sent"] = True
        for alert in over:
            if alert.has_fired:
                result.alerts[alert] |= {"ended": frame.time, "state": alert.state.value}
    result.decided = engine.decided
    return result


def backtest_report(result: Backtest, rule_ids: Sequence[str]) -> dict[str, Any]:
    findings = [finding for finding in result.alerts.values() if finding["rule"] in rule_ids]
    fired = {finding["rule"] for finding in findings}
    checks = [
        {"rule": rule, "result": "fail" if rule in fired else "pass" if rule in result.decided else "unknown"}
        for rule in rule_ids
    ]
    return {"from": result.first, "to": result.last, "watched": result.watched, "findings": findings, "checks": checks}
