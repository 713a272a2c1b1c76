"""One trace from start to end."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass

from llama_watchdog.collect.clients import name_of_command
from llama_watchdog.model.evidence import Relayed
from llama_watchdog.trace.client import environment_for, wait_for
from llama_watchdog.trace.reader import Traced
from llama_watchdog.trace.relay import Relay
from llama_watchdog.trace.target import Target
from llama_watchdog.trace.tracer import Tracer
from llama_watchdog.userfiles.problems import BadInputError
from llama_watchdog.web.server import http_server

# Seconds for which the thread that reads calls may keep the relay waiting. Python's own 5 ms are the whole budget.
_SWITCH_INTERVAL = 0.0002
_KEEP_ALIVE = 3600  # a connection that is closed as the client sends on it fails that request


@dataclass(frozen=True)
class Options:
    argv: Sequence[str]  # the client's; empty for one that is set up by hand
    seconds: float | None
    keeps_stdout: bool  # for JSON, so that the client's output goes to standard error


@dataclass(frozen=True)
class Trace:
    requests: list[Traced]  # in the order of their starts
    count: int  # with those that are no longer kept
    passed_on: int  # calls of any kind
    client_start: float | None  # None for a client that is set up by hand
    exit_status: int | None  # if the client ended by itself
    is_attended: bool  # somebody may have been typing


def run_trace(
    target: Target,
    listener: socket.socket,
    url: str,
    options: Options,
    on_ready: Callable[[], None],
    on_traced: Callable[[Relayed], None],
) -> Trace:
    """`url` is the listener's. Raises BadInputError if the client cannot be started."""
    argv, started, status = options.argv, None, None
    tracer = Tracer(target, listener.getsockname()[1], name_of_command(argv) if argv else None, on_traced)
    relay = Relay(target.url, target.verify, tracer.on_start, tracer.on_end)
    with closing(tracer), _serving(relay, listener), suppress(KeyboardInterrupt):
        on_ready()
        if argv:
            client = _start(argv, environment_for(argv, url, target.url, os.environ), options.keeps_stdout)
            started = time.monotonic()
            status = wait_for(client, options.seconds and started + options.seconds)
        else:
            _sleep(options.seconds)
    requests = sorted(tracer.requests, key=lambda each: each.relayed.start)
    return Trace(requests, tracer.count, relay.passed_on, started, status, not argv or os.isatty(0))


@contextmanager
def _serving(relay: Relay, listener: socket.socket) -> Iterator[None]:
    sys.setswitchinterval(_SWITCH_INTERVAL)
    server = http_server(relay, log_level="critical", date_header=False, timeout_keep_alive=_KEEP_ALIVE)
    server.config.load()

    async def serve() -> None:
        await relay.warm_up()
        await server.serve([listener])

    thread = threading.Thread(target=asyncio.run, args=(serve(),), name="relay", daemon=True)
    thread.start()
    while thread.is_alive() and not server.started:
        time.sleep(0.005)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, lambda *_: None)  # one Ctrl-C too many must not cost the report
        server.should_exit = True
        thread.join()


def _start(argv: Sequence[str], environment: dict[str, str], keeps_stdout: bool) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(argv, env=environment, stdout=sys.stderr if keeps_stdout else None)
    except OSError as error:
        raise BadInputError.at(argv[0], f"it cannot be started: {error.strerror}") from None


def _sleep(seconds: float | None) -> None:
    deadline = time.monotonic() + (seconds or threading.TIMEOUT_MAX)
    while (left := deadline - time.monotonic()) > 0:
        time.sleep(min(left, 3600))
