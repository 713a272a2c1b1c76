"""What a server's process uses of the machine."""

import contextlib
import math
import os
from collections.abc import Iterable
from pathlib import Path

import psutil

from llama_watchdog.collect.files import CachedRead, Rates, list_folder, read_fields, read_text, to_number
from llama_watchdog.collect.server.cgroup import read_limits
from llama_watchdog.collect.server.efficiency import is_in_efficiency_mode
from llama_watchdog.collect.topology import topology_of
from llama_watchdog.model.subjects import Values, known
from llama_watchdog.model.units import KIB

STOPPED = (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)


class ProcessReader:
    def __init__(self, pid: int, sysfs_root: Path) -> None:
        self._sysfs_root = sysfs_root
        self._pid = pid
        self._process: psutil.Process | None = None
        self._rates = Rates()
        self._topology = topology_of(sysfs_root)
        self._resident = 0.0
        self._slow = CachedRead(lambda: self._paging() | self._limits() | self._placement())

    def read(self) -> Values:
        try:
            process = self._process = self._process or psutil.Process(self._pid)
            with process.oneshot():
                status, times, memory = process.status(), process.cpu_times(), process.memory_info()
        except psutil.Error:
            return {}
        if status == psutil.STATUS_ZOMBIE:
            return {}
        self._resident = memory.rss
        values = {
            "server.stopped": status in STOPPED,
            "server.cpu_usage": self._rates.of("cpu", times.user + times.system),
            "server.memory": memory.rss,
            "server.major_faults": self._rates.of("faults", self._major_faults()),
        }
        return known(values) | (self._slow() if psutil.LINUX else self._off_linux())

    def _off_linux(self) -> Values:
        return known({"server.cpus": psutil.cpu_count(), "server.efficiency_mode": is_in_efficiency_mode(self._pid)})

    def _placement(self) -> Values:
        return self._topology.placement_signals(self._pid, self._resident)

    def _major_faults(self) -> float | None:
        """Read from /proc, since psutil does not count page faults on Linux."""
        fields = (read_text(f"/proc/{self._pid}/stat") or "").rpartition(")")[2].split()
        return to_number(fields[9]) if fields else None

    def _paging(self) -> Values:
        # psutil would get the swap from a walk of the server's page tables, which holds the server up.
        status, read = read_fields(f"/proc/{self._pid}/status"), None
        swap, anonymous = status.get("VmSwap"), status.get("RssAnon")
        with contextlib.suppress(psutil.Error, AttributeError):  # some kernels keep no such counts
            read = psutil.Process(self._pid).io_counters().read_bytes
        return known(
            {
                "server.swap": None if swap is None else swap * KIB,
                "server.own_memory": None if anonymous is None else (anonymous + (swap or 0)) * KIB,
                "server.disk_read": self._rates.of("read", read),
                "server.disk_read_total": read,
            }
        )

    def _limits(self) -> Values:
        """The server's CPU and memory limits, and the share of time that its threads wait for a CPU."""
        values = read_limits(read_text(f"/proc/{self._pid}/cgroup") or "", self._sysfs_root, self._rates)
        tasks = f"/proc/{self._pid}/task"
        ids = list_folder(tasks)
        if allowed := _allowed_cpus(ids):
            cpus = min(len(allowed), math.ceil(float(values.get("server.cpu_quota", len(allowed)))))
            values |= {"server.cpus": cpus} | self._topology.core_signals(allowed, cpus)
        threads = [(read_text(f"{tasks}/{task}/schedstat") or "").split() for task in ids]
        totals = [sum(int(row[column]) for row in threads if len(row) == 3) for column in (0, 1)]
        ran, waited = self._rates.of("ran", totals[0]), self._rates.of("waited", totals[1])
        return values | known({"server.cpu_wait": waited / (ran + waited) if ran and waited is not None else None})


def _allowed_cpus(threads: Iterable[str]) -> set[int]:
    """Those of all threads, since OpenMP pins the main one to a single CPU: at its start, or for good if asked to."""
    allowed: set[int] = set()
    for thread in threads:
        with contextlib.suppress(OSError):  # it has ended
            allowed |= os.sched_getaffinity(int(thread))
    return allowed
