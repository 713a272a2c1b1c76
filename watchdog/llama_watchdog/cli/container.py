"""Keeps a container alive until the server's last words are out. The kernel kills all in it when its PID 1 ends."""

import contextlib
import ctypes
import os
import select
import signal
import sys
from pathlib import Path
from typing import NoReturn

import psutil

# Each of these ends as soon as the program that it waits for.
_ENTRY_POINTS = (
    "sh",
    "ash",
    "bash",
    "dash",
    "tini",
    "tini-static",
    "docker-init",
    "podman-init",
    "dumb-init",
    "catatonit",
)
_LONGEST_RELAY = 5.0  # a child of the server's may hold its output open
_SET_PARENT_DEATH_SIGNAL = 1


def is_main_program() -> bool:
    """Whether this process is a container's PID 1, or that only waits for it."""
    if sys.platform != "linux":
        return False
    with contextlib.suppress(psutil.Error):
        parents = [] if os.getpid() == 1 else psutil.Process().parents()
        first = parents[-1].pid if parents else os.getpid()
        return first == 1 and all(_program(parent) in _ENTRY_POINTS for parent in parents)
    return False


def _program(process: psutil.Process) -> str:
    """A script's own name says nothing of its interpreter."""
    return Path("".join(process.cmdline()[:1])).name


if sys.platform != "win32":
    _PASSED_ON = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGTSTP, signal.SIGCONT}

    def stay_behind() -> None:
        """Returns in a child, which is to fork the relay and become the server. The parent ends after both."""
        ended, held_by_relay = os.pipe()  # the server's end closes at its exec
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {*_PASSED_ON, signal.SIGCHLD})
        if server := os.fork():
            os.close(held_by_relay)
            status = _wait_for(server)
            select.select([ended], [], [], _LONGEST_RELAY)
            _exit_with(status)
        # Out of our group, or a Ctrl-C would reach it twice, and the second ends it at once.
        os.setsid()
        ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def _wait_for(server: int) -> int:
        while True:
            number = signal.sigwait({*_PASSED_ON, signal.SIGCHLD})
            if number != signal.SIGCHLD:
                _pass_on(number, server)
            while (child := os.waitpid(-1, os.WNOHANG))[0]:  # PID 1 inherits every orphan
                if child[0] == server:
                    return child[1]

    def _pass_on(number: int, server: int) -> None:
        is_ctrl_z = number == signal.SIGTSTP
        if is_ctrl_z and os.getpid() == 1:  # no shell would wake it
            return
        try:
            os.killpg(server, signal.SIGSTOP if is_ctrl_z else number)
        except ProcessLookupError:  # it has no group of its own yet
            os.kill(server, number)
        if is_ctrl_z:
            os.kill(os.getpid(), signal.SIGSTOP)

    def _exit_with(status: int) -> NoReturn:
        """A signal becomes the status that a shell or Docker gives it."""
        code = os.waitstatus_to_exitcode(status)
        os._exit(code if code >= 0 else 128 - code)
