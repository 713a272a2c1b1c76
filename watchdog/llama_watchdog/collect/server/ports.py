"""Keeps a watch on the connections of each server's port, from before a launcher has named that server."""

import contextlib
from collections.abc import Callable, Collection, Mapping
from functools import partial

from llama_watchdog.collect.server.connections import Connections
from llama_watchdog.collect.server.discovery import ServerProcess
from llama_watchdog.collect.sockets import listening_ports
from llama_watchdog.model.evidence import Framing
from llama_watchdog.runtimes.interface import Role

_KEY_HEADER = len("Authorization: Bearer \r\n")


class Ports:
    """A launcher may start a model, serve a request and end the model within one tick, so this can ask for a tick."""

    def __init__(self, hurry: Callable[[], None]) -> None:
        self._hurry = hurry
        self._watched: dict[int, Connections | None] = {}  # by pid
        self._listening: frozenset[int] | None = None
        self._hurried_for: dict[int, int] = {}  # the last exchange of each child that has no name

    def of(self, process: ServerProcess | None) -> Connections | None:
        return self._watched.get(process.pid) if process else None

    def watch(self, processes: Collection[ServerProcess], keys: Mapping[int, str | None]) -> None:
        """`keys` are the API keys that are sent to them, by pid."""
        for process in (each for each in processes if each.pid not in self._watched):
            connections = self._watched[process.pid] = _connect(process, keys.get(process.pid))
            if connections:
                connections.on_look = partial(self._ask_for_a_name, process.pid)

    def keep_only(self, processes: Collection[ServerProcess]) -> None:
        for pid in self._watched.keys() - {process.pid for process in processes}:
            self._hurried_for.pop(pid, None)
            if connections := self._watched.pop(pid):
                connections.close()

    def look_for_children(self, front: Connections) -> None:
        """While a request waits at a front, a port that opens may be its model's."""
        if any(each.is_silent for each in front.in_flight):
            before, self._listening = self._listening, listening_ports()
            if before is None or self._listening - before:
                self._hurry()

    def _ask_for_a_name(self, pid: int, child: Connections) -> None:
        """A front lists a model by the time that it sends it a request."""
        newest = max((each.id for each in child.in_flight), default=None)
        if newest is not None and newest != self._hurried_for.get(pid):
            self._hurried_for[pid] = newest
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
