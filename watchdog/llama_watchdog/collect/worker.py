"""Runs a source's reads on a thread of its own, so that a source which fails or hangs holds up no other."""

import logging
import math
import queue
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

log = logging.getLogger(__name__)

Result = TypeVar("Result")


def drain(results: deque[Result]) -> list[Result]:
    """Takes what another thread has appended so far."""
    return [results.popleft() for _ in range(len(results))]


class Worker(Generic[Result]):
    def __init__(self, name: str, read: Callable[[], Result]) -> None:
        self.name = name
        self.failure: str | None = None
        self.has_worked = False
        self._read = read
        self._latest: tuple[float, Result] | None = None
        self._orders: queue.SimpleQueue[bool] = queue.SimpleQueue()  # true to read, false to end
        self._reading = threading.Lock()  # held from `start` until the read ends
        self._just_started = False
        # A daemon thread, because a read that is stuck in the kernel must not keep the process from exiting.
        threading.Thread(target=self._run, name=name, daemon=True).start()

    @property
    def is_idle(self) -> bool:
        return not self._reading.locked()

    def start(self) -> None:
        """Begins a read, unless the last read is still going."""
        if self._reading.acquire(blocking=False):
            self._just_started = True
            self._orders.put(True)

    def wait(self, deadline: float) -> None:
        """Waits for a read that has just begun. A read that has already missed a deadline is not waited for again."""
        if self._just_started:
            self._just_started = False
            if self._reading.acquire(timeout=max(0.0, deadline - time.monotonic())):
                self._reading.release()

    def result(self, max_age: float = math.inf) -> Result | None:
        latest = self._latest
        return latest[1] if latest and time.monotonic() - latest[0] <= max_age else None

    def close(self) -> None:
        self._orders.put(False)

    def _run(self) -> None:
        while self._orders.get():
            try:
                result = self._read()
                self._latest, self.failure, self.has_worked = (time.monotonic(), result), None, True
            except Exception as error:
                # Only the type is kept: the message could quote a reply or a command line.
                if self.failure is None:
                    log.warning("Reading %s failed with %s", self.name, type(error).__name__)
                self._latest, self.failure = None, type(error).__name__
            self._reading.release()
