"""Finds the servers among the processes."""

import contextlib
import math
import os
import time
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from llama_watchdog.collect.exit_status import is_running
from llama_watchdog.collect.files import read_text
from llama_watchdog.collect.logs.origin import LogOrigin
from llama_watchdog.collect.server import launchers
from llama_watchdog.collect.server.address import Address, find_address
from llama_watchdog.config.load import first_key
from llama_watchdog.model.observation import Home
from llama_watchdog.model.subjects import Values
from llama_watchdog.runtimes.interface import Role, Runtime
from llama_watchdog.runtimes.llama_server import flags
from llama_watchdog.runtimes.llama_server.config_ini import ini_options
from llama_watchdog.runtimes.llama_server.masking import masked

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
    runtime: Runtime
    model: str | None
    model_path: str | None
    config: Values
    stated: frozenset[str] | None  # the options that the server was given; None if some may be hidden
    home: Home | None
    variables: tuple[str, ...]
    log: LogOrigin | None
    api_key: str | None = field(repr=False)
    role: Role = Role.LLAMA_SERVER
    launcher_pid: int | None = None
    own_options: dict[str, str] | None = None  # a front's, if its environment can be read
    other_user: str | None = None  # whose it is, if that hides its environment

    @property
    def name(self) -> str:
        """The name never holds the pid, nor a launcher's random port: a restart must come back as the same server."""
        if self.role is Role.FRONT:
            return self.runtime.name
        if self.runtime.is_launcher and self.model:
            return f"{self.runtime.name}/{self.model}"
        return self.address.label


class Scanner:
    def __init__(self) -> None:
        self._pids: set[int] = set()
        self._young: dict[int, float] = {}  # when each new pid was first seen
        self._found: dict[int, ServerProcess] = {}
        self._unbound: dict[int, float] = {}  # servers with no port yet, and when each was last checked
        self._look_at_all = True

    def rescan(self) -> None:
        self._look_at_all = True

    def look_at_unbound(self) -> None:
        """Has the next scan see whether a server that had no port has one now."""
        self._unbound = dict.fromkeys(self._unbound, -math.inf)

    def scan(self) -> list[ServerProcess]:
        """Listing pids is cheap and opening each is not, so only those that may have changed are opened."""
        now, look_at_all = time.monotonic(), self._look_at_all
        self._look_at_all = False
        young = self._list_young(now)
        self._found = {pid: found for pid, found in self._found.items() if is_running(pid)}
        self._unbound = {pid: looked for pid, looked in self._unbound.items() if pid in self._pids}
        waiting = {pid for pid, looked in self._unbound.items() if now - looked > _UNBOUND_EVERY}
        for pid in sorted((self._pids if look_at_all else young | waiting) - self._found.keys()):
            if _recognise(pid):
                with contextlib.suppress(psutil.Error, OSError):
                    self._look_at(psutil.Process(pid), now)
            else:
                self._unbound.pop(pid, None)
        return _without_the_replaced(list(self._found.values()))

    def has_news(self, of_new_processes: bool = True) -> bool:
        """Whether a scan could give anything else than the last."""
        if self._look_at_all or self._unbound or not all(map(is_running, self._found)):
            return True
        return of_new_processes and any(map(_recognise, self._list_young(time.monotonic()) - self._found.keys()))

    def _look_at(self, process: psutil.Process, now: float) -> None:
        """What is found is kept until the process ends, so nothing is read of it before it runs its own program."""
        runtime = None if self._is_a_fork(process) else launchers.recognise(process)
        if found := runtime and _describe(process, runtime):
            self._found[process.pid] = found
            self._unbound.pop(process.pid, None)
        else:
            self._unbound[process.pid] = now

    def _is_a_fork(self, process: psutil.Process) -> bool:
        """Until its exec, a server's child has that server's command line and port."""
        parent = self._found.get(process.ppid())
        return parent is not None and parent.argv == masked(process.cmdline())

    def _list_young(self, now: float) -> set[int]:
        before, self._pids = self._pids, set(psutil.pids())
        self._young |= dict.fromkeys(self._pids - before if before else (), now)
        self._young = {pid: seen for pid, seen in self._young.items() if now - seen < _YOUNG_FOR and pid in self._pids}
        return set(self._young)


def _without_the_replaced(servers: list[ServerProcess]) -> list[ServerProcess]:
    """One that is stopped in mid-request gives up its port, and may linger. What is seen there is its successor's."""
    holders = {each.address: each for each in sorted(servers, key=lambda each: each.started)}
    return [each for each in servers if holders[each.address] is each or not each.address.is_reachable]


def _recognise(pid: int) -> Runtime | None:
    try:
        return launchers.recognise(psutil.Process(pid))
    except (psutil.Error, OSError):
        return None


def _describe(process: psutil.Process, runtime: Runtime) -> ServerProcess | None:
    try:
        environment: dict[str, str] | None = process.environ()
    except psutil.AccessDenied:
        environment = None
    if (environment or {}).get(flags.TUNE_VARIABLE, str(os.getpid())) != str(os.getpid()):
        return None  # a trial's bad settings and sudden ends are no news for the owner
    role = runtime.role_of(process)
    if role is Role.LLAMA_SERVER:
        return _describe_llama_server(process, runtime, environment)
    options = runtime.own_options(process, environment or {})
    if (address := find_address(process, options, runtime.default_ports)) is None:
        return None
    is_front = role is Role.FRONT
    front = process if is_front else process.parent() or process
    return ServerProcess(
        pid=process.pid,
        started=process.create_time(),
        argv=masked(process.cmdline()),
        address=address,
        runtime=runtime,
        model=runtime.model_name(options) or flags.model_name(options),
        model_path=options.get("model"),
        log=launchers.launchers_log(runtime, front),
        config=flags.config_signals(options, complete=False)
        | ({} if environment is None else flags.environment_signals(environment)),
        stated=None,
        home=launchers.find_home(front),
        variables=(),
        api_key=None,
        role=role,
        launcher_pid=None if is_front else front.pid,
        own_options=options if is_front and environment is not None else None,
        other_user=process.username() if environment is None else None,
    )


def _describe_llama_server(
    process: psutil.Process, runtime: Runtime, environment: dict[str, str] | None
) -> ServerProcess | None:
    argv = process.cmdline()
    stated = flags.read_options(argv, environment or {})
    from_files, is_sure = ini_options(process, environment or {})
    options = from_files | stated
    # Even a doubtful sleep time is heeded, since polling against it would keep the server awake.
    trusted = options if is_sure else {key: options[key] for key in options if key in (*stated, "sleep_after")}
    address = find_address(process, options)
    if address is None:
        return None
    runtime, launcher = launchers.find_launcher(process) or (runtime, None)
    if runtime.api and "model" not in options:  # a front starts such a child only to list the GPUs
        return None
    is_complete = environment is not None and is_sure
    return ServerProcess(
        pid=process.pid,
        started=process.create_time(),
        argv=masked(argv),
        address=address,
        runtime=runtime,
        model=runtime.model_name(options) or flags.model_name(options),
        model_path=None if "repository" in options else options.get("model"),
        log=launchers.find_log(process, address, runtime, launcher),
        config=flags.config_signals(trusted, is_complete)
        | ({} if environment is None else flags.environment_signals(environment)),
        stated=frozenset(options) if is_complete else None,
        home=None if launcher else launchers.find_home(process),
        variables=flags.own_variables(environment or {}),
        api_key=_api_key(process, options),
        launcher_pid=launcher.pid if launcher else None,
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
