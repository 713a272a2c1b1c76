"""The programs that start llama-server for their user: a router, llama-swap, Ollama and LM Studio."""

import contextlib
import re
from dataclasses import replace
from pathlib import Path

import psutil

from llama_watchdog.llama import flags
from llama_watchdog.signals.samples import Home
from llama_watchdog.sources.files import read_text
from llama_watchdog.sources.logs.origin import LogOrigin, find_origin
from llama_watchdog.sources.server.address import Address, find_address

_BY_PROCESS_NAME = {"llama-swap": "llama-swap", "ollama": "ollama", "lm studio": "lm-studio", "lm-studio": "lm-studio"}


def is_server(process: psutil.Process) -> bool:
    name = process.name().lower().removesuffix(".exe")
    if name == "llama":
        return process.cmdline()[1:2] in (["serve"], ["server"])
    # A script called llama-server.sh has that name too, but its first argument is the interpreter.
    return bool(re.search(r"llama[-_]server", name)) and "llama" in "".join(process.cmdline()[:1]).lower()


def find_launcher(process: psutil.Process) -> tuple[str, psutil.Process | None]:
    with contextlib.suppress(psutil.Error):
        # A launcher may start it through a shell.
        for depth, parent in enumerate(process.parents()[:3]):
            if depth == 0 and is_server(parent):
                return "router", parent
            if launcher := _BY_PROCESS_NAME.get(parent.name().lower().removesuffix(".exe")):
                return launcher, parent
    return "direct", None


def find_home(process: psutil.Process) -> Home | None:
    """The unit or container whose definition holds its command line."""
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
    process: psutil.Process, address: Address, launcher: str, parent: psutil.Process | None
) -> LogOrigin | None:
    if "--log-disable" in process.cmdline():
        return None
    log_file = _log_file(process)
    if parent is None or launcher == "lm-studio" or (log_file and launcher != "router"):
        origin = find_origin(process, log_file)
        return origin and (replace(origin, last_words_of=None) if parent else origin)  # a launcher may kill at will
    if launcher != "llama-swap":
        return find_origin(parent, _log_file(parent), is_launchers=True)
    listen = re.search(r"-listen[ =]\S*:(\d+)", " ".join(parent.cmdline()))
    proxy = find_address(parent, {"port": listen[1] if listen else "8080"})
    key = f"llama-swap {process.pid} {process.create_time():.0f}"
    is_readable = proxy and proxy.is_reachable
    return LogOrigin("llama-swap", f"{proxy.url} {address.port}", "llama-swap", key) if proxy and is_readable else None


def _log_file(process: psutil.Process) -> str | None:
    environment = {}
    with contextlib.suppress(psutil.AccessDenied):
        environment = process.environ()
    return flags.read_options(process.cmdline(), environment).get("log_file") if is_server(process) else None


def ollama_model_name(blob: str) -> str | None:
    """Ollama's model files are named by their digest, and its manifests say whose they are."""
    path = Path(blob)
    digest = re.escape(path.name.replace("-", ":"))
    with contextlib.suppress(OSError):
        for manifest in sorted(path.parent.parent.glob("manifests/*/*/*/*")):
            if re.search(digest, read_text(manifest) or ""):
                return f"{manifest.parent.name}:{manifest.name}"
    return None
