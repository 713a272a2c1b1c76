"""Turns the engine's alerts into log lines and outbox rows, and keeps a courier for each target."""

import logging
import sqlite3
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace

from llama_watchdog.config.settings import DESKTOP, Settings
from llama_watchdog.engine.alerts.alert import Alert, State
from llama_watchdog.engine.alerts.notices import Notice, take_notices
from llama_watchdog.engine.alerts.repeats import REMEMBERED_FOR, Repeats, take_reminders
from llama_watchdog.model.report import FindingReport
from llama_watchdog.model.subjects import Severity, Values
from llama_watchdog.notify.confirmation import Confirmations
from llama_watchdog.notify.courier import Courier
from llama_watchdog.notify.message import (
    firing_message,
    resolved_message,
    stayed_away_message,
    verdict_message,
    waits_line,
)
from llama_watchdog.notify.targets import Recipient, key_of
from llama_watchdog.pipeline.monitor import Monitor
from llama_watchdog.store.alerts import load_ended_alerts, save_alerts, save_cure
from llama_watchdog.store.database import Database
from llama_watchdog.store.history import last_tick
from llama_watchdog.store.outbox import Message, hand_over

log = logging.getLogger(__name__)

_LOG = "log"
_DELIVERY_RULE = "delivery-failing"
_LEVELS = {"info": logging.INFO, "warning": logging.WARNING, "critical": logging.CRITICAL}
_SAVE_TIMERS_EVERY = 30.0
_STOP_PATIENCE = 3.0
_GATHER_TICKS, _LONGEST_GATHERING = 2.5, 10.0  # messages wait this long, to be sent together with related ones
_MOST_UNSAVED = 1000


class Dispatcher:
    def __init__(self, database: Database, host: str) -> None:
        self.couriers: dict[str, Courier] = {}
        self.confirmations = Confirmations()
        self._database, self._host = database, host
        with database.transaction() as connection:
            ended = load_ended_alerts(connection, time.time() - REMEMBERED_FOR)
            self._repeats = Repeats(ended, last_tick(connection))
        self._failing: dict[str, Courier] = {}
        self._unsaved_endings: list[Alert] = []
        self._unsaved_cures: dict[Alert, list[str]] = {}
        self._saved_states: list[tuple[Alert, str, int]] = []
        self._saved_at = time.monotonic()

    def configure(self, recipients: Sequence[Recipient], settings: Settings) -> None:
        self._remind_every = settings.remind_every
        self._gather_for = min(_LONGEST_GATHERING, _GATHER_TICKS * settings.interval)
        before, self.couriers = self.couriers, {}
        # A URL that has been corrected is a new target, which should hear what the old one missed.
        keys = [recipient.key for recipient in recipients if recipient.url != DESKTOP]
        with suppress(sqlite3.Error), self._database.transaction() as connection:
            hand_over(connection, [key for key in keys if key not in before], staying=[*keys, key_of(DESKTOP)])
        for recipient in recipients:
            courier = before.pop(recipient.key, None) or Courier(recipient, self._database, settings.quiet_hours)
            courier.recipient, courier.quiet_hours = recipient, settings.quiet_hours
            courier.wake()
            self.couriers[recipient.key] = courier
        for courier in before.values():
            courier.stop()

    def signals(self) -> Values:
        """The host.* signals that tell the rules which targets are failing."""
        states = {key: courier.is_failing for key, courier in self.couriers.items()}
        self._failing = {key: self.couriers[key] for key, is_failing in states.items() if is_failing}
        if not self._failing:
            return {} if None in states.values() else {"host.failing_targets": 0}
        problems = [f"{courier.recipient.label}: {courier.error}" for courier in self._failing.values()]
        return {"host.failing_targets": len(problems), "host.delivery_problem": "; ".join(problems)}

    def announce(self, monitor: Monitor) -> bool:
        """Returns whether an alert began or ended."""
        active, over, frame = monitor.engine.alerts, monitor.ended, monitor.frame
        targets = {_LOG: Severity.INFO} | {key: each.recipient.min_severity for key, each in self.couriers.items()}
        self._unsaved_endings = (self._unsaved_endings + over)[-_MOST_UNSAVED:]
        settled = self._repeats.take(active, over, frame)
        resolved = (alert for alert in over if alert.state == State.RESOLVED and alert in settled)
        trials = {alert: self.confirmations.begin(alert, monitor.advise(alert)) for alert in resolved}
        waits = {alert: _waits(alert, monitor) for alert in trials}
        cures = {alert: waits[alert] + ([trial.changes()] if trial else []) for alert, trial in trials.items()}
        self._unsaved_cures |= {alert: cure for alert, cure in cures.items() if cure}
        for notice in (notices := take_notices(active, settled, targets)):
            if notice.resolved and notice.alert not in trials:
                away = notice.alert.repeat.hold if notice.alert.repeat else 0.0
                self._send(notice.target, stayed_away_message(monitor.advise(notice.alert), away, self._host))
            elif notice.resolved:
                ending = (monitor.advise(notice.alert), waits[notice.alert], trials[notice.alert])
                self._send(notice.target, resolved_message(*ending, self._host, frame.time))
            else:
                self._send_start(notice, monitor.advise(notice.alert))
        for alert in take_reminders(active, self._remind_every):
            reminder = firing_message(monitor.advise(alert), (), self._host, "Still: ")
            self._send_to_those_told(alert, reminder)
        self.confirmations.forget(alert for alert in active if alert.state == State.FIRING)
        for verdict in self.confirmations.take_verdicts(frame.time):
            alert = verdict.trial.alert
            self._unsaved_cures[alert] = [f"{verdict.title()}.", *verdict.lines()]
            can_undo = verdict.undo is not None and verdict.trial.restart.changes()
            undo = monitor.advise_undoing(alert, verdict.undo or {}) if can_undo else None
            self._send_to_those_told(alert, verdict_message(monitor.advise(alert), verdict, undo, self._host))
        return bool(notices)

    def send_news(self, message: Message) -> None:
        """A message that is no alert's, such as a digest."""
        wanting = (key for key, each in self.couriers.items() if each.recipient.min_severity != Severity.CRITICAL)
        for target in (_LOG, *wanting):
            self._send(target, message)

    def save(self, active: Sequence[Alert], now: float, force: bool = False) -> None:
        """Saves alerts and messages in one transaction. If it fails, messages still go out; the next call retries."""
        states = [(alert, alert.state.value, len(alert.told)) for alert in active]
        are_timers_due = bool(active) and (force or time.monotonic() - self._saved_at > _SAVE_TIMERS_EVERY)
        couriers = [courier for courier in self.couriers.values() if courier.outbox.has_unsaved]
        has_news = self._unsaved_endings or self._unsaved_cures or couriers
        if states == self._saved_states and not (has_news or are_timers_due):
            return
        with ExitStack() as stack:
            for courier in couriers:
                stack.callback(courier.wake)
                stack.enter_context(courier.outbox.saving())
            with self._database.transaction() as connection:
                save_alerts(connection, [*self._unsaved_endings, *active], now)
                for alert, cure in self._unsaved_cures.items():
                    save_cure(connection, alert, cure)
                for courier in couriers:
                    courier.outbox.write(connection)
        self._unsaved_cures = {}
        self._unsaved_endings, self._saved_states, self._saved_at = [], states, time.monotonic()

    def close(self) -> None:
        deadline = time.monotonic() + _STOP_PATIENCE
        for courier in self.couriers.values():
            courier.stop()
        for courier in self.couriers.values():
            courier.join(deadline)

    def _send_start(self, notice: Notice, finding: FindingReport) -> None:
        alert = notice.alert
        if alert.rule == _DELIVERY_RULE and notice.target in self._failing:
            alert.told.remove(notice.target)  # a target would hear of its own outage only once that is over
            return
        prefix = "Again: " if alert.repeat and alert.repeat.times else ""
        symptoms = [symptom.finding.title for symptom in notice.symptoms]
        self._send(notice.target, firing_message(finding, symptoms, self._host, prefix))

    def _send_to_those_told(self, alert: Alert, message: Message) -> None:
        for target in () if alert.is_silenced else alert.told & {_LOG, *self.couriers}:
            self._send(target, message)

    def _send(self, target: str, message: Message) -> None:
        if target == _LOG:
            level = logging.INFO if message.resolved else _LEVELS[message.severity]
            log.log(level, "%s", "\n  ".join([message.title, *message.body.splitlines()]))
        else:
            hold = message.hold or (0.0 if message.severity == "critical" else self._gather_for)
            self.couriers[target].outbox.add(replace(message, hold=hold), time.time())


def _waits(resolved: Alert, monitor: Monitor) -> list[str]:
    return waits_line(
        resolved.finding.client, resolved.wait, monitor.ledger.waits(resolved)[1] if resolved.wait else None
    )
