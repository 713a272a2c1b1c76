"""Turns the engine's alerts into log lines and outbox rows, and keeps a courier for each target."""

import logging
import time
from collections.abc import Iterable, Mapping, Sequence

from llama_watchdog.advice.alerts import report_alert
from llama_watchdog.engine.alert import Alert
from llama_watchdog.engine.notices import Notice, take_notices
from llama_watchdog.notify.courier import Courier
from llama_watchdog.notify.message import firing_message, resolved_message
from llama_watchdog.notify.targets import Recipient
from llama_watchdog.signals.samples import Launch, Severity, Subject
from llama_watchdog.store.alerts import save_alerts
from llama_watchdog.store.database import Database
from llama_watchdog.store.outbox import Message, enqueue

log = logging.getLogger(__name__)

_LOG = "log"
_LEVELS = {"info": logging.INFO, "warning": logging.WARNING, "critical": logging.CRITICAL}
_SAVE_TIMERS_EVERY = 30.0
_STOP_PATIENCE = 3.0


class Dispatcher:
    def __init__(self, database: Database, host: str) -> None:
        self.couriers: dict[str, Courier] = {}
        self._database = database
        self._host = host
        self._unsaved_messages: list[tuple[str, Message]] = []
        self._unsaved_endings: list[Alert] = []
        self._saved_states: list[tuple[Alert, str, int]] = []
        self._saved_at = time.monotonic()

    def configure(self, recipients: Iterable[Recipient]) -> None:
        before, self.couriers = self.couriers, {}
        for recipient in recipients:
            courier = before.pop(recipient.key) if recipient.key in before else Courier(recipient, self._database)
            courier.recipient = recipient
            self.couriers[recipient.key] = courier
        for courier in before.values():
            courier.stop()

    def announce(self, active: list[Alert], over: list[Alert], launches: Mapping[Subject, Launch], now: float) -> None:
        targets = {_LOG: Severity.INFO} | {
            key: courier.recipient.min_severity for key, courier in self.couriers.items()
        }
        self._unsaved_endings += over
        for notice in take_notices(active, over, targets):
            message = self._word(notice, launches, now)
            if notice.target == _LOG:
                level = logging.INFO if message.resolved else _LEVELS[message.severity]
                log.log(level, "%s", "\n  ".join([message.title, *message.body.splitlines()]))
            else:
                self._unsaved_messages.append((notice.target, message))

    def save(self, active: Sequence[Alert], now: float, force: bool = False) -> None:
        """Alerts and their messages are one transaction. If it fails, the next call has them still."""
        states = [(alert, alert.state.value, len(alert.told)) for alert in active]
        are_timers_due = bool(active) and (force or time.monotonic() - self._saved_at > _SAVE_TIMERS_EVERY)
        if states == self._saved_states and not self._unsaved_endings and not are_timers_due:
            return
        with self._database.transaction() as connection:
            save_alerts(connection, [*self._unsaved_endings, *active], now)
            for target, message in self._unsaved_messages:
                enqueue(connection, target, message, now)
        for target in self.couriers.keys() & dict(self._unsaved_messages):
            self.couriers[target].wake()
        self._unsaved_messages, self._unsaved_endings = [], []
        self._saved_states, self._saved_at = states, time.monotonic()

    def close(self) -> None:
        deadline = time.monotonic() + _STOP_PATIENCE
        for courier in self.couriers.values():
            courier.stop()
        for courier in self.couriers.values():
            courier.join(deadline)

    def _word(self, notice: Notice, launches: Mapping[Subject, Launch], now: float) -> Message:
        finding = report_alert(notice.alert, launches)
        if notice.resolved:
            return resolved_message(finding, self._host, now)
        return firing_message(finding, [symptom.finding.title for symptom in notice.symptoms], self._host)
