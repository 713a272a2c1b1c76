"""The work on the history that is done beside the tick, on the scheduler's threads."""

import time
from collections import deque

from llama_watchdog.config.settings import Settings
from llama_watchdog.daemon.digests import Digests
from llama_watchdog.daemon.troubles import Troubles
from llama_watchdog.pipeline.experience import Experience
from llama_watchdog.store.database import Database
from llama_watchdog.store.history import History
from llama_watchdog.store.outbox import Message
from llama_watchdog.store.retention import keep_bounded


class Housekeeping:
    def __init__(
        self, database: Database, experience: Experience, troubles: Troubles, settings: Settings, host: str
    ) -> None:
        self.settings = settings
        self.history = History(database)
        self.due_digests: deque[Message] = deque()  # for the tick to send
        self._database, self._experience, self._troubles = database, experience, troubles
        self._digests = Digests(database, host)

    def save_history(self) -> None:
        with self._troubles.reporting("save history"):
            self.history.save()

    def save_and_retry(self) -> None:
        """While the disk fails, each task is tried often, so that its trouble is over soon after the cause."""
        if self._troubles.has_failed_tasks:
            self.tidy_up()
        else:
            self.save_history()

    def tidy_up(self) -> None:
        self.save_history()
        self._experience.recall_chats()
        with self._troubles.reporting("bound the history"):
            keep_bounded(self._database, time.time(), self.settings.max_history_size)
        with self._troubles.reporting("make the digest"):
            if self.settings.digest and (digest := self._digests.take(self.settings.digest, time.time())):
                self.due_digests.append(digest)
