"""Empties one target's outbox on a thread of its own, so that a dead target delays no other."""

import logging
import sqlite3
import threading
import time
from collections.abc import Iterable
from functools import partial
from typing import Any

from llama_watchdog.config.settings import DESKTOP
from llama_watchdog.notify import services
from llama_watchdog.notify.desktop import Desktop
from llama_watchdog.notify.errors import DeliveryError, NoDesktopError
from llama_watchdog.notify.targets import Recipient
from llama_watchdog.store.database import Database
from llama_watchdog.store.outbox import Message, Outbox

log = logging.getLogger(__name__)

FIRST_RETRY, LAST_RETRY = 2.0, 600.0


class Courier:
    def __init__(self, recipient: Recipient, database: Database) -> None:
        self.recipient = recipient
        self.waiting = 0
        self.error: str | None = None
        self.last_sent: float | None = None
        self._outbox = Outbox(database, recipient.key)
        self._send = Desktop().send if recipient.url == DESKTOP else partial(services.send, recipient.url)
        self._wake = threading.Event()
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name=recipient.label, daemon=True)
        self._thread.start()

    def wake(self) -> None:
        self._wake.set()

    def stop(self) -> None:
        self._stopping = True
        self._wake.set()

    def join(self, deadline: float) -> None:
        """Gives a send under way the time to be recorded, so that the next start need not repeat it."""
        self._thread.join(max(0.0, deadline - time.monotonic()))

    def _run(self) -> None:
        retry_after: float | None = None
        while not self._stopping:
            try:
                emptied = self._deliver_all()
            except sqlite3.Error as error:
                self.error, emptied = f"the outbox cannot be used: {error}", False
            retry_after = None if emptied else min(LAST_RETRY, retry_after * 2 if retry_after else FIRST_RETRY)
            self._wake.wait(retry_after)
            self._wake.clear()

    def _deliver_all(self) -> bool:
        """In order, so that an alert's end never overtakes its start."""
        rows = self._outbox.waiting()
        self.waiting = len(rows)
        for row, message in rows:
            if self._stopping or not self._deliver(row, message):
                return False
            self.waiting -= 1
        return True

    def _deliver(self, row: int, message: Message) -> bool:
        try:
            self._send(message)
        except DeliveryError as error:
            is_dropped = self.recipient.optional and isinstance(error, NoDesktopError)
            if not is_dropped and self.error != str(error):
                log.warning("Cannot notify %s, and will try again: %s", self.recipient.label, error)
            self.error = str(error)
            self._outbox.note_attempt(row, self.error, time.time() if is_dropped else None)
            return is_dropped
        self.error, self.last_sent = None, time.time()
        self._outbox.note_attempt(row, None, self.last_sent)
        return True


def delivery_status(couriers: Iterable[Courier]) -> list[dict[str, Any]]:
    return [
        {
            "target": courier.recipient.label,
            "min_severity": courier.recipient.min_severity.value,
            "waiting": courier.waiting,
            "error": courier.error,
            "last_sent": courier.last_sent,
        }
        for courier in couriers
    ]
