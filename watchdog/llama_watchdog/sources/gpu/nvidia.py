"""NVIDIA cards, read through the NVML child process."""

import time
from typing import Any

import psutil

from llama_watchdog.child import Child, ChildError
from llama_watchdog.signals.samples import HOST, BlindSpot, GpuUse, Observation, Side, known, subject_of
from llama_watchdog.signals.units import GIB

ANSWER_TIMEOUT = 10.0
_FIRST_RETRY, _LAST_RETRY = 2.0, 60.0
_RETRY_WITHOUT_DRIVER = 600.0

_NO_DRIVER = (9, 12, 28)  # driver not loaded, library not found, GPU not found
_FIXES = {
    18: "The driver was upgraded while its old kernel module is still loaded: reboot.",
    4: "Let this user open /dev/nvidiactl and /dev/nvidia0.",
}
_GENERAL_FIX = "Check that nvidia-smi works for this user. In a container or a sandboxed unit, allow /dev/nvidia*."


class NvidiaSource:
    def __init__(self) -> None:
        self._child: Child | None = None
        self._dropped: Child | None = None
        self._retry_at = 0.0
        self._retry_after = _FIRST_RETRY
        self._has_worked = False
        self._blind_spots: list[BlindSpot] = []

    def read(self) -> Observation:
        if self._child is None and self._may_retry():
            self._child = Child("llama_watchdog.sources.gpu.nvml_child")
        if self._child:
            try:
                answer = self._child.ask("read", ANSWER_TIMEOUT)
            except ChildError as error:
                self._give_up(f"The NVIDIA driver {error}.", _GENERAL_FIX)
            else:
                if "cards" in answer:
                    self._has_worked, self._retry_after = True, _FIRST_RETRY
                    return _observation(answer["cards"])
                self._note_error(answer["error"])
        return Observation(blind_spots=self._blind_spots)

    def close(self) -> None:
        if self._child:
            self._child.close()
            self._dropped, self._child = self._child, None

    def _may_retry(self) -> bool:
        # Children that a wedged driver will not let die must not pile up.
        return time.monotonic() >= self._retry_at and (self._dropped is None or self._dropped.has_exited)

    def _note_error(self, code: int) -> None:
        self._give_up(f"The NVIDIA driver cannot be read (NVML error {code}).", _FIXES.get(code, _GENERAL_FIX))
        if code in _NO_DRIVER and not self._has_worked:
            self._blind_spots = []
            if code == 12:
                self._retry_at = time.monotonic() + _RETRY_WITHOUT_DRIVER

    def _give_up(self, problem: str, fix: str) -> None:
        self.close()
        self._blind_spots = [BlindSpot(HOST, problem, fix, ("gpu.",))]
        self._retry_at = time.monotonic() + self._retry_after
        self._retry_after = min(_LAST_RETRY, self._retry_after * 2)


def _observation(cards: list[dict[str, Any]]) -> Observation:
    observation = Observation()
    for card in cards:
        subject = subject_of(Side.GPU, card["id"])
        values = observation.values[subject] = known(card["values"])
        processes = {int(pid): memory for pid, memory in (card["processes"] or {}).items()}
        # WSL lists nobody, and from inside a container the list has the host's pids.
        hides_users = not processes and float(values.get("gpu.vram_used", GIB)) >= GIB
        complete = card["processes"] is not None and not hides_users and all(map(psutil.pid_exists, processes))
        observation.gpu_use[subject] = GpuUse(processes, complete)
    return observation
