"""The child process that holds NVML. It answers each line of JSON with one reading of the cards.

A call into a wedged driver cannot be cancelled, and the library stays mapped after shutdown. A process can be dropped.
"""

import contextlib
import ctypes
import json
import re
import sys
from pathlib import Path

import pynvml

from llama_watchdog.collect.gpu.nvml_card import Card, ask
from llama_watchdog.collect.gpu.nvml_reading import CardReading

_NO_ATTACH = 2  # opens a card only when its handle is asked for
_XID_EVENTS = 0x8
_MOST_EVENTS = 64


class Driver:
    def __init__(self, addresses: list[str] | None) -> None:
        """`addresses` names the cards to open while others sleep; None is all."""
        pynvml.nvmlInit() if addresses is None else pynvml.nvmlInitWithFlags(_NO_ATTACH)
        self._addresses = addresses
        self._cards: dict[int | str, Card] = {}
        self._events = ask("nvmlEventSetCreate")
        self._library = _mapped_library()
        cuda = ask("nvmlSystemGetCudaDriverVersion_v2")
        self._versions = {
            "gpu.driver": ask("nvmlSystemGetDriverVersion"),
            "gpu.cuda_version": cuda and f"{cuda // 1000}.{cuda % 1000 // 10}",
        }

    @property
    def was_replaced(self) -> bool:
        """A driver upgrade replaces the library, and only a new process sees what that has broken."""
        return self._library is not None and _inode(self._library[0]) != self._library[1]

    def read(self, working: bool) -> list[CardReading]:
        keys: list[int | str] = [*(range(pynvml.nvmlDeviceGetCount()) if self._addresses is None else self._addresses)]
        for key in keys:
            if key not in self._cards or self._cards[key].handle is None:
                card = self._cards[key] = Card(key)
                if self._events is not None and card.handle is not None:
                    ask("nvmlDeviceRegisterEvents", card.handle, _XID_EVENTS, self._events)
        xids, cards = self._xids(), [self._cards[key] for key in keys]
        return [card.read(working, self._versions, xids.get(_pointer(card.handle), [])) for card in cards]

    def _xids(self) -> dict[int | None, list[int]]:
        xids: dict[int | None, list[int]] = {}
        for _ in range(_MOST_EVENTS if self._events is not None else 0):
            if (event := ask("nvmlEventSetWait_v2", self._events, 0)) is None:
                break
            xids.setdefault(_pointer(event.device), []).append(event.eventData)
        return xids


def _pointer(handle: ctypes.c_void_p | None) -> int | None:
    return None if handle is None else ctypes.cast(handle, ctypes.c_void_p).value


def _inode(path: str) -> int | None:
    with contextlib.suppress(OSError):
        return Path(path).stat().st_ino
    return None


def _mapped_library() -> tuple[str, int | None] | None:
    with contextlib.suppress(OSError):
        if match := re.search(r"/\S*libnvidia-ml\.so\S*", Path("/proc/self/maps").read_text()):
            return match[0], _inode(match[0])
    return None


def main() -> None:
    driver = None
    for line in sys.stdin:
        request = json.loads(line)
        try:
            driver = driver or Driver(request["addresses"])
            answer: object = {"replaced": True} if driver.was_replaced else {"cards": driver.read(request["working"])}
        except pynvml.NVMLError as error:
            answer = {"error": error.value}
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
