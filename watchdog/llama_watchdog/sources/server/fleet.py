"""The set of servers being watched, as they start, restart and stop."""

import time
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

from llama_watchdog.config.settings import Server
from llama_watchdog.signals.samples import HOST, BlindSpot, Observation
from llama_watchdog.sources.logs.joiner import Joiner
from llama_watchdog.sources.logs.reader import Position
from llama_watchdog.sources.server.address import is_this_machine
from llama_watchdog.sources.server.blind_spots import log_blind_spots
from llama_watchdog.sources.server.discovery import Scanner, ServerProcess
from llama_watchdog.sources.server.watcher import Watched, Watcher
from llama_watchdog.sources.worker import Worker

_SCAN_FAILS = BlindSpot(HOST, "The processes cannot be listed, so no new server is found.", "Check access to /proc.")


class Fleet:
    def __init__(self, bookmarks: Mapping[str, Position]) -> None:
        self._logs = Joiner(bookmarks)
        self._scanner = Scanner()
        self._scans = Worker("the list of processes", self._scanner.scan)
        self._watchers: dict[object, Watcher] = {}
        self._processes: list[ServerProcess] = []
        self._wanted: list[Watched] = []
        self.configure([], discover=False, interval=2.0, sysfs_root=Path("/sys"))

    def configure(self, servers: list[Server], discover: bool, interval: float, sysfs_root: Path) -> None:
        self._sysfs_root = sysfs_root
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
                self._watchers[watched.identity] = Watcher(watched, self._sysfs_root)
            self._watchers[watched.identity].start(watched, self._interval)

        observation, deadline = Observation(), time.monotonic() + patience
        for watcher in self._watchers.values():
            observation.add(watcher.observe(deadline))
        self._add_logs(observation, patience)
        for point in observation.points:
            if point.is_request:  # one that began and ended between two samples was work too
                observation.values[point.subject]["server.busy"] = True
        if self._scans.failure:
            observation.blind_spots.append(_SCAN_FAILS)
        return observation

    def close(self) -> None:
        self._scans.close()
        self._logs.close()
        for watcher in self._watchers.values():
            watcher.close()

    def _add_logs(self, observation: Observation, patience: float) -> None:
        """Logs are read after the polls, so that a request which those report is in the log already."""
        writers = {watched.subject: watched.writer for watched in self._wanted}
        self._logs.start([writer for writer in writers.values() if writer])
        self._logs.join(observation, time.monotonic() + patience)
        for subject, writer in writers.items():
            observation.blind_spots += log_blind_spots(subject, observation.values[subject], writer is not None)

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
            process = process or _container_behind(server, unclaimed)
            if process:
                unclaimed.remove(process)
            wanted.append(Watched(server.label, server.url, server, process))
        for process in unclaimed if self._discover else ():
            is_taken = any(watched.name == process.name for watched in wanted)
            name = f"{process.name}@{process.address.label}" if is_taken else process.name
            wanted.append(Watched(name, process.address.url, None, process))
        return wanted


def _container_behind(server: Server, processes: list[ServerProcess]) -> ServerProcess | None:
    """A published port does not always show whose it is. One contained server that fits the entry is taken for it."""
    url = urlsplit(server.url)
    contained = [process for process in processes if process.address.is_contained and process.launcher == "direct"]
    if len(contained) != 1 or not is_this_machine(url.hostname or ""):
        return None
    return contained[0] if (server.log or "").startswith("docker:") else None
