"""Looks at a port's connections on a thread of its own: often around a request, and not at all while none comes."""

import contextlib
import math
import os
import select
import socket
import threading
import time
from collections.abc import Callable

from llama_watchdog.collect.clients import Clients
from llama_watchdog.collect.server.exchanges import ExchangeTracker
from llama_watchdog.collect.sockets import PortSockets
from llama_watchdog.model.clients import THIS_MACHINE, TOKEN_COUNTER
from llama_watchdog.model.evidence import Exchange, Framing

# Seconds between looks. The counters carry their own times, so a reply needs only a look near each of its ends.
_QUICKEST, _OFTEN, _SELDOM, _RARELY = 0.01, 0.04, 0.25, 0.5
_OF_THE_QUIET = 1 / 8  # of the time since a request came, began to be answered, or ended
_OF_A_REQUEST = 1 / 4
_ATTENTIVE_FOR = 60.0
_MOST_ENDED = 20_000


class Connections:
    """Raises OSError where the system does not tell."""

    def __init__(self, host: str, port: int, framing: Framing) -> None:
        self.framing = framing
        self.sees_endings = False  # not every kernel reports them
        self.has_log = False  # which leaves only each request's arrival and end to be seen
        self.never_rests = False  # for a front, whose CPU time does not show that a request has come
        self.closed_at = 0.0  # when a server last gave the port up
        self.on_look: Callable[[Connections], None] = lambda _: None  # called on this thread
        self.in_flight: list[Exchange] = []  # as of the last look
        self.ended_at = 0.0  # when a reply last seemed to end
        self._family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._sockets, self._clients = PortSockets(port), Clients(port)
        self._tracker = ExchangeTracker(framing, self._name_client)
        self._missed_at = -math.inf  # when a client may have left, unnamed, between two rare looks
        self._tracker.begin(self._sockets.open_ones(self._family))
        self._ended: list[Exchange] = []
        self._changed_at, self._least_pause = time.monotonic(), _OFTEN
        self._attentive_until = time.monotonic() + _ATTENTIVE_FOR
        self._lock, self._is_closed = threading.Lock(), False
        self._bell, self._ringer = os.pipe()
        threading.Thread(target=self._watch, name=f"the connections of port {port}", daemon=True).start()

    @property
    def has_news(self) -> bool:
        return bool(self._ended or self.in_flight)

    @property
    def unanswered(self) -> list[Exchange]:
        """Requests that run or queue."""
        return [each for each in self.in_flight if each.is_silent or each.is_stream]

    def take(self, idle_at: float | None, until: float = math.inf) -> list[Exchange]:
        """Those that have ended since the last call, and those that go on. `idle_at` is None while the server works.

        Those that began at `until` or later are left for the next call.
        """
        if idle_at is None:
            self.rouse()
        with self._lock:
            if self.in_flight or time.monotonic() < self._attentive_until:
                self._look(idle_at)
            found = [each for each in (*self._ended, *self.in_flight) if each.start < until]
            self._ended = [each for each in self._ended if each.start >= until]
            return found if self.sees_endings else []

    def rouse(self) -> None:
        """Work has come, or is about to."""
        with self._lock:
            was_resting, self._attentive_until = (
                time.monotonic() > self._attentive_until,
                time.monotonic() + _ATTENTIVE_FOR,
            )
            if was_resting and not self._is_closed:
                self._changed_at = time.monotonic()
                os.write(self._ringer, b".")

    def end_quiet_replies(self) -> None:
        """For the last look, which cannot wait for the server to be seen idle."""
        with self._lock:
            self._look()
            if any(each.marks for each in self.in_flight):
                time.sleep(_SELDOM)
                self._look()
                self._tracker.end_the_quiet(time.monotonic())

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            os.close(self._ringer)

    def _watch(self) -> None:
        pause: float | None = _QUICKEST
        poller = select.poll()
        for source in (self._bell, self._sockets.fileno()):
            poller.register(source, select.POLLIN)
        while True:
            time.sleep(_QUICKEST)  # so that a flood of endings is read in batches
            if self._bell in dict(poller.poll(pause and 1000 * (pause - _QUICKEST))):
                os.read(self._bell, 64)
            with self._lock:
                if self._is_closed:
                    break
                self._look()
                pause = self._pause()
            with contextlib.suppress(OSError):  # as when no more files can be opened
                self.on_look(self)
        os.close(self._bell)
        self._sockets.close()

    def _look(self, idle_at: float | None = None) -> None:
        # The list comes second, or a connection that ends in between would be taken for a new one.
        endings, tracker = self._sockets.ended_ones(), self._tracker
        self.sees_endings = self.sees_endings or bool(endings)
        self.closed_at = max([self.closed_at, *(each.time for each in endings if not any(each.client))])  # a listener's
        tracker.update(endings + self._sockets.open_ones(self._family), time.monotonic())
        if idle_at is not None:
            tracker.settle(idle_at)
        ended, tracker.ended = self._with_a_body(tracker.ended), []
        self.in_flight = self._with_a_body(list(tracker.open.values()))
        self._ended += ended[: _MOST_ENDED - len(self._ended)]
        self.ended_at = max(
            [self.ended_at, *(each.end for each in (*ended, *self.in_flight) if each.is_over or each.is_whole)]
        )
        begun = (each.start if each.is_silent else each.marks[0].time for each in self.in_flight)
        self._changed_at = max([self._changed_at, self.ended_at, *begun])
        if ended:
            if any(each.client in THIS_MACHINE and _QUICKEST < each.end - each.start < _RARELY for each in ended):
                self._missed_at = time.monotonic()
            shortest = min(0.0 if each.after_gap else each.end - each.start for each in ended)
            self._least_pause = min(_OFTEN, max(_QUICKEST, _OF_A_REQUEST * shortest))
        self._attentive_until = max(self._attentive_until, self._changed_at + _ATTENTIVE_FOR)

    def _name_client(self, client: bytes) -> str:
        return self._clients.name(client[:-2], int.from_bytes(client[-2:]))

    def _pause(self) -> float | None:
        now = time.monotonic()
        if now > self._attentive_until:
            return _RARELY if self.never_rests else None
        if self.has_log and now - self._missed_at > _ATTENTIVE_FOR:
            return _RARELY
        if self.framing.always_streams and any(each.marks and now - each.end < _SELDOM for each in self.in_flight):
            return _OFTEN  # its connection stays open, and the next reply may begin right after this one
        return min(_SELDOM, max(self._least_pause, _OF_THE_QUIET * (now - self._changed_at)))

    def _with_a_body(self, exchanges: list[Exchange]) -> list[Exchange]:
        """A shorter request is somebody's poll."""
        large = (each for each in exchanges if each.size is None or each.size > self.framing.largest_poll)
        return [each for each in large if each.client != TOKEN_COUNTER]
