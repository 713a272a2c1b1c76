"""The machine's CPU, memory and swap."""

import re
import socket
import sys
import time
from collections import Counter

import psutil

from llama_watchdog.signals.samples import HOST, BlindSpot, Observation, Values, known
from llama_watchdog.signals.units import BYTES, format_value
from llama_watchdog.sources.files import Rates, read_text

_PLATFORM = {"linux": "linux", "win32": "windows", "darwin": "macos"}.get(sys.platform, "other")
_STALL = re.compile(r"some avg10=(\d+\.\d+)")

# Listing every process is the dearest read here, so it waits until a rule could want the answer.
_SCAN_EVERY = 20.0
_SCAN_ABOVE_STALL = 0.01
_SCAN_BELOW_AVAILABLE = 0.15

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
                "host.cpu_cores": psutil.cpu_count(logical=False),
            }
        )
        self._top_memory: tuple[float, str] | None = None

    def read(self) -> Observation:
        values = self._fixed | self._cpu() | self._memory()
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
        memory, stall = psutil.virtual_memory(), _stall("memory")
        is_short = (stall or 0) > _SCAN_ABOVE_STALL or memory.available < _SCAN_BELOW_AVAILABLE * memory.total
        return self._swap() | known(
            {
                "host.memory_total": memory.total,
                "host.memory_available": memory.available,
                "host.memory_stall": stall,
                "host.top_memory": self._largest_programs() if is_short else None,
            }
        )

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

    def _largest_programs(self) -> str:
        if self._top_memory is None or time.monotonic() - self._top_memory[0] > _SCAN_EVERY:
            sizes: Counter[str] = Counter()
            for process in psutil.process_iter(["name", "memory_info"]):
                if process.info["memory_info"] and process.info["name"]:
                    sizes[process.info["name"]] += process.info["memory_info"].rss
            names = (f"{name} ({format_value(size, BYTES)})" for name, size in sizes.most_common(3))
            self._top_memory = (time.monotonic(), ", ".join(names))
        return self._top_memory[1]


def _stall(resource: str) -> float | None:
    match = _STALL.match(read_text(f"/proc/pressure/{resource}") or "")
    return float(match[1]) / 100 if match else None
