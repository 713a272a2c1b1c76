"""Has each call read once it has ended, on a thread of its own, so that the relay never waits."""

import logging
import math
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from llama_watchdog.collect.clients import Clients
from llama_watchdog.model.clients import is_address
from llama_watchdog.model.evidence import Relayed
from llama_watchdog.trace.call import Call
from llama_watchdog.trace.prompts import NoPromptError
from llama_watchdog.trace.reader import Reader, Traced
from llama_watchdog.trace.target import Target

log = logging.getLogger(__name__)

MOST_REQUESTS = 5000
_NEIGHBOURS = 64
_TO_PASS, _MOST_WAITING = 0.015, 32 * 2**20  # seconds that the relay needs for a request, and bytes that may wait
_NAME_EVERY = 1.0  # seconds; finding the program takes as long as relaying a request


class Tracer:
    def __init__(self, target: Target, port: int, command: str | None, on_traced: Callable[[Relayed], None]) -> None:
        """`port` is the relay's. `command` names the client where its connection does not."""
        self.requests: deque[Traced] = deque(maxlen=MOST_REQUESTS)
        self.count = 0
        self._on_traced = on_traced
        self._thread, self._reader, self._clients = ThreadPoolExecutor(1, "trace"), Reader(target), Clients(port)
        self._client, self._named_at = command, -math.inf
        self._calls: deque[Call] = deque(maxlen=_NEIGHBOURS)

    def on_start(self, call: Call) -> None:
        self._calls.append(call)
        if call.peer and call.start > self._named_at + _NAME_EVERY:
            self._named_at = call.start
            self._thread.submit(self._name_client, call.peer)

    def on_end(self, call: Call) -> None:
        self._thread.submit(self._take, call, [each for each in self._calls if each is not call])

    def close(self) -> None:
        self._thread.shutdown()
        self._reader.close()

    def _name_client(self, peer: tuple[str, int]) -> None:
        name = self._clients.name(*peer)
        self._client = self._client if self._client and is_address(name) else name

    def _let_the_next_call_pass(self, call: Call) -> None:
        """An agent's next request follows at once, and Python runs one thread at a time."""
        while (left := max(call.end, self._calls[-1].start) + _TO_PASS - time.monotonic()) > 0:
            waiting = [each.held for each in list(self._calls) if each.end < math.inf and each.held]
            if len(waiting) > _NEIGHBOURS / 2 or sum(waiting) > _MOST_WAITING:
                return
            time.sleep(left)

    def _take(self, call: Call, others: list[Call]) -> None:
        self._let_the_next_call_pass(call)
        try:
            traced = self._reader.read(call, others, self._client)
        except NoPromptError:
            return
        except Exception as error:  # its text could quote the prompt
            log.error("A request was relayed, but reading it failed with %s", type(error).__name__)
            return
        self.requests.append(traced)
        self.count += 1
        self._on_traced(traced.relayed)
