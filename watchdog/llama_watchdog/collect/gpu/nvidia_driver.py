"""The NVML child process: started when needed, dropped when it hangs, and retried at growing intervals."""

import os
import time
from pathlib import Path

from llama_watchdog.child import Child, ChildError
from llama_watchdog.collect.gpu.nvml_errors import LIBRARY_NOT_FOUND
from llama_watchdog.collect.gpu.nvml_reading import CardReading

ANSWER_TIMEOUT = 10.0
_FIRST_RETRY, _LAST_RETRY = 2.0, 60.0
_RETRY_WITHOUT_LIBRARY = 600.0
_WSL_LIBRARIES = "/usr/lib/wsl/lib"


class NvidiaDriver:
    def __init__(self) -> None:
        self.error: int | str | None = None  # NVML's code, or how the child failed
        self._child: Child | None = None
        self._dropped: Child | None = None
        self._addresses: list[str] | None = None
        self._retry_at, self._retry_after = 0.0, _FIRST_RETRY

    def read(self, addresses: list[str] | None, working: bool) -> list[CardReading] | None:
        """`addresses` are the cards that may be opened; None is all."""
        if addresses != self._addresses:
            self.close()  # NVML releases a card only when its process exits
            self._addresses = addresses
        # Children that a wedged driver will not let die must not pile up.
        is_stuck = self.error is not None and self._dropped is not None and not self._dropped.has_exited
        if self._child is None and (is_stuck or time.monotonic() < self._retry_at):
            return None
        self._child = self._child or Child("llama_watchdog.collect.gpu.nvml_child", _environment())
        try:
            answer = self._child.ask({"addresses": addresses, "working": working}, ANSWER_TIMEOUT)
        except ChildError as error:
            answer = {"error": str(error)}
        if "cards" in answer:
            self.error, self._retry_after = None, _FIRST_RETRY
            return list(answer["cards"])
        self.close()
        if "replaced" in answer:
            return self.read(addresses, working)
        self.error = answer["error"]
        wait = _RETRY_WITHOUT_LIBRARY if self.error == LIBRARY_NOT_FOUND else self._retry_after
        self._retry_at, self._retry_after = time.monotonic() + wait, min(_LAST_RETRY, 2 * self._retry_after)
        return None

    def close(self) -> None:
        if child := self._child:
            self._dropped, self._child = child, None
            child.close()


def _environment() -> dict[str, str] | None:
    if not Path(_WSL_LIBRARIES).is_dir():
        return None
    return os.environ | {"LD_LIBRARY_PATH": ":".join(filter(None, [os.environ.get("LD_LIBRARY_PATH"), _WSL_LIBRARIES]))}
