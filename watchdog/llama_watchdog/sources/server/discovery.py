"""Finds llama-server among the processes."""

import contextlib
import time
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from llama_watchdog.config.load import first_key
from llama_watchdog.llama import flags
from llama_watchdog.signals.samples import Values
from llama_watchdog.sources.files import read_text
from llama_watchdog.sources.logs.origin import LogOrigin
from llama_watchdog.sources.server import launchers
from llama_watchdog.sources.server.address import Address, find_address
from llama_watchdog.sources.server.config_ini import ini_options

# A wrapper script keeps its pid when it execs the server, so a new process is looked at for a while.
_YOUNG_FOR = 10.0
# A server binds its port only after it has downloaded its model.
_UNBOUND_EVERY = 5.0


@dataclass(frozen=True)
class ServerProcess:
    pid: int
    started: float
    argv: tuple[str, ...]  # secrets are masked
    address: Address
    launcher: str
    model: str | None
    config: Values
    log: LogOrigin | None
    api_key: str | None = field(repr=False)

    @property
    def name(self) -> str:
        """Never the pid, nor a launcher's random port: a restart must come back as the same server."""
        if self.launcher != "direct" and self.model:
            return f"{self.launcher}/{self.model}"
        return self.address.label


class Scanner:
    def __init__(self) -> None:
        self._seen_at: dict[int, float] = {}
        self._found: dict[int, ServerProcess] = {}
        self._unbound: dict[int, float] = {}  # when each was last looked at
        self._look_at_all = True

    def rescan(self) -> None:
        self._look_at_all = True

    def scan(self) -> list[ServerProcess]:
        """Listing pids is cheap and opening each is not, so only those that may have changed are opened."""
        now, look_at_all = time.monotonic(), self._look_at_all
        first_seen = now if self._seen_at else now - _YOUNG_FOR
        self._look_at_all = False
        self._seen_at = {pid: self._seen_at.get(pid, first_seen) for pid in psutil.pids()}
        self._found = {pid: found for pid, found in self._found.items() if _is_running(found)}
        self._unbound = {pid: looked for pid, looked in self._unbound.items() if pid in self._seen_at}
        for pid, seen_at in self._seen_at.items():
            is_due = look_at_all or now - seen_at < _YOUNG_FOR or now - self._unbound.get(pid, now) > _UNBOUND_EVERY
            if is_due and pid not in self._found:
                with contextlib.suppress(psutil.Error, OSError):
                    self._look_at(psutil.Process(pid), now)
        return list(self._found.values())

    def _look_at(self, process: psutil.Process, now: float) -> None:
        if not launchers.is_server(process):
            return
        if found := _describe(process):
            self._found[process.pid] = found
            self._unbound.pop(process.pid, None)
        else:
            self._unbound[process.pid] = now


def _is_running(found: ServerProcess) -> bool:
    try:
        process = psutil.Process(found.pid)
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _describe(process: psutil.Process) -> ServerProcess | None:
    argv = process.cmdline()
    try:
        environment: dict[str, str] | None = process.environ()
    except psutil.AccessDenied:
        environment = None
    stated = flags.read_options(argv, environment or {})
    from_files, is_sure = ini_options(process, environment or {})
    options = from_files | stated
    # Even a doubtful sleep time is heeded, since polling against it would keep the server awake.
    trusted = options if is_sure else {key: options[key] for key in options if key in (*stated, "sleep_after")}
    address = find_address(process, options)
    if address is None:
        return None
    launcher, parent = launchers.find_launcher(process)
    model = launchers.ollama_model_name(options.get("model", "")) if launcher == "ollama" else None
    return ServerProcess(
        pid=process.pid,
        started=process.create_time(),
        argv=flags.masked(argv),
        address=address,
        launcher=launcher,
        model=model or flags.model_name(options),
        log=launchers.find_log(process, address, launcher, parent),
        config=flags.config_signals(trusted, complete=environment is not None and is_sure)
        | ({} if environment is None else flags.environment_signals(environment)),
        api_key=_api_key(process, options),
    )


def _api_key(process: psutil.Process, options: dict[str, str]) -> str | None:
    key = options.get("api_key", "").partition(",")[0]
    if not key and "api_key_file" in options:
        with contextlib.suppress(psutil.Error, OSError):
            path = Path(process.cwd()) / options["api_key_file"]
            path = Path(f"/proc/{process.pid}/root{path}") if psutil.LINUX else path  # it may be a container's
            # Reading a pipe, as in --api-key-file <(pass show llama), would block.
            key = first_key(read_text(path) or "") if path.is_file() else ""
    return key if key.isascii() and key.isprintable() and key else None
