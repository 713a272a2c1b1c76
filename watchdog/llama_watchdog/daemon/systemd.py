"""What systemd is told: readiness, a status line, signs of life, and the priority of each log line."""

import contextlib
import logging
import os
import socket
import sys
from typing import TextIO

_PRIORITIES = {logging.CRITICAL: 2, logging.ERROR: 3, logging.WARNING: 4, logging.INFO: 6}


class Supervisor:
    """The sd_notify protocol. Does nothing outside a unit."""

    def __init__(self) -> None:
        # Taken out of the environment, or a child such as journalctl would speak for the daemon.
        address, patience, pid = (
            os.environ.pop(name, "") for name in ("NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID")
        )
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._patience = int(patience) if patience.isdecimal() and pid in ("", str(os.getpid())) else 0
        self._told: dict[str, str] = {}

    def ticked(self, summary: str, interval: float) -> None:
        """Only a finished tick is a sign of life, so the interval is added to systemd's watchdog timeout."""
        state = {"READY": "1", "STATUS": " ".join(summary.split())[:500]}
        if self._patience:
            state["WATCHDOG_USEC"] = str(self._patience + round(interval * 1e6))
        news = {key: value for key, value in state.items() if self._told.get(key) != value}
        if self._send(news | ({"WATCHDOG": "1"} if self._patience else {})):
            self._told = state

    def stopping(self) -> None:
        self._send({"STOPPING": "1", "STATUS": ""})

    def _send(self, fields: dict[str, str]) -> bool:
        if sys.platform == "linux" and self._address and fields:
            text = "".join(f"{key}={value}\n" for key, value in fields.items())
            with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
                channel.settimeout(1)  # a manager that does not read must not hold up the watching
                channel.sendto(text.encode(errors="replace"), self._address)
                return True
        return False


def is_journal(stream: TextIO) -> bool:
    """Compares the stream with JOURNAL_STREAM, since a terminal that a unit started inherits that variable too."""
    if named := os.environ.get("JOURNAL_STREAM"):
        with contextlib.suppress(OSError, ValueError):
            status = os.fstat(stream.fileno())
            return named == f"{status.st_dev}:{status.st_ino}"
    return False


class JournalFormatter(logging.Formatter):
    """The journal adds the time, and makes an entry of each line."""

    def format(self, record: logging.LogRecord) -> str:
        priority = _PRIORITIES.get(record.levelno, 7)
        return "\n".join(f"<{priority}>{line}" for line in super().format(record).splitlines())
