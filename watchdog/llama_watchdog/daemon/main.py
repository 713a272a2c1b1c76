"""`llama-watchdog`: flags, signals and the loop."""

import argparse
import contextlib
import faulthandler
import gc
import logging
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from llama_watchdog.daemon.systemd import JournalFormatter, Supervisor, is_journal

if TYPE_CHECKING:
    from llama_watchdog.daemon.daemon import Daemon, Setup

_RELOAD = getattr(signal, "SIGHUP", None)
_LONGEST_LOG = 2**20


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="llama-watchdog",
        description="Watches llama-server, the GPU and the host, and says why the model is slow. "
        "Runs in the foreground; SIGHUP reloads the rules and settings.",
        epilog="Example: llama-watchdog --config config.yaml. Ask it questions with `watchdogctl status`.",
    )
    parser.add_argument("--config", type=Path, metavar="FILE", help="the configuration file")
    parser.add_argument("--interval", metavar="DURATION", help="how often to sample, such as 2s")
    parser.add_argument("--state-dir", metavar="PATH", help="where the database lives")
    parser.add_argument("--log-file", type=Path, metavar="FILE", help="log there, not to standard error")
    parser.add_argument("--version", action="store_true", help="print the version and exit")
    return parser.parse_args()


class CaughtSignals:
    """Wakes the loop through a bare lock.

    An Event or a Queue can deadlock inside a handler, and SimpleQueue.get can miss its timeout and wait for good.
    """

    def __init__(self) -> None:
        self._numbers: deque[int | None] = deque()
        self._asleep = threading.Lock()

    def hurry(self) -> None:
        """Ends the wait as if its time were up."""
        self.handle(None)

    def handle(self, number: int | None, frame: object = None) -> None:
        self._numbers.append(number)
        with contextlib.suppress(RuntimeError):  # it is released already
            self._asleep.release()

    def wait(self, seconds: float) -> int | None:
        """The next signal, or None once the time is up."""
        self._asleep.acquire(blocking=False)
        if not self._numbers:
            self._asleep.acquire(timeout=seconds)
        return self._numbers.popleft() if self._numbers else None


def _catch_signals() -> CaughtSignals:
    caught = CaughtSignals()
    for number in (signal.SIGTERM, signal.SIGINT, _RELOAD, getattr(signal, "SIGBREAK", None)):
        if number is not None:
            signal.signal(number, caught.handle)
    return caught


def _start_logging(file: Path | None) -> None:
    # Only our own logger: those of the libraries print URLs, which may hold tokens.
    handler = _file_handler(file) if file else logging.StreamHandler()
    dated = logging.Formatter("%(asctime)s %(levelname)-8s %(message)s", "%Y-%m-%d %H:%M:%S")
    handler.setFormatter(JournalFormatter() if not file and is_journal(sys.stderr) else dated)
    logger = logging.getLogger("llama_watchdog")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    if file:
        sys.excepthook = lambda *error: logger.critical("It crashed.", exc_info=error)


def _file_handler(file: Path) -> logging.Handler:
    from logging.handlers import RotatingFileHandler

    file.parent.mkdir(parents=True, exist_ok=True)
    return RotatingFileHandler(file, maxBytes=_LONGEST_LOG, backupCount=1, encoding="utf-8", errors="replace")


def _refuse(reason: object, is_logged: bool) -> int:
    logging.getLogger(__name__).error("%s", reason) if is_logged else print(reason, file=sys.stderr)
    return 2


def _loop(daemon: "Daemon", caught: CaughtSignals, load: "Callable[[], Setup]", supervisor: Supervisor) -> None:
    while True:
        due = time.monotonic() + daemon.interval
        daemon.tick()
        supervisor.ticked(daemon.summary, daemon.interval)
        if (number := caught.wait(max(0.01, due - time.monotonic()))) is None:
            continue
        if number != _RELOAD:
            return
        daemon.reload(load)


def main() -> int:
    arguments = _parse_arguments()
    if arguments.version:
        from importlib.metadata import version

        print(f"llama-watchdog {version('llama-watchdog')}")
        return 0
    caught = _catch_signals()
    try:
        _start_logging(arguments.log_file)
    except OSError as error:
        return _refuse(f"{arguments.log_file}: the log cannot be written: {error.strerror}", is_logged=False)
    supervisor = Supervisor()
    if sys.stderr:  # pythonw has none
        faulthandler.enable()  # systemd ends a stuck daemon with SIGABRT, and this shows where it was

    # These imports take a few tenths of a second, so they come after the signal handlers are installed.
    from llama_watchdog.daemon.daemon import Daemon, load_setup
    from llama_watchdog.store.database import StoreError
    from llama_watchdog.userfiles.problems import BadInputError

    load = partial(load_setup, arguments.config, {"interval": arguments.interval, "state_dir": arguments.state_dir})
    try:
        daemon = Daemon(load(), caught.hurry)
    except (BadInputError, StoreError) as error:
        return _refuse(error, bool(arguments.log_file))
    except OSError as error:
        return _refuse(f"{error.filename}: the state folder cannot be used: {error.strerror}", bool(arguments.log_file))
    gc.freeze()  # the rules and modules stay for good, and need not be searched for garbage again and again
    try:
        _loop(daemon, caught, load, supervisor)
    finally:
        supervisor.stopping()
        daemon.close()
    return 0
