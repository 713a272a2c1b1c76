"""What a server's process uses of the machine."""

import contextlib

import psutil

from llama_watchdog.signals.samples import Values, known
from llama_watchdog.signals.units import KIB
from llama_watchdog.sources.files import Rates, read_fields, read_text, to_number

_STOPPED = (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)


class ProcessReader:
    def __init__(self, pid: int) -> None:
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
        return known(values) | (self._paging() if psutil.LINUX else {})

    def _paging(self) -> Values:
        swap = read_fields(f"/proc/{self._pid}/status").get("VmSwap")
        faults = None
        with contextlib.suppress(IndexError):
            faults = to_number((read_text(f"/proc/{self._pid}/stat") or "").rpartition(")")[2].split()[9])
        return known(
            {
                "server.swap": None if swap is None else swap * KIB,
                "server.major_faults": self._rates.of("faults", faults),
                "server.disk_read": self._rates.of("read", read_fields(f"/proc/{self._pid}/io").get("read_bytes")),
            }
        )
