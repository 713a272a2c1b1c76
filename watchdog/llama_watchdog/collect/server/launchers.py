"""Asks the runtimes about a process: whether it is a server, what launched it, and where its log is."""

import contextlib
import re
from dataclasses import replace

import psutil

from llama_watchdog.collect.files import read_text
from llama_watchdog.collect.logs.origin import LogOrigin, find_origin
from llama_watchdog.collect.server.address import Address, find_address
from llama_watchdog.model.observation import Home
from llama_watchdog.runtimes.interface import Output, Runtime
from llama_watchdog.runtimes.llama_server import flags
from llama_watchdog.runtimes.registry import RUNTIMES


def recognise(process: psutil.Process) -> Runtime | None:
    """The runtime whose server this process is."""
    return next((runtime for runtime in RUNTIMES.values() if runtime.is_server(process)), None)


def find_launcher(process: psutil.Process) -> tuple[Runtime, psutil.Process] | None:
    with contextlib.suppress(psutil.Error):
        # A launcher may start the server through a shell.
        for depth, ancestor in enumerate(process.parents()[:3]):
            for runtime in RUNTIMES.values():
                if runtime.has_launched(ancestor, is_parent=depth == 0):
                    return runtime, ancestor
    return None


def find_home(process: psutil.Process) -> Home | None:
    """The unit or container whose definition holds the server's command line."""
    parent = None
    with contextlib.suppress(psutil.Error):
        parent = process.parent()
    return home_in(read_text(f"/proc/{process.pid}/cgroup") or "", parent is not None and parent.name() == "systemd")


def home_in(cgroup: str, is_child_of_systemd: bool) -> Home | None:
    if container := re.search(r"(?:docker|libpod)[-/]([0-9a-f]{64})", cgroup):
        return Home("container", container[1][:12])
    # A terminal or a script may run in a unit too, whose ExecStart is then not the server's.
    if is_child_of_systemd and (unit := re.search(r"/([^/\s]+\.service)$", cgroup, re.MULTILINE)):
        return Home("user unit" if "/user@" in cgroup else "system unit", unit[1])
    return None


def find_log(
    process: psutil.Process, address: Address, runtime: Runtime, launcher: psutil.Process | None
) -> LogOrigin | None:
    if "--log-disable" in process.cmdline():
        return None
    log_file = _log_file(process)
    if launcher is None:
        return find_origin(process, log_file)
    log = runtime.child_log(launcher, address.port, bool(log_file))
    if log is Output.OWN:
        origin = find_origin(process, log_file)
        return origin and replace(origin, last_words_of=None)  # a launcher may kill its child at will
    if log is Output.LAUNCHERS:
        return launchers_log(runtime, launcher)
    host = find_address(launcher, {"port": str(log.port)})
    key = f"{runtime.name} {process.pid} {process.create_time():.0f}"
    return LogOrigin("stream", host.url, runtime.name, key, stream=log) if host and host.is_reachable else None


def launchers_log(runtime: Runtime, launcher: psutil.Process) -> LogOrigin | None:
    log_file = _log_file(launcher) if recognise(launcher) and not runtime.api else None
    for path in runtime.usual_logs(launcher):
        with contextlib.suppress(OSError):
            if path.stat().st_mtime >= launcher.create_time():  # an older one is an earlier process's
                log_file = str(path)
    return find_origin(launcher, log_file, is_launchers=True)


def _log_file(process: psutil.Process) -> str | None:
    environment = {}
    with contextlib.suppress(psutil.AccessDenied):
        environment = process.environ()
    return flags.read_options(process.cmdline(), environment).get("log_file")
