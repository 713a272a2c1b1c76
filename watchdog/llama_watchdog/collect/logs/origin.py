"""Where a server's log can be read, found from its process or from the configuration."""

import contextlib
import os
import re
import stat
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import psutil

from llama_watchdog.collect.files import read_links, read_text
from llama_watchdog.collect.logs.kept import NAME as KEPT_NAME
from llama_watchdog.runtimes.interface import LogStream
from llama_watchdog.runtimes.llama_server.additions import KEPT_LOG


@dataclass(frozen=True)
class LogOrigin:
    kind: Literal["file", "journal", "docker", "stream", "kept"]
    target: str  # a path, the journal's matches, a container or a URL
    label: str  # for people; a file's own path
    key: str  # the name under which its bookmark is stored
    is_launchers: bool = False  # a launcher's log, which its other children write to as well
    # The server's pid, if its last lines reach the file. `tee` dies of a Ctrl-C before they come.
    last_words_of: int | None = None
    stream: LogStream | None = None
    of_unit: str = ""  # beside a kept log, the journal's matches for what systemd says of the server


def configured_origin(text: str) -> LogOrigin:
    kind, _, name = text.partition(":")
    if kind == "docker":
        return LogOrigin("docker", name.strip(), text, text)
    if kind == "journal":
        unit = name.strip() if "." in name else f"{name.strip()}.service"
        fields = ("_SYSTEMD_UNIT", "_SYSTEMD_USER_UNIT", "UNIT", "USER_UNIT")
        return LogOrigin("journal", " + ".join(f"{field}={unit}" for field in fields), text, text)
    return LogOrigin("file", text, text, text)


def find_origin(process: psutil.Process, log_file: str | None, is_launchers: bool = False) -> LogOrigin | None:
    """None if the process's output goes to a terminal, or nowhere."""
    key = f"process {process.pid} {process.create_time():.0f}"
    cgroup = read_text(f"/proc/{process.pid}/cgroup") or ""
    units = re.findall(r"/(?!user@)([^/\s]+\.service)(?=/|$)", cgroup, re.MULTILINE)
    # The unit's own lines tell how the process ended.
    of_unit = [f"{field}={unit}" for unit in units[-1:] for field in ("UNIT", "USER_UNIT")]
    if kept := kept_log(process):
        pid = None if is_launchers else process.pid
        return LogOrigin("kept", kept, "watchdogctl run", key, is_launchers, pid, of_unit=" + ".join(of_unit))
    with contextlib.suppress(psutil.Error, OSError):
        if found := _named_file(process, log_file) if log_file else _redirected_file(process):
            is_own = bool(log_file) or found[0].startswith(f"/proc/{process.pid}/")
            return LogOrigin("file", *found, key, is_launchers, process.pid if is_own and not is_launchers else None)
    if container := re.search(r"docker[-/]([0-9a-f]{64})", cgroup):
        return LogOrigin("docker", container[1], f"docker:{container[1][:12]}", key, is_launchers)
    output = _mode(f"/proc/{process.pid}/fd/2")
    if stat.S_ISSOCK(output) or (units and not output):  # another user's descriptors do not show
        label = f"journal:{units[-1]}" if units else "the journal"
        return LogOrigin("journal", " + ".join([f"_PID={process.pid}", *of_unit]), label, key, is_launchers)
    return None


def kept_log(process: psutil.Process) -> str | None:
    """The path of what `watchdogctl run` keeps of this process's output."""
    with contextlib.suppress(psutil.Error, OSError):
        path = Path(process.environ().get(KEPT_LOG, "").replace("/proc/self/", f"/proc/{process.pid}/"))
        # A process may have inherited the variable without the file.
        if KEPT_NAME in (path.readlink() if path.is_symlink() else path).name and path.is_file():
            return str(path)
    return None


def _mode(path: str) -> int:
    try:
        return Path(path).stat().st_mode
    except OSError:
        return 0


def _open_files(pid: int) -> dict[str, str]:
    """Each open file's path, by its link. Opening the link reaches the file even once renamed, or in a container."""
    targets = {f"/proc/{pid}/fd/{name}": target for name, target in read_links(f"/proc/{pid}/fd").items()}
    return {link: target for link, target in targets.items() if stat.S_ISREG(_mode(link))}


def _named_file(process: psutil.Process, log_file: str) -> tuple[str, str] | None:
    path = os.path.realpath(log_file if Path(log_file).is_absolute() else Path(process.cwd()) / log_file)
    for link, target in sorted(_open_files(process.pid).items(), key=lambda item: item[1]):
        if target.startswith(path):
            return link, path
    return (path, path) if Path(path).is_file() else None


def _redirected_file(process: psutil.Process) -> tuple[str, str] | None:
    if not psutil.LINUX:
        return None
    link = f"/proc/{process.pid}/fd/{1 if '--log-jsonl' in process.cmdline() else 2}"
    if stat.S_ISREG(_mode(link)):
        return link, str(Path(link).readlink())
    parent = process.parent()
    if not (parent and stat.S_ISFIFO(_mode(link))):
        return None
    # llama-server 2>&1 | tee FILE. Reading the pipe itself would take lines away from tee.
    for sibling in parent.children():
        if sibling.name() == "tee" and Path(f"/proc/{sibling.pid}/fd/0").readlink() == Path(link).readlink():
            return next((item for item in _open_files(sibling.pid).items() if not item[0].endswith("/2")), None)
    return None
