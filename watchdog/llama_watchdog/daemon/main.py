"""`llama-watchdog`: flags, signals and the loop."""

import argparse
import faulthandler
import gc
import logging
import queue
import signal
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from llama_watchdog.daemon.systemd import JournalFormatter, Supervisor, is_journal

if TYPE_CHECKING:
    from llama_watchdog.daemon.daemon import Daemon, Setup

_RELOAD = getattr(signal, "SIGHUP", None)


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
    parser.add_argument("--version", action="store_true", help="print the version and exit")
    return parser.parse_args()


def _catch_signals() -> "queue.SimpleQueue[int]":
    # SimpleQueue.put is the one way to wake the loop that is safe inside a handler.
    caught: queue.SimpleQueue[int] = queue.SimpleQueue()
    for number in (signal.SIGTERM, signal.SIGINT, _RELOAD, getattr(signal, "SIGBREAK", None)):
        if number is not None:
            signal.signal(number, lambda number, _: caught.put(number))
    return caught


def _start_logging() -> None:
    # Only our own logger: those of the libraries print URLs, which may hold tokens.
    handler = logging.StreamHandler()
    dated = logging.Formatter("%(asctime)s %(levelname)-8s %(message)s", "%Y-%m-%d %H:%M:%S")
    handler.setFormatter(JournalFormatter() if is_journal(sys.stderr) else dated)
    logger = logging.getLogger("llama_watchdog")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)


def _loop(
    daemon: "Daemon", caught: "queue.SimpleQueue[int]", load: "Callable[[], Setup]", supervisor: Supervisor
) -> None:
    while True:
        due = time.monotonic() + daemon.interval
        daemon.tick()
        supervisor.ticked(daemon.summary, daemon.interval)
        try:
            number = caught.get(timeout=max(0.01, due - time.monotonic()))
        except queue.Empty:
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
    _start_logging()
    supervisor = Supervisor()
    if sys.stderr:  # pythonw has none
        faulthandler.enable()  # systemd ends a stuck daemon with SIGABRT, and this shows where it was

    # These imports take a few tenths of a second, so they come after the signal handlers are installed.
    from llama_watchdog.daemon.daemon import Daemon, load_setup
    from llama_watchdog.store.database import StoreError
    from llama_watchdog.userfiles.problems import BadInputError

    load = partial(load_setup, arguments.config, {"interval": arguments.interval, "state_dir": arguments.state_dir})
    try:
        daemon = Daemon(load())
    except (BadInputError, StoreError) as error:
        print(error, file=sys.stderr)
        return 2
    except OSError as error:
        print(f"{error.filename}: the state folder cannot be used: {error.strerror}", file=sys.stderr)
        return 2
    gc.freeze()  # the rules and modules stay for good, and need not be searched for garbage again and again
    try:
        _loop(daemon, caught, load, supervisor)
    finally:
        supervisor.stopping()
        daemon.close()
    return 0
