"""Keeps a watch on the connections of each server's port, from before a launcher has named that server."""

import contextlib
import time
from collections.abc import Callable, Collection, Mapping
from functools import partial

from llama_watchdog.collect.server.address import Address
from llama_watchdog.collect.server.connections import Connections
from llama_watchdog.collect.server.discovery import ServerProcess
from llama_watchdog.collect.sockets import listening_ports
from llama_watchdog.model.evidence import Framing
from llama_watchdog.runtimes.interface import Role

_KEY_HEADER = len("Authorization: Bearer \r\n")
_KEPT_FOR = 10.0  # seconds after its server has gone, in which another may take the port and serve before it is found


class Ports:
    """A launcher may start a model, serve a request and end the model within one tick, so this can ask for a tick."""

    def __init__(self, hurry: Callable[[], None]) -> None:
        self._hurry = hurry
        self._watched: dict[Address, Connections | None] = {}
        self._used_at: dict[Address, float] = {}
        self._looked_at = 0.0
        self._listening: frozenset[int] | None = None
        self._hurried_for: dict[Address, int] = {}  # the last exchange of each child that has no name

    def of(self, process: ServerProcess | None) -> Connections | None:
        return self._watched.get(process.address) if process else None

    def watch(self, processes: Collection[ServerProcess], keys: Mapping[int, str | None]) -> None:
        """`keys` are the API keys that are sent to them, by pid."""
        now = time.monotonic()
        for process in processes:
            self._used_at[process.address] = now
            if process.address not in self._watched:
                connections = self._watched[process.address] = _connect(process, keys.get(process.pid))
                if connections:
                    connections.on_look = partial(self._ask_for_a_name, process.address)
        # The first call without a process still finds its port watched, however long the daemon has rested.
        present = {process.address for process in processes}
        self._close(
            [each for each, at in self._used_at.items() if each not in present and self._looked_at - at > _KEPT_FOR]
        )
        self._looked_at = now

    def close(self) -> None:
        self._close(list(self._watched))

    def _close(self, addresses: list[Address]) -> None:
        for address in addresses:
            del self._used_at[address]
            self._hurried_for.pop(address, None)
            if connections := self._watched.pop(address):
                connections.close()

    def follow_front(self, front: Connections) -> None:
        """While a request waits there, one of its models is about to work, and a port that opens may be that one's."""
        if any(each.is_silent for each in front.in_flight):
            for connections in filter(None, list(self._watched.values())):
                connections.rouse()
            before, self._listening = self._listening, listening_ports()
            if before is None or self._listening - before:
                self._hurry()

    def _ask_for_a_name(self, address: Address, child: Connections) -> None:
        """A front lists a model by the time that it sends it a request."""
        newest = max((each.id for each in child.in_flight), default=None)
        if newest is not None and newest != self._hurried_for.get(address):
            self._hurried_for[address] = newest
            self._hurry()


def _connect(process: ServerProcess, key: str | None) -> Connections | None:
    address, api = process.address, process.runtime.api
    # A container's connections do not show here, and TLS hides where a request begins.
    if address.port is None or address.is_contained or address.tls:
        return None
    framing = api.framing if api and process.role is Role.RUNNER else Framing()
    framing = framing._replace(largest_poll=framing.largest_poll + (_KEY_HEADER + len(key) if key else 0))
    with contextlib.suppress(OSError):
        return Connections(address.host, address.port, framing)
    return None
