"""Tells from CPU time alone whether a server has worked, since asking it would keep it awake."""

import time
from dataclasses import dataclass

import psutil

from llama_watchdog.collect.files import read_text, to_number
from llama_watchdog.collect.server.process import STOPPED

# Inference runs on the main thread and HTTP on others, so health checks by other programs do not show there.
_MAIN_THREAD_SECONDS, _MAIN_THREAD_SHARE = 0.002, 0.001
# The whole process, for systems and builds where the main thread tells nothing. The clock ticks in 10 to 16 ms.
_PROCESS_SECONDS = 0.035
_PROCESS_SHARE, _PROCESS_SHARE_BESIDE_MAIN = 0.01, 0.15

_FALSE_ALARMS_BEFORE_NOISE = 2
_MOST_NOISE = 0.25  # of a core: anything above is always worth a look


@dataclass(frozen=True)
class _Reading:
    time: float
    process: float
    main_thread: float | None
    is_stopped: bool


@dataclass(frozen=True)
class Activity:
    rose: bool
    share: float  # of one core
    seconds: float  # since the previous look


class ActivityMeter:
    def __init__(self, pid: int, remember_noise_for: float) -> None:
        self._pid = pid
        self._process: psutil.Process | None = None
        self._last: _Reading | None = None
        self._remember_noise_for = remember_noise_for
        self._false_alarms: list[tuple[float, float]] = []  # the time of each, and its share of a core

    def look(self) -> Activity:
        """The CPU time that the server has used since the last look."""
        before, self._last = self._last, self._read()
        return self._between(before, self._last)

    def is_still(self) -> bool:
        """Whether the server has neither worked nor been suspended. Any work found is left for `look` to report."""
        now = self._read()
        if now is None or self._last is None or now.is_stopped or self._between(self._last, now).rose:
            return False
        self._last = now
        return True

    def _between(self, before: _Reading | None, now: _Reading | None) -> Activity:
        if before is None or now is None or now.time <= before.time:
            return Activity(False, 0.0, 0.0)
        seconds, used = now.time - before.time, now.process - before.process
        if now.main_thread is None or before.main_thread is None:
            rose = used >= _PROCESS_SECONDS + _PROCESS_SHARE * seconds
        else:
            main = now.main_thread - before.main_thread
            rose = main >= _MAIN_THREAD_SECONDS + _MAIN_THREAD_SHARE * seconds
            rose = rose or used >= _PROCESS_SECONDS + _PROCESS_SHARE_BESIDE_MAIN * seconds
            used = max(used, main)
        return Activity(rose and used / seconds > self._noise(now.time), used / seconds, seconds)

    def note_false_alarm(self, activity: Activity) -> None:
        """A poll found that the rise was no request. If that recurs, such rises must stop keeping the server awake."""
        self._false_alarms.append((time.monotonic(), activity.share))

    def _noise(self, now: float) -> float:
        self._false_alarms = [alarm for alarm in self._false_alarms if now - alarm[0] < self._remember_noise_for]
        if len(self._false_alarms) < _FALSE_ALARMS_BEFORE_NOISE:
            return 0.0
        shares = sorted(share for _, share in self._false_alarms)
        return min(_MOST_NOISE, 2 * shares[-_FALSE_ALARMS_BEFORE_NOISE])

    def _read(self) -> _Reading | None:
        try:
            process = self._process = self._process or psutil.Process(self._pid)
            with process.oneshot():
                status, times = process.status(), process.cpu_times()
        except psutil.Error:
            return None
        if status == psutil.STATUS_ZOMBIE:
            return None
        # Only Linux has this file. psutil's figures for threads count in 10 ms, which would miss a short request.
        nanoseconds = to_number((read_text(f"/proc/{self._pid}/schedstat") or "").partition(" ")[0])
        main_thread = nanoseconds / 1e9 if nanoseconds else None
        return _Reading(time.monotonic(), times.user + times.system, main_thread, status in STOPPED)
