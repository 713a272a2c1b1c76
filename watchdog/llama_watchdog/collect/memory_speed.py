"""How fast the cores read RAM, which sets the pace of a model on the CPU. No system tells this without root."""

import contextlib
import ctypes
import mmap
import time
from concurrent.futures import ThreadPoolExecutor

from llama_watchdog.model.observation import Observation
from llama_watchdog.model.subjects import HOST, Side, Values
from llama_watchdog.model.units import MIB

SIZE = 128 * MIB  # more than a CPU's caches hold
_PIECE = MIB // 2  # each is copied to one place, which stays in the cache, so that only the reading is timed
_TRIES = 3
_MOST_THREADS = 8


class MemorySpeed:
    """Measures once, and only on a machine whose models must run from RAM."""

    def __init__(self) -> None:
        self._values: Values | None = None

    def add_to(self, observation: Observation, may_measure: bool) -> None:
        host = observation.values.get(HOST, {})
        if self._values is None and may_measure and float(host.get("host.memory_available", 0)) > 8 * SIZE:
            gpus = (values for subject, values in observation.values.items() if subject.startswith(Side.GPU))
            if all(gpu.get("gpu.unified_memory") for gpu in gpus):
                self._values = {}
                with contextlib.suppress(OSError):
                    self._values = measure_memory(int(host.get("host.cpu_cores", 1)))
        host |= self._values or {}


def measure_memory(cores: int) -> Values:
    """Takes about a tenth of a second, and gives its memory back."""
    with mmap.mmap(-1, SIZE, access=mmap.ACCESS_COPY) as memory:
        start = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        ctypes.memset(start, 1, SIZE)
        one, together = (_best_rate(start, threads) for threads in (1, min(cores, _MOST_THREADS)))
    return {"host.core_read_rate": round(one, -8), "host.memory_read_rate": round(max(one, together), -8)}


def _best_rate(start: int, threads: int) -> float:
    def read(part: int) -> None:
        target = ctypes.create_string_buffer(_PIECE)
        for address in range(start + part * _PIECE, start + SIZE, threads * _PIECE):
            ctypes.memmove(target, address, _PIECE)

    seconds = []
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(_TRIES):
            began = time.perf_counter()
            list(pool.map(read, range(threads)))
            seconds.append(time.perf_counter() - began)
    return SIZE / min(seconds)
