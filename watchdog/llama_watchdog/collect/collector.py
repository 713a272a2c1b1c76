"""Asks every source once a tick, at the pace that the servers' work calls for."""

import ctypes
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from llama_watchdog.collect.gpu.nvidia import NvidiaSource
from llama_watchdog.collect.gpu.sleep import Demand
from llama_watchdog.collect.host import HostSource
from llama_watchdog.collect.memory_speed import MemorySpeed
from llama_watchdog.collect.server.endings import Endings
from llama_watchdog.collect.server.fleet import Fleet
from llama_watchdog.collect.worker import Worker
from llama_watchdog.config.settings import Server, Settings
from llama_watchdog.model.bookmarks import Bookmark
from llama_watchdog.model.observation import BlindSpot, Observation
from llama_watchdog.model.subjects import HOST
from llama_watchdog.model.wording import encodable

IDLE_INTERVAL = 30.0
_IDLE_TICKS = 15  # with a short interval, the idle pace shrinks too
_LINGER_TICKS = 3  # so that the last reading before a rest shows the card at rest
# The first tick waits for child processes to start, and no tick follows the last to take what was late.
_LONG_PATIENCE = 3.0

Source = Callable[[Demand], Observation]


def _platform_source() -> tuple[str, Source]:
    """The GPU source of this platform, with its name. The others are not imported, to keep the daemon small."""
    if sys.platform == "win32":
        from llama_watchdog.collect.gpu.windows import WindowsSource
        from llama_watchdog.collect.gpu.windows_adapters import list_adapters
        from llama_watchdog.collect.gpu.windows_counters import Counters

        return "the GPU counters", WindowsSource(Counters(ctypes.WinDLL("pdh")), list_adapters).read
    elif sys.platform == "darwin":  # noqa: RET505 - the type checker goes by these branches
        from llama_watchdog.collect.gpu.apple import AppleSource

        return "the Apple GPU", AppleSource().read
    else:
        from llama_watchdog.collect.gpu.drm import DrmSource

        return "the AMD and Intel drivers", DrmSource().read


class Collector:
    def __init__(
        self,
        bookmarks: Mapping[str, Bookmark],
        reads_idle_hardware: bool = False,
        hurry: Callable[[], None] = lambda: None,
    ) -> None:
        """With `reads_idle_hardware`, every card that is awake is read at each tick, which keeps it awake.

        `hurry` asks for the next observation at once, from any thread.
        """
        self._reads_idle_hardware = reads_idle_hardware
        self._fleet, self._endings = Fleet(bookmarks, hurry), Endings()
        self._nvidia = NvidiaSource()
        self._demand = Demand()
        self._hardware = [
            (self._worker("the host", HostSource().read), "host."),
            (self._worker("the NVIDIA driver", self._nvidia.read), "gpu."),
            (self._worker(*_platform_source()), "gpu."),
        ]
        self._read_at: float | None = None
        self._ticks_at_rest = _LINGER_TICKS
        self._interval, self._sysfs_root = 2.0, Path("/sys")
        self._bandwidths: dict[str, float] = {}
        self._memory_speed = MemorySpeed()

    def configure(self, settings: Settings, servers: list[Server]) -> None:
        self._interval, self._sysfs_root = settings.interval, settings.sysfs_root
        self._bandwidths = settings.bandwidths
        self._fleet.configure(servers, settings.discover, settings.interval, settings.sysfs_root)

    def rescan(self) -> None:
        """Has the next tick look at every process again, not only the new ones."""
        self._fleet.rescan()

    def is_at_rest(self) -> bool:
        """Whether a tick can be skipped: no server has started, ended, stopped or worked, and the GPUs are at rest."""
        return self._ticks_at_rest > _LINGER_TICKS and self._fleet.is_at_rest() and not self._endings.is_waiting

    def observe(self, is_last: bool = False) -> Observation:
        is_first = self._read_at is None
        patience = _LONG_PATIENCE if is_first or is_last else min(0.5, self._interval / 3)
        observation = self._fleet.observe(patience, is_last)
        self._endings.add_crashes(observation)
        servers = [values for values in observation.values.values() if values.get("server.local")]
        loaded = (values for values in servers if values.get("server.state") not in ("loading", "sleeping"))
        pids = frozenset(int(values["server.pid"]) for values in loaded if "server.pid" in values)
        is_busy = any(values.get("server.busy") or values.get("server.state") == "loading" for values in servers)
        # A server that has just appeared counts as work, so that its GPUs are looked up while they are awake.
        has_work = is_busy or (not pids <= self._demand.pids and not is_first)
        self._ticks_at_rest = 0 if has_work else self._ticks_at_rest + 1
        working = self._reads_idle_hardware or self._ticks_at_rest <= _LINGER_TICKS
        pace = self._interval if working else max(self._interval, min(IDLE_INTERVAL, _IDLE_TICKS * self._interval))

        now = time.monotonic()
        must_let_go = (self._demand.working or self._demand.is_first) and not working
        if self._read_at is None or must_let_go or now - self._read_at >= pace - self._interval / 2:
            self._read_at, self._demand = now, Demand(self._sysfs_root, working, pids, is_first)
            for worker, _ in self._hardware:
                worker.start()
        for worker, signals in self._hardware:
            worker.wait(now + patience)
            observation.add(worker.result(max_age=pace + max(2 * self._interval, 2.0)) or _silence(worker, signals))
        # The daemon waits for a moment at which that disturbs no server. A short watch cannot.
        self._memory_speed.add_to(observation, may_measure=bool(pids) and (self._reads_idle_hardware or not is_busy))
        observation.bandwidths = self._bandwidths
        _make_encodable(observation)
        return observation

    def close(self) -> None:
        self._fleet.close()
        self._endings.close()
        for worker, _ in self._hardware:
            worker.close()
        self._nvidia.close()

    def _worker(self, name: str, read: Source) -> Worker[Observation]:
        return Worker(name, lambda: read(self._demand))


def _make_encodable(observation: Observation) -> None:
    for values in (*observation.values.values(), *(point.values for point in observation.points)):
        values.update(
            {name: encodable(each) for name, each in values.items() if type(each) is str and not each.isascii()}
        )


def _silence(worker: Worker[Observation], signals: str) -> Observation:
    problem = f"Reading {worker.name} " + (f"fails with {worker.failure}." if worker.failure else "takes too long.")
    fix = "It is tried again by itself. If this lasts, look for a driver's error in the kernel log."
    return Observation(blind_spots=[BlindSpot(HOST, problem, fix, (signals,), worker.has_worked)])
