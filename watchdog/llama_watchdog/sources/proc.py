"""Linux's /proc, for the reads that come at every tick. psutil takes several times as long for them."""

import mmap
import os
from typing import NamedTuple

from llama_watchdog.sources.files import read_text


class Stat(NamedTuple):
    name: str  # cut to 15 bytes
    is_stopped: bool
    cpu_seconds: float
    major_faults: int
    resident: int


def read_stat(pid: int) -> Stat | None:
    """None if it is gone."""
    head, _, rest = (read_text(f"/proc/{pid}/stat") or "").rpartition(")")
    fields = rest.split(maxsplit=22)
    if len(fields) < 22 or fields[0] in "ZX":
        return None
    seconds = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
    return Stat(head.partition("(")[2], fields[0] in "Tt", seconds, int(fields[9]), int(fields[21]) * mmap.PAGESIZE)


def read_cpu_ticks() -> tuple[float, float] | None:
    """The time of all CPUs, and the idle part of it."""
    fields = (read_text("/proc/stat") or "").split(maxsplit=9)[1:9]  # a guest's time, which follows, is in `user` too
    ticks = list(map(int, fields))
    return (sum(ticks), ticks[3] + ticks[4]) if len(ticks) == 8 else None


def short_name(pid: int) -> str:
    return read_text(f"/proc/{pid}/comm") or ""


def may_be_llama(pid: int) -> bool:
    return "llama" in short_name(pid).lower()
