"""The set of servers being watched, as they start, restart and stop."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from llama_watchdog.collect.logs.source import LogSource
from llama_watchdog.collect.server.blind_spots import log_blind_spots
from llama_watchdog.collect.server.deaths import Deaths
from llama_watchdog.collect.server.discovery import Scanner, ServerProcess
from llama_watchdog.collect.server.known import KnownServer, behind, children_of, pair_up
from llama_watchdog.collect.server.ports import Ports
from llama_watchdog.collect.server.source import ServerSource
from llama_watchdog.collect.worker import Worker
from llama_watchdog.config.settings import Server
from llama_watchdog.model.bookmarks import Bookmark
from llama_watchdog.model.evidence import Evidence
from llama_watchdog.model.observation import BlindSpot, Observation
from llama_watchdog.model.subjects import HOST
from llama_watchdog.runtimes.interface import Role

_LIST_EVERY = 5  # ticks, while a server works
_SCAN_FAILS = BlindSpot(HOST, "The processes cannot be listed, so no new server is found.", "Check access to /proc.")


class Fleet:
    def __init__(self, bookmarks: Mapping[str, Bookmark], hurry: Callable[[], None]) -> None:
        """Any thread may call `hurry`, to ask for a tick at once."""
        self._hurry, self._is_hurried = hurry, False
        self._ports = Ports(self._ask_for_a_tick)
        self._logs = LogSource(bookmarks)
        self._deaths = Deaths()
        self._scanner = Scanner()
        self._scans = Worker("the list of processes", self._scanner.scan)
        self._sources: dict[object, ServerSource] = {}
        self._processes: list[ServerProcess] = []
        self._direct: list[KnownServer] = []
        self._wanted: list[KnownServer] = []  # those, and the models behind fronts
        self._busy_ticks = 0
        self.configure([], discover=False, interval=2.0, sysfs_root=Path("/sys"))

    def configure(self, servers: list[Server], discover: bool, interval: float, sysfs_root: Path) -> None:
        self._sysfs_root = sysfs_root
        self._servers, self._discover, self._interval = servers, discover, interval
        self._direct = pair_up(self._servers, self._processes, self._discover)

    def rescan(self) -> None:
        self._scanner.rescan()

    def observe(self, patience: float, is_last: bool = False) -> Observation:
        # Even with `discover: false`, a configured server's own process is looked for.
        if self._discover or self._servers:
            self._scan(patience)
        observation = Observation()
        direct = [self._as_it_answers(server) for server in self._direct]
        self._watch_ports(direct)
        self._poll(direct, observation, patience)
        models: list[KnownServer] = []  # which only their fronts' answers tell
        listings = {each.subject: listing for each in direct if (listing := self._sources[each.identity].listing)}
        for front in (server for server in direct if server.role is Role.FRONT):
            loaded = listings[front.subject].models if front.subject in listings else None
            models += behind(front, children_of(front, self._processes), loaded, direct + models)
        self._poll(models, observation, patience)
        self._wanted = direct + models
        self._add_evidence(observation, self._read_logs(observation, patience, is_last), is_last)
        self._deaths.add(models, listings, observation)
        if self._scans.failure:
            observation.blind_spots.append(replace(_SCAN_FAILS, used_to_work=self._scans.has_worked))
        return observation

    def is_at_rest(self) -> bool:
        has_news = (self._discover or self._servers) and (not self._scans.is_idle or self._scanner.has_news())
        if has_news or self._is_hurried:
            return False
        is_waiting = self._logs.is_waiting or self._deaths.is_waiting
        return not is_waiting and all(source.is_at_rest() for source in self._sources.values())

    def close(self) -> None:
        self._scans.close()
        self._logs.close()
        self._ports.close()
        for source in self._sources.values():
            source.close()

    def _watch_ports(self, direct: list[KnownServer]) -> None:
        """Also those of a front's children that it has not listed yet."""
        fronts = (server for server in direct if server.role is Role.FRONT)
        processes = [server.process for server in direct if server.process]
        processes += [child for front in fronts for child in children_of(front, self._processes)]
        self._ports.watch(processes, {server.process.pid: server.api_key for server in direct if server.process})

    def _ask_for_a_tick(self) -> None:
        self._is_hurried = True
        self._hurry()

    def _as_it_answers(self, server: KnownServer) -> KnownServer:
        before = next((each for each in self._wanted if each.name == server.name and each.url == server.url), None)
        runtime = before and not (server.process or before.process) and self._sources[before.identity].answers_as
        return replace(server, answers_as=runtime) if runtime else server

    def _poll(self, servers: list[KnownServer], observation: Observation, patience: float) -> None:
        for server in servers:
            if server.identity not in self._sources:
                self._sources[server.identity] = ServerSource(server, self._sysfs_root)
                self._sources[server.identity].follow(self._ports.of(server.process), self._ports.follow_front)
            children = frozenset(child.pid for child in children_of(server, self._processes))
            log_gives_requests = self._logs.gives_requests(server.subject)
            self._sources[server.identity].start(server, self._interval, log_gives_requests, children)
        deadline = time.monotonic() + patience
        for server in servers:
            observation.add(self._sources[server.identity].observe(deadline))

    def _read_logs(self, observation: Observation, patience: float, is_last: bool) -> list[Evidence]:
        writers = {server.subject: server.writer for server in self._wanted}
        busy = [subject for subject in writers if observation.values[subject].get("server.busy")]
        self._logs.start([writer for writer in writers.values() if writer], busy, is_last)
        logged = self._logs.add_to(observation, time.monotonic() + patience)
        for server in self._wanted:
            values, has_traffic = observation.values[server.subject], self._sources[server.identity].has_traffic
            observation.blind_spots += log_blind_spots(server.subject, values, server.writer is not None, has_traffic)
        return logged

    def _add_evidence(self, observation: Observation, logged: list[Evidence], is_last: bool) -> None:
        """Connections are looked at after the logs are read, so that each record finds its exchange."""
        from_logs = {(each.subject, each.started): each for each in logged}
        local = [(server, server.process) for server in self._wanted if server.process]
        subjects = {process.pid: server.subject for server, process in local}
        at_work = {process.launcher_pid for server, process in local if self._sources[server.identity].is_busy}
        wanted = {server.identity for server in self._wanted}
        for identity, source in list(self._sources.items()):  # one that is gone comes before its successor
            process, is_gone = source.server.process, identity not in wanted
            evidence = source.evidence(process is not None and process.pid in at_work, is_gone, is_last)
            evidence.front = subjects.get(process.launcher_pid or 0) if process else None
            if log := from_logs.pop((evidence.subject, evidence.started), None):
                evidence.records, evidence.log_read_at = log.records, log.log_read_at
            if is_gone:
                self._sources.pop(identity).close()
            elif evidence.shows_work:  # though it began and ended between two ticks
                observation.values[evidence.subject]["server.busy"] = True
            observation.evidence.append(evidence)
        observation.evidence += from_logs.values()

    def _scan(self, patience: float) -> None:
        # Looking for new processes is costly, and a second server can wait a few ticks while the first one works.
        self._busy_ticks = self._busy_ticks + 1 if any(each.is_busy for each in self._sources.values()) else 0
        is_current = self._scans.is_idle and self._scans.result() == self._processes and not self._is_hurried
        if self._is_hurried:
            self._is_hurried = False
            self._scanner.look_at_unbound()
        if is_current and not self._scanner.has_news(of_new_processes=self._busy_ticks % _LIST_EVERY == 0):
            return
        self._scans.start()
        self._scans.wait(time.monotonic() + patience)
        processes = self._scans.result()
        if processes is not None and processes != self._processes:
            self._processes = processes
            self._direct = pair_up(self._servers, self._processes, self._discover)
