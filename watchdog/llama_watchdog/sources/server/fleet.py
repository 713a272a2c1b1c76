"""The set of servers being watched, as they start, restart and stop."""

import time

from llama_watchdog.config.settings import Server
from llama_watchdog.signals.samples import HOST, BlindSpot, Observation
from llama_watchdog.sources.server.discovery import Scanner, ServerProcess
from llama_watchdog.sources.server.watcher import Watched, Watcher
from llama_watchdog.sources.worker import Worker

_SCAN_FAILS = BlindSpot(HOST, "The processes cannot be listed, so no new server is found.", "Check access to /proc.")


class Fleet:
    def __init__(self) -> None:
        self._scanner = Scanner()
        self._scans = Worker("the list of processes", self._scanner.scan)
        self._watchers: dict[object, Watcher] = {}
        self._processes: list[ServerProcess] = []
        self._wanted: list[Watched] = []
        self.configure([], discover=False, interval=2.0)

    def configure(self, servers: list[Server], discover: bool, interval: float) -> None:
        self._servers, self._discover, self._interval = servers, discover, interval
        self._wanted = self._pair_up()

    def rescan(self) -> None:
        self._scanner.rescan()

    def observe(self, patience: float) -> Observation:
        # Even with `discover: false`, a configured server's own process is looked for.
        if self._discover or self._servers:
            self._scan(patience)
        identities = {watched.identity for watched in self._wanted}
        for identity in self._watchers.keys() - identities:
            self._watchers.pop(identity).close()
        for watched in self._wanted:
            if watched.identity not in self._watchers:
                self._watchers[watched.identity] = Watcher(watched)
            self._watchers[watched.identity].start(watched, self._interval)

        observation, deadline = Observation(), time.monotonic() + patience
        for watcher in self._watchers.values():
            observation.add(watcher.observe(deadline))
        if self._scans.failure:
            observation.blind_spots.append(_SCAN_FAILS)
        return observation

    def close(self) -> None:
        self._scans.close()
        for watcher in self._watchers.values():
            watcher.close()

    def _scan(self, patience: float) -> None:
        self._scans.start()
        self._scans.wait(time.monotonic() + patience)
        processes = self._scans.result(max_age=float("inf"))
        if processes is not None and processes != self._processes:
            self._processes = processes
            self._wanted = self._pair_up()

    def _pair_up(self) -> list[Watched]:
        wanted, unclaimed = [], list(self._processes)
        for server in self._servers:
            process = next((process for process in unclaimed if process.address.serves(server.url)), None)
            if process:
                unclaimed.remove(process)
            wanted.append(Watched(server.label, server.url, server, process))
        for process in unclaimed if self._discover else ():
            is_taken = any(watched.name == process.name for watched in wanted)
            name = f"{process.name}@{process.address.label}" if is_taken else process.name
            wanted.append(Watched(name, process.address.url, None, process))
        return wanted
