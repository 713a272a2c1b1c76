"""The crash of a server whose log, if it has one, does not tell of it, from the signal that ended its process."""

import os
import signal
import time
from dataclasses import dataclass

from llama_watchdog.collect.exit_status import ExitStatus
from llama_watchdog.model.observation import Observation, when_gone
from llama_watchdog.model.points import Event
from llama_watchdog.model.subjects import Subject, Values
from llama_watchdog.runtimes.registry import runtime_named

_REAPED_WITHIN = 5.0  # seconds, which are also enough for a log to have its say
_FAULTS = ("SIGSEGV", "SIGBUS", "SIGILL", "SIGFPE")
# An idle server is killed on purpose, and some builds abort on their way out of a clean shutdown.
_ONLY_AT_WORK = ("SIGKILL", "SIGABRT")


@dataclass
class _Process:
    exit: ExitStatus
    subject: Subject
    values: Values  # as last seen
    gone_at: float | None = None
    is_explained: bool = False  # its log has told of a crash

    def is_settled(self, now: float) -> bool:
        if self.gone_at is None:
            return False
        is_known = self.is_explained or ("server.log" not in self.values and self.exit.status() is not None)
        return is_known or now - self.gone_at > _REAPED_WITHIN


class Endings:
    def __init__(self) -> None:
        self._processes: dict[int, _Process] = {}

    @property
    def is_waiting(self) -> bool:
        return any(process.gone_at for process in self._processes.values())

    def add_crashes(self, observation: Observation) -> None:
        now = time.monotonic()
        for process in self._processes.values():
            process.gone_at = process.gone_at or now
        for subject, values in observation.values.items():
            if "server.pid" in values and not runtime_named(values.get("server.launcher")).is_launcher:
                self._note(int(values["server.pid"]), subject, values)
        told = [point.subject for point in observation.points if "event.crash" in point.values]
        for pid, process in list(self._processes.items()):  # the oldest first, so that a successor is not taken for it
            if process.subject in told and not process.is_explained:
                process.is_explained = True
                told.remove(process.subject)
            if process.is_settled(now):
                cause = None if process.is_explained else _crash(process.exit.status(), process.values)
                self._processes.pop(pid).exit.close()
                if cause:
                    observation.values.setdefault(process.subject, when_gone(process.values))
                    observation.points.append(Event(process.subject, {"event.crash": cause}))

    def close(self) -> None:
        for process in self._processes.values():
            process.exit.close()

    def _note(self, pid: int, subject: Subject, values: Values) -> None:
        if pid not in self._processes:
            self._processes[pid] = _Process(ExitStatus(pid), subject, values)
        process = self._processes[pid]
        process.gone_at = None
        if values.get("server.up"):  # a last poll that got no answer does not tell whether it was at work
            process.values = values


def _crash(status: int | None, server: Values) -> str | None:
    if status is None or not os.WIFSIGNALED(status):
        return None
    name = next((each.name for each in signal.Signals if each == os.WTERMSIG(status)), "")
    if name == "SIGABRT" and "server.log" in server:  # which would have its cause, unless it was on its way out
        return None
    is_crash = name in _FAULTS or (name in _ONLY_AT_WORK and server.get("server.state") in ("busy", "loading"))
    return f"it ended on {name}" if is_crash else None
