"""Keeps an alert that comes and goes, or is back with each restart, from being sent each time."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from llama_watchdog.engine.alerts.alert import Alert, Evidence, Repeat, State
from llama_watchdog.model.observation import Frame
from llama_watchdog.model.subjects import Severity

REMEMBERED_FOR = 30 * 86400.0
_SAME_SPELL = 3600.0  # an alert that is back within this many seconds counts as the same trouble
_FIRST_HOLD = {Severity.INFO: 600.0, Severity.WARNING: 600.0, Severity.CRITICAL: 120.0}
_LONGEST_HOLD = 4 * 3600.0
_SETUPS = 8


class Repeats:
    """A relapse is sent at once. Its end is sent only when it has stayed away, so "Resolved" is never left standing."""

    def __init__(self, ended: Iterable[tuple[Alert, float]] = (), now: float = math.inf) -> None:
        """`ended` are earlier alerts with the times of their ends, oldest first. They were followed until `now`."""
        self._last = {alert.key: (alert, time) for alert, time in ended}
        ends = {alert: _settles_at(alert, time) for alert, time in self._last.values()}
        self._withheld = {
            alert: time for alert, time in ends.items() if time > now and alert.repeat and alert.repeat.hold
        }

    def take(self, active: Sequence[Alert], over: Iterable[Alert], frame: Frame) -> list[Alert]:
        """Returns the alerts whose end is now due to be told."""
        for alert in over:
            if alert.repeat:
                alert.runs = {}
                setup = frame.values.get(alert.finding.server or "", {}).get("server.setup")
                if setup not in (None, alert.finding.setup, *alert.repeat.ended_by):
                    # The owner has tried something new, and waits to hear of it.
                    alert.repeat.hold, alert.repeat.ended_by = 0.0, [*alert.repeat.ended_by[-_SETUPS:], str(setup)]
                self._last = {key: last for key, last in self._last.items() if frame.time - last[1] < REMEMBERED_FOR}
                self._last[alert.key] = (alert, frame.time)
                self._withheld[alert] = _settles_at(alert, frame.time)
        for alert in active:
            if alert.repeat:
                alert.repeat.said_ago += frame.elapsed
            elif alert.state == State.FIRING:
                self._begin(alert, frame)
        if self._withheld:
            firing = {alert.key for alert in active if alert.state == State.FIRING}
            self._withheld = {each: time for each, time in self._withheld.items() if each.key not in firing}
        due = [
            alert
            for alert, time in self._withheld.items()
            if not (alert.repeat and alert.repeat.hold) or time <= frame.time
        ]
        self._withheld = {alert: time for alert, time in self._withheld.items() if alert not in due}
        return due

    def _begin(self, alert: Alert, frame: Frame) -> None:
        model = frame.values.get(alert.finding.server or "", {}).get("model.name")
        alert.repeat = Repeat(model=None if model is None else str(model))
        before, ended = self._last.get(alert.key, (None, 0.0))
        if not (before and before.repeat) or before.repeat.model != alert.repeat.model:
            return
        away, severity = abs(frame.time - ended), alert.finding.severity
        is_resolved = before.state == State.RESOLVED
        if self._withheld.pop(before, None) is not None and is_resolved:
            alert.told, alert.repeat = set(before.told), replace(before.repeat, said_ago=before.repeat.said_ago + away)
        elif not is_resolved and before.told:
            # The owner never heard that the last alert ended. Only a critical one is sent again, unless in a row.
            said_ago = before.repeat.said_ago + away
            is_in_a_row = away < _SAME_SPELL and said_ago < _LONGEST_HOLD
            if is_in_a_row or (severity != Severity.CRITICAL and away < REMEMBERED_FOR):
                alert.told, alert.repeat = set(before.told), replace(before.repeat, said_ago=said_ago)
        elif is_resolved and away < _SAME_SPELL + before.repeat.hold:
            times = before.repeat.times + bool(before.told)
            hold = min(_LONGEST_HOLD, _FIRST_HOLD[severity] * 2 ** min(times - 1, 16)) if times else 0.0
            alert.repeat = replace(alert.repeat, times=times, hold=hold, ended_by=before.repeat.ended_by)


def _settles_at(alert: Alert, ended: float) -> float:
    return ended + (alert.repeat.hold if alert.repeat else 0.0)


def take_reminders(active: Iterable[Alert], every: float | None) -> list[Alert]:
    """The root causes that were last sent at least `every` seconds ago, and still hold."""
    due = []
    for alert in active if every else ():
        is_heard = alert.told and not alert.is_silenced and not any(cause.told for cause in alert.causes)
        if alert.repeat and is_heard and alert.evidence == Evidence.HOLDS and alert.repeat.said_ago >= (every or 0):
            alert.repeat.said_ago = 0.0
            due.append(alert)
    return due
