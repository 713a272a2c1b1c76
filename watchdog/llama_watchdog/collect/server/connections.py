"""Looks at a port's connections on a thread of its own: often while clients come, and not at all otherwise."""

import os
import select
import socket
import threading
import time
from copy import copy

from llama_watchdog.collect.server.exchanges import Exchange, ExchangeTracker
from llama_watchdog.collect.sockets import PortSockets

_OFTEN, _SELDOM = 0.25, 1.0  # seconds between looks. The counters carry their own times, so these bound no error
_ATTENTIVE_FOR = 60.0
_ENOUGH_MARKS = 4  # to tell a stream's pace and its start
_MOST_ENDED = 1000


class Connections:
    """Raises OSError where the system does not tell."""

    def __init__(self, host: str, port: int, largest_poll: int) -> None:
        """A request of up to `largest_poll` bytes has no body, and is somebody's poll."""
        self.sees_endings = False  # not every kernel reports them
        self._follows_replies = self._follows_endings = True
        self._largest_poll = largest_poll
        self._family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._sockets, self._tracker = PortSockets(port), ExchangeTracker()
        self._tracker.skip(self._sockets.open_ones(self._family))
        self._attentive_until = time.monotonic() + _ATTENTIVE_FOR
        self._lock, self._is_closed = threading.Lock(), False
        self._bell, self._ringer = os.pipe()
        threading.Thread(target=self._watch, name=f"the connections of port {port}", daemon=True).start()

    @property
    def has_ended(self) -> bool:
        return bool(self._tracker.ended)

    def in_flight(self) -> list[Exchange]:
        with self._lock:
            if not self._is_closed:
                self._look()
            return [copy(each) for each in self._in_flight()]

    def not_taken(self) -> list[Exchange]:
        """Those that go on, those whose end does not show yet, and those that `take` has still to give."""
        with self._lock:
            if not self._is_closed:
                self._look()
            return self._with_a_body([copy(each) for each in (*self._tracker.open.values(), *self._tracker.ended)])

    def take(self, is_busy: bool) -> tuple[list[Exchange], list[Exchange]]:
        """The exchanges that have ended since the last call, and those that go on."""
        with self._lock:
            was_attentive = time.monotonic() < self._attentive_until
            if self._is_closed or not (is_busy or was_attentive):
                return [], []
            self._look()
            self._tracker.settle(is_busy, time.monotonic())
            ended, self._tracker.ended = self._tracker.ended, []
            if is_busy:
                self._attentive_until = time.monotonic() + _ATTENTIVE_FOR
            if not was_attentive:
                os.write(self._ringer, b".")
            return self._with_a_body(ended), [copy(each) for each in self._in_flight()]

    def look_less(self, is_busy: bool) -> None:
        """From now on it looks only when it is asked, and while the server is busy when a connection ends."""
        with self._lock:
            if not self._is_closed and (self._follows_replies or self._follows_endings != is_busy):
                self._follows_replies, self._follows_endings = False, is_busy
                os.write(self._ringer, b".")

    def close(self) -> None:
        with self._lock:
            if not self._is_closed:
                self._is_closed = True
                os.close(self._ringer)

    def _watch(self) -> None:
        pause: float | None = _OFTEN
        poller = select.poll()
        for source in (self._bell, self._sockets.fileno()):
            poller.register(source, select.POLLIN)
        while True:
            if self._bell in dict(poller.poll(pause and 1000 * pause)):
                os.read(self._bell, 64)
            with self._lock:
                if self._is_closed:
                    break
                self._look()
                pause = self._pause()
                poller.modify(self._sockets.fileno(), select.POLLIN if self._follows_endings else 0)
        os.close(self._bell)
        self._sockets.close()

    def _look(self) -> None:
        # The list comes second, or a connection that ends in between would be taken for a new one.
        endings = self._sockets.ended_ones()
        self.sees_endings = self.sees_endings or bool(endings)
        self._tracker.update(endings + self._sockets.open_ones(self._family), time.monotonic())
        self._tracker.ended = self._with_a_body(self._tracker.ended)[-_MOST_ENDED:]
        if self._tracker.ended:
            self._attentive_until = time.monotonic() + _ATTENTIVE_FOR

    def _pause(self) -> float | None:
        if time.monotonic() > self._attentive_until or not self._follows_replies:
            return None
        known = [len(exchange.marks) >= _ENOUGH_MARKS for exchange in self._in_flight()]
        return _SELDOM if known and all(known) else _OFTEN

    def _in_flight(self) -> list[Exchange]:
        return self._with_a_body([each for each in self._tracker.open.values() if not each.is_whole])

    def _with_a_body(self, exchanges: list[Exchange]) -> list[Exchange]:
        return [exchange for exchange in exchanges if exchange.size > self._largest_poll]
