"""Drains a stream that blocks, on a thread, so that a reader can take what has come so far."""

import contextlib
import queue
import threading
from collections.abc import Callable, Iterator

_MOST_WAITING = 10_000
_FIRST_WAIT, _PAUSE = 2.0, 0.1


class Pump:
    def __init__(self, produce: Callable[[], Iterator[bytes]]) -> None:
        self.has_ended = False
        self._items: queue.Queue[bytes | None] = queue.Queue(_MOST_WAITING)
        self._is_first = True
        self._closed = False
        threading.Thread(target=self._run, args=(produce,), name="log stream", daemon=True).start()

    def take(self) -> Iterator[bytes]:
        """The first call waits for the stream's history, which ends at its first pause."""
        wait, self._is_first = _FIRST_WAIT if self._is_first else 0.0, False
        with contextlib.suppress(queue.Empty):
            while (item := self._items.get(timeout=wait)) is not None:
                wait = min(wait, _PAUSE)
                yield item
            self.has_ended = True

    def close(self) -> None:
        self._closed = True
        with contextlib.suppress(queue.Empty):
            while True:
                self._items.get_nowait()

    def _run(self, produce: Callable[[], Iterator[bytes]]) -> None:
        try:
            for item in produce():
                if self._closed:
                    break
                self._items.put(item)
        finally:
            self._items.put(None)
