"""The machine's CPU, memory and swap."""

import re
import socket
import sys

import psutil

from llama_watchdog.signals.samples import HOST, BlindSpot, Observation, Values, known
from llama_watchdog.sources.files import Rates, read_text
from llama_watchdog.sources.gpu.sleep import Demand
from llama_watchdog.sources.host_power import PowerReader
from llama_watchdog.sources.programs import Programs

_PLATFORM = {"linux": "linux", "win32": "windows", "darwin": "macos"}.get(sys.platform, "other")
_STALL = re.compile(r"some avg10=(\d+\.\d+)")

# When something is short enough that a rule could want the names of the programs behind it.
_SHORT_STALLS = {"host.memory_stall": 0.01, "host.cpu_stall": 0.05, "host.cpu_usage": 0.8}
_SHORT_OF_MEMORY = 0.15

_NO_PRESSURE = BlindSpot(
    HOST,
    "The kernel does not report memory stalls.",
    "Boot with psi=1 on the kernel command line.",
    ("host.memory_stall",),
)


class HostSource:
    def __init__(self) -> None:
        self._rates = Rates()
        self._fixed = known(
            {
                "host.name": socket.gethostname(),
                "host.platform": _PLATFORM,
                "host.wsl": "microsoft" in (read_text("/proc/sys/kernel/osrelease") or "").lower(),
                "host.cpu_cores": psutil.cpu_count(logical=False),
                "host.cpus": psutil.cpu_count(),
            }
        )
        self._programs = Programs()
        self._power: PowerReader | None = None

    def read(self, demand: Demand) -> Observation:
        if self._power is None or self._power.root != demand.sysfs_root:
            self._power = PowerReader(demand.sysfs_root)
        values = self._fixed | self._cpu() | self._memory() | self._power.read()
        is_short = float(values["host.memory_available"]) < _SHORT_OF_MEMORY * float(values["host.memory_total"])
        is_short = is_short or any(float(values.get(name, 0)) > least for name, least in _SHORT_STALLS.items())
        if is_short and demand.working:
            values |= self._programs.read(demand.pids)
        blind = _PLATFORM == "linux" and "host.memory_stall" not in values
        return Observation({HOST: values}, blind_spots=[_NO_PRESSURE] if blind else [])

    def _cpu(self) -> Values:
        times = psutil.cpu_times()._asdict()
        # Linux counts a guest's time in `user` as well.
        total = sum(seconds for kind, seconds in times.items() if not kind.startswith("guest"))
        idle, whole = self._rates.of("idle", times["idle"] + times.get("iowait", 0)), self._rates.of("total", total)
        usage = min(1.0, max(0.0, 1 - idle / whole)) if whole and idle is not None else None
        return known({"host.cpu_usage": usage, "host.cpu_stall": _stall("cpu"), "host.io_stall": _stall("io")})

    def _memory(self) -> Values:
        memory = psutil.virtual_memory()
        sizes = {"host.memory_total": memory.total, "host.memory_available": memory.available}
        return self._swap() | known({**sizes, "host.memory_stall": _stall("memory")})

    def _swap(self) -> Values:
        try:
            swap = psutil.swap_memory()
        except (OSError, RuntimeError):  # Windows with its performance counters turned off
            return {}
        values: Values = {"host.swap_used": swap.used}
        # Windows gives zeros here, and macOS counts all paging, not only swap.
        if _PLATFORM == "linux":
            values |= known({"host.swap_in": self._rates.of("in", swap.sin)})
            values |= known({"host.swap_out": self._rates.of("out", swap.sout)})
        return values


def _stall(resource: str) -> float | None:
    match = _STALL.match(read_text(f"/proc/pressure/{resource}") or "")
    return float(match[1]) / 100 if match else None
