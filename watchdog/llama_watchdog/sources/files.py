"""Reading the kernel's small files, any of which may be missing or refuse."""

import time
from pathlib import Path


def read_text(path: Path | str) -> str | None:
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 - on the hot path, where Path costs more than the read
            return file.read(65536).decode(errors="replace").strip("\0\n ")
    except OSError:
        return None


def to_number(text: str | None) -> float | None:
    try:
        return float(int(text or ""))
    except ValueError:
        return None


def read_fields(path: Path | str) -> dict[str, float]:
    """Lines of a name and a whole number, as in /proc/vmstat and /proc/PID/status."""
    rows = (line.split() for line in (read_text(path) or "").splitlines())
    return {row[0].rstrip(":"): float(row[1]) for row in rows if len(row) > 1 and row[1].isdecimal()}


class Rates:
    """Turns counters into their change per second."""

    def __init__(self) -> None:
        self._last: dict[str, tuple[float, float]] = {}

    def of(self, name: str, count: float | None) -> float | None:
        now, last = time.monotonic(), self._last.pop(name, None)
        if count is None:
            return None
        self._last[name] = (now, count)
        if last is None or now <= last[0] or count < last[1]:
            return None
        return (count - last[1]) / (now - last[0])
