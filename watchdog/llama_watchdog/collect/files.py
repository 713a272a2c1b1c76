"""Reading the kernel's small files, any of which may be missing or refuse."""

import contextlib
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

_MOST_BYTES = 2**16

Result = TypeVar("Result")


def read_bytes(path: Path | str) -> bytes | None:
    try:
        with Path(path).open("rb") as file:
            return file.read(_MOST_BYTES)
    except OSError:
        return None


def read_text(path: Path | str) -> str | None:
    data = read_bytes(path)
    return None if data is None else data.decode(errors="replace").strip("\0\n ")


def list_folder(path: Path | str) -> list[str]:
    try:
        return [entry.name for entry in Path(path).iterdir()]
    except OSError:
        return []


def read_links(folder: Path | str, names: list[str] | None = None) -> dict[str, str]:
    """What the links in a folder such as /proc/PID/fd point to, by name: all of them, or those in `names`."""
    targets = {}
    for name in list_folder(folder) if names is None else names:
        with contextlib.suppress(OSError):
            targets[name] = os.readlink(f"{folder}/{name}")  # noqa: PTH115 - a scan reads thousands
    return targets


def read_number(path: Path | str, divisor: float = 1) -> float | None:
    number = to_number(read_text(path))
    return None if number is None else round(number / divisor, 6)


def to_number(text: str | None) -> float | None:
    try:
        return float(int(text or ""))
    except ValueError:
        return None


def read_fields(path: Path | str) -> dict[str, float]:
    """Lines of a name and a whole number, as in /proc/vmstat and /proc/PID/status."""
    rows = (line.split() for line in (read_text(path) or "").splitlines())
    return {row[0].rstrip(":"): float(row[1]) for row in rows if len(row) > 1 and row[1].isdecimal()}


class CachedRead(Generic[Result]):
    """Caches a reading that changes slowly, and renews it every few calls or when it is old."""

    def __init__(self, read: Callable[[], Result], every: int = 5, at_least_every: float = 11.0) -> None:
        self._read, self._every, self._patience = read, every, at_least_every
        self._last: tuple[float, Result] | None = None
        self._calls = 0

    def __call__(self) -> Result:
        self._calls, now = self._calls + 1, time.monotonic()
        if self._last is None or self._calls >= self._every or now - self._last[0] > self._patience:
            self._last, self._calls = (now, self._read()), 0
        return self._last[1]


class Rates:
    """Turns counters into their change per second."""

    def __init__(self) -> None:
        self._last: dict[str, tuple[float, float]] = {}

    def of(self, name: str, count: float | None) -> float | None:
        step = self._advance(name, count)
        return step[0] / step[1] if step and step[1] > 0 else None

    def increase(self, name: str, count: float | None) -> float | None:
        step = self._advance(name, count)
        return step[0] if step else None

    def _advance(self, name: str, count: float | None) -> tuple[float, float] | None:
        """The counter's increase since the last call, and the seconds."""
        now, last = time.monotonic(), self._last.pop(name, None)
        if count is None:
            return None
        self._last[name] = (now, count)
        return None if last is None or count < last[1] else (count - last[1], now - last[0])
