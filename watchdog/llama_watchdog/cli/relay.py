"""Starts a server so that its output goes where it would have gone, and past a keeper."""

import contextlib
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from llama_watchdog.cli import container

Take = Callable[[bytes], bool]  # says whether the server has started
Edit = Callable[[bytes], bytes]

_CHUNK = 2**16
_PATIENCE = 0.1  # for the rest of a line, before its start is shown
# A server that fails to start exits without waiting for the thread that writes its log. Were the relay to wake at each
# line, it would take that thread's CPU, and the last error would often never be written.
_PAUSE_AT_START = 0.02


@dataclass
class _Channel:
    """One of the server's outputs."""

    target: int
    edit: Edit | None  # of each line, on its way to the target
    unfinished: bytes = b""
    shown: int = 0  # how much of that has been passed on

    def relay(self, data: bytes) -> bytes:
        """Passes the data on, and returns the lines that it completes."""
        whole, newline, self.unfinished = (self.unfinished + data).rpartition(b"\n")
        lines = whole + newline
        if not self.edit:
            _write(self.target, data)
        elif lines:
            first, *others = lines.splitlines(keepends=True)
            start = first if self.shown else self.edit(first)
            _write(self.target, b"".join([start, *map(self.edit, others)])[self.shown :])
            self.shown = 0
        if len(self.unfinished) > _CHUNK:  # a prompt, or a progress bar
            self.show_unfinished()
            self.unfinished, self.shown = self.unfinished[:_CHUNK], _CHUNK
        return lines

    @property
    def is_holding_back(self) -> bool:
        return self.edit is not None and len(self.unfinished) > self.shown and self.edit(self.unfinished) != b""

    def show_unfinished(self) -> None:
        if self.is_holding_back:
            _write(self.target, self.unfinished[self.shown :])
            self.shown = len(self.unfinished)


def _write(target: int, data: bytes) -> None:
    """An output that is gone or full must not stop the server."""
    with contextlib.suppress(OSError):
        while data:
            try:
                data = data[os.write(target, data) :]
            except BlockingIOError:
                select.select([], [target], [])


def _read(source: int) -> bytes:
    try:
        return os.read(source, _CHUNK)
    except OSError:  # as a pseudo-terminal ends
        return b""


def _keep(take: Take, lines: bytes) -> bool:
    with contextlib.suppress(Exception):  # whatever fails here, the server's output must go on
        return take(lines)
    return True


if sys.platform == "win32":

    def run(argv: Sequence[str], env: Mapping[str, str], take: Take, edit: Edit | None, end: Callable[[], None]) -> int:
        """Windows has no exec, so the server is a child. The console gives it each Ctrl-C itself."""
        for number in (signal.SIGINT, signal.SIGBREAK):
            signal.signal(number, lambda *_: None)
        channel = _Channel(2, edit)
        try:
            with subprocess.Popen(argv, env=env, stderr=subprocess.PIPE) as server:
                assert server.stderr
                while data := _read(server.stderr.fileno()):
                    _keep(take, channel.relay(data))
                channel.show_unfinished()
        finally:
            end()
        return server.returncode

else:
    import termios

    def run(argv: Sequence[str], env: Mapping[str, str], take: Take, edit: Edit | None, end: Callable[[], None]) -> int:
        """This process becomes the server, which so has its pid, signals and exit status. A fork relays the output."""
        if container.is_main_program():
            container.stay_behind()
        is_one_output = os.path.sameopenfile(1, 2)
        ends = {target: _ends_like(target) for target in ([2] if is_one_output else [1, 2])}
        # Signals for the whole job or unit are the server's. The relay stays until it has passed on the last words.
        spared = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGTSTP, signal.SIGTTOU}
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, spared)
        if os.fork() == 0:
            try:
                for _, inlet in ends.values():
                    os.close(inlet)
                _relay({outlet: _Channel(target, edit) for target, (outlet, _) in ends.items()}, take)
                end()
            finally:
                os._exit(0)
        for target in (1, 2):
            os.dup2(ends.get(target, ends[2])[1], target)
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # which Python ignores
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        os.execvpe(argv[0], list(argv), env)

    def _ends_like(target: int) -> tuple[int, int]:
        """A pipe, or in place of a terminal another one, since the server then prints in colour."""
        if not os.isatty(target):
            return os.pipe()
        outlet, inlet = os.openpty()
        modes = termios.tcgetattr(inlet)
        modes[1] &= ~termios.OPOST  # the real terminal does that
        termios.tcsetattr(inlet, termios.TCSANOW, modes)
        termios.tcsetwinsize(inlet, termios.tcgetwinsize(target))
        return outlet, inlet

    def _relay(channels: dict[int, _Channel], take: Take) -> None:
        os.close(0)
        has_started = False
        while channels:
            pauses = not (has_started or select.select(list(channels), [], [], 0)[0])  # never while lines wait
            is_waiting = any(channel.is_holding_back for channel in channels.values())
            ready = select.select(list(channels), [], [], _PATIENCE if is_waiting else None)[0]
            if pauses:
                time.sleep(_PAUSE_AT_START)
            for channel in () if ready else channels.values():
                channel.show_unfinished()
            for source in ready:
                if data := _read(source):
                    has_started = _keep(take, channels[source].relay(data))
                else:
                    channels.pop(source).show_unfinished()
