"""Asks every source once a tick, at the pace that the servers' work calls for."""

import time
from collections.abc import Mapping

from llama_watchdog.config.settings import Server, Settings
from llama_watchdog.signals.samples import HOST, BlindSpot, Observation
from llama_watchdog.sources.gpu.nvidia import NvidiaSource
from llama_watchdog.sources.host import HostSource
from llama_watchdog.sources.logs.reader import Position
from llama_watchdog.sources.server.fleet import Fleet
from llama_watchdog.sources.worker import Worker

IDLE_INTERVAL = 30.0
_IDLE_TICKS = 15  # with a short interval, the idle pace shrinks too
_LINGER_TICKS = 3  # so that the last reading before a rest shows the card at rest
_FIRST_PATIENCE = 3.0  # the first tick waits for children to start, so that the first status is whole


class Collector:
    def __init__(self, bookmarks: Mapping[str, Position]) -> None:
        self._fleet = Fleet(bookmarks)
        self._nvidia = NvidiaSource()
        self._hardware = {
            "host.": Worker("the host", HostSource().read),
            "gpu.": Worker("the NVIDIA driver", self._nvidia.read),
        }
        self._hardware_read_at: float | None = None
        self._ticks_at_rest = 0
        self._interval = 2.0

    def configure(self, settings: Settings, servers: list[Server]) -> None:
        self._interval = settings.interval
        self._fleet.configure(servers, settings.discover, settings.interval)

    def rescan(self) -> None:
        """Has the next tick look at every process again, not only the new ones."""
        self._fleet.rescan()

    def observe(self) -> Observation:
        patience = _FIRST_PATIENCE if self._hardware_read_at is None else min(0.5, self._interval / 3)
        observation = self._fleet.observe(patience)
        self._ticks_at_rest = 0 if _any_local_work(observation) else self._ticks_at_rest + 1
        pace = self._interval if self._ticks_at_rest <= _LINGER_TICKS else self._idle_pace()

        now = time.monotonic()
        if self._hardware_read_at is None or now - self._hardware_read_at >= pace - self._interval / 2:
            self._hardware_read_at = now
            for worker in self._hardware.values():
                worker.start()
        for signals, worker in self._hardware.items():
            worker.wait(now + patience)
            observation.add(worker.result(max_age=pace + max(2 * self._interval, 2.0)) or _silence(worker, signals))
        return observation

    def close(self) -> None:
        self._fleet.close()
        for worker in self._hardware.values():
            worker.close()
        self._nvidia.close()

    def _idle_pace(self) -> float:
        return max(self._interval, min(IDLE_INTERVAL, _IDLE_TICKS * self._interval))


def _any_local_work(observation: Observation) -> bool:
    return any(
        values.get("server.local") and (values.get("server.busy") or values.get("server.state") == "loading")
        for values in observation.values.values()
    )


def _silence(worker: Worker[Observation], signals: str) -> Observation:
    problem = f"Reading {worker.name} " + (f"fails with {worker.failure}." if worker.failure else "takes too long.")
    return Observation(blind_spots=[BlindSpot(HOST, problem, "It is tried again by itself.", (signals,))])
