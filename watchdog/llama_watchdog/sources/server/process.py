"""What a server's process uses of the machine."""

import contextlib
import math
import time
from pathlib import Path

import psutil

from llama_watchdog.signals.samples import Values, known
from llama_watchdog.signals.units import KIB
from llama_watchdog.sources.files import Rates, read_fields, read_text, to_number
from llama_watchdog.sources.server.cgroup import read_limits

_IDLE_CORES = 0.01
_LIMITS_STAND_FOR = 30.0
_STOPPED = (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)


class ProcessReader:
    def __init__(self, pid: int, sysfs_root: Path) -> None:
        self._sysfs_root = sysfs_root
        self._limits: Values = {}
        self._limits_read_at = float("-inf")
        self._pid = pid
        self._process: psutil.Process | None = None
        self._rates = Rates()

    def read(self) -> Values:
        try:
            process = self._process = self._process or psutil.Process(self._pid)
            with process.oneshot():
                times = process.cpu_times()
                values = {
                    "server.stopped": process.status() in _STOPPED,
                    "server.cpu_usage": self._rates.of("cpu", times.user + times.system),
                    "server.memory": process.memory_info().rss,
                }
        except psutil.Error:
            return {}
        if not psutil.LINUX:
            return known({**values, "server.cpus": psutil.cpu_count()})
        is_working = float(values["server.cpu_usage"] or 0) > _IDLE_CORES
        if is_working or time.monotonic() - self._limits_read_at > _LIMITS_STAND_FOR:
            self._limits, self._limits_read_at = self._cpu_share(process), time.monotonic()
        return known(values) | self._paging() | self._limits

    def _paging(self) -> Values:
        status, read = read_fields(f"/proc/{self._pid}/status"), read_fields(f"/proc/{self._pid}/io").get("read_bytes")
        swap, anonymous = status.get("VmSwap"), status.get("RssAnon")
        faults = None
        with contextlib.suppress(IndexError):
            faults = to_number((read_text(f"/proc/{self._pid}/stat") or "").rpartition(")")[2].split()[9])
        return known(
            {
                "server.swap": None if swap is None else swap * KIB,
                "server.own_memory": None if anonymous is None else (anonymous + (swap or 0)) * KIB,
                "server.major_faults": self._rates.of("faults", faults),
                "server.disk_read": self._rates.of("read", read),
                "server.disk_read_total": read,
            }
        )

    def _cpu_share(self, process: psutil.Process) -> Values:
        """How much CPU it may have, and how long it waits for it."""
        values = read_limits(read_text(f"/proc/{self._pid}/cgroup") or "", self._sysfs_root, self._rates)
        with contextlib.suppress(psutil.Error):
            allowed = len(process.cpu_affinity() or ())
            values["server.cpus"] = min(allowed, math.ceil(float(values.get("server.cpu_quota", allowed))))
        threads = [(read_text(path) or "").split() for path in Path(f"/proc/{self._pid}/task").glob("*/schedstat")]
        totals = [sum(int(row[column]) for row in threads if len(row) == 3) for column in (0, 1)]
        ran, waited = self._rates.of("ran", totals[0]), self._rates.of("waited", totals[1])
        return values | known({"server.cpu_wait": waited / (ran + waited) if ran and waited is not None else None})
