"""How a process that is not our child ended. Linux tells from 6.15 on, through a pidfd that was opened in time."""

import contextlib
import os
import struct
import sys

import psutil

from llama_watchdog.collect.files import read_fields

_PIDFD_GET_INFO, _PIDFD_INFO_EXIT = 0xC040FF0B, 1 << 3
_ASKED_TO_STOP = (1, 2, 15)  # SIGHUP, SIGINT and SIGTERM
_INFO = struct.Struct("=Q52xi")  # of struct pidfd_info: `mask` and `exit_code`


def is_running(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() not in (psutil.STATUS_ZOMBIE, psutil.STATUS_DEAD)
    except psutil.Error:
        return False


def _has_terminal(pid: int) -> bool:
    with contextlib.suppress(psutil.Error, AttributeError):  # Windows does not tell
        return psutil.Process(pid).terminal() is not None
    return True


def _kills_for_memory() -> float | None:
    return read_fields("/proc/vmstat").get("oom_kill")


class ExitStatus:
    def __init__(self, pid: int) -> None:
        self._had_terminal, self._kills_before = _has_terminal(pid), _kills_for_memory()
        self._pidfd: int | None = None
        if sys.platform == "linux":
            with contextlib.suppress(OSError, AttributeError):  # some builds of Python lack the call
                self._pidfd = os.pidfd_open(pid)

    def was_killed(self) -> bool:
        """Of a process that has ended without a word. A second Ctrl-C, or a closed terminal, leaves none either."""
        if (status := self.status()) is not None:
            return os.WIFSIGNALED(status) and os.WTERMSIG(status) not in _ASKED_TO_STOP
        return not self._had_terminal or _kills_for_memory() != self._kills_before

    def status(self) -> int | None:
        """As `wait` gives it. None on an older system, and until the parent has reaped the process."""
        if sys.platform != "linux" or (pidfd := self._pidfd) is None:
            return None
        import fcntl

        try:
            mask, status = _INFO.unpack(fcntl.ioctl(pidfd, _PIDFD_GET_INFO, _INFO.pack(_PIDFD_INFO_EXIT, 0)))
        except OSError:
            return None
        return int(status) if mask & _PIDFD_INFO_EXIT else None

    def close(self) -> None:
        pidfd, self._pidfd = self._pidfd, None
        if pidfd is not None:
            os.close(pidfd)
