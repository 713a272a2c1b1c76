"""Each process's dedicated and shared GPU memory on Windows, from its performance counters. NVML gives neither."""

import ctypes
import re
from collections import Counter
from typing import Any

from llama_watchdog.collect.gpu.sleep import Demand
from llama_watchdog.collect.programs import program_name
from llama_watchdog.model.observation import BlindSpot, Observation, ProcessUse
from llama_watchdog.model.subjects import HOST

_AS_INTEGER = 0x400
_MORE_DATA = 0x800007D2
_VALID = (0, 1)

_NO_COUNTERS = BlindSpot(
    HOST,
    "Windows has no GPU memory counters here, so spill cannot be seen.",
    "They take Windows 10 1709 or later with a WDDM 2 driver; `lodctr /R` rebuilds them.",
    ("server.vram_spill",),
)


class _Item(ctypes.Structure):
    """PDH_FMT_COUNTERVALUE_ITEM_W."""

    _fields_ = (("name", ctypes.c_wchar_p), ("status", ctypes.c_uint32), ("value", ctypes.c_int64))


class WindowsSource:
    def __init__(self, pdh: Any) -> None:
        self._pdh = pdh
        self._query = ctypes.c_void_p()
        self._counters: dict[str, ctypes.c_void_p] = {}

    def read(self, demand: Demand) -> Observation:
        if not (self._counters or self._open()):
            return Observation(blind_spots=[_NO_COUNTERS])
        if not demand.pids or self._pdh.PdhCollectQueryData(self._query):
            return Observation()
        dedicated, shared = (self._by_pid(counter) for counter in self._counters.values())
        pids = demand.pids & dedicated.keys() & shared.keys()
        uses = {pid: ProcessUse(program_name(pid), dedicated[pid], shared[pid]) for pid in pids}
        return Observation(process_use=uses)

    def _open(self) -> bool:
        if self._pdh.PdhOpenQueryW(None, None, ctypes.byref(self._query)):
            return False
        counters = {name: ctypes.c_void_p() for name in ("Dedicated", "Shared")}
        # The English names work whatever the language of Windows.
        for name, counter in counters.items():
            path = rf"\GPU Process Memory(*)\{name} Usage"
            if self._pdh.PdhAddEnglishCounterW(self._query, path, None, ctypes.byref(counter)):
                self._pdh.PdhCloseQuery(self._query)
                return False
        self._counters = counters
        return True

    def _by_pid(self, counter: ctypes.c_void_p) -> Counter[int]:
        size, count = ctypes.c_uint32(0), ctypes.c_uint32(0)

        def fetch(buffer: object) -> int:
            call = self._pdh.PdhGetFormattedCounterArrayW
            return int(call(counter, _AS_INTEGER, ctypes.byref(size), ctypes.byref(count), buffer)) & 0xFFFFFFFF

        totals: Counter[int] = Counter()
        if fetch(None) == _MORE_DATA and not fetch(buffer := ctypes.create_string_buffer(size.value)):
            for item in (_Item * count.value).from_buffer(buffer):
                # One instance for each adapter: pid_1234_luid_0x..._0x..._phys_0.
                if item.status in _VALID and (match := re.match(r"pid_(\d+)_", item.name or "")):
                    totals[int(match[1])] += item.value
        return totals
