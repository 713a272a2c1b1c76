"""CPU time and memory of a program with its children."""

import contextlib
import ctypes
import time

import psutil

_libc = ctypes.CDLL(None)


def own_cpu(process):
    """In seconds, to the nanosecond, with the threads that have ended."""
    clock = ctypes.c_int()
    return 0.0 if _libc.clock_getcpuclockid(process.pid, ctypes.byref(clock)) else time.clock_gettime(clock.value)


def cpu(process):
    total = 0.0
    for each in (process, *process.children(recursive=True)):
        with contextlib.suppress(psutil.Error, OSError):
            times = each.cpu_times()
            total += own_cpu(each) + times.children_user + times.children_system
    return total


def resident(*processes):
    return sum(process.memory_info().rss for process in processes) / 2**20
