"""Which servers there are to watch: the configured ones, each with its process, and those that were found."""

from dataclasses import dataclass
from functools import cached_property
from urllib.parse import urlsplit

from llama_watchdog.collect.logs.origin import configured_origin
from llama_watchdog.collect.logs.source import Writer
from llama_watchdog.collect.server.address import is_this_machine
from llama_watchdog.collect.server.discovery import ServerProcess
from llama_watchdog.config.settings import Server
from llama_watchdog.model.subjects import Side, Subject, subject_of
from llama_watchdog.runtimes.interface import Runtime
from llama_watchdog.runtimes.registry import runtime_named


@dataclass(frozen=True)
class KnownServer:
    """A server that is configured, or found among the processes, or both."""

    name: str
    url: str
    configured: Server | None
    process: ServerProcess | None

    @cached_property
    def identity(self) -> object:
        """The poller is kept while this is unchanged, so that a reload never puts a second poll in flight."""
        return (self.process.pid, self.is_reachable) if self.process else self.url

    @cached_property
    def subject(self) -> Subject:
        return subject_of(Side.SERVER, self.name)

    @property
    def runtime(self) -> Runtime:
        return self.process.runtime if self.process else runtime_named(None)

    @cached_property
    def is_reachable(self) -> bool:
        return self.process is None or self.configured is not None or self.process.address.is_reachable

    @cached_property
    def writer(self) -> Writer | None:
        """The server as the writer of a log. None if no log of it can be read."""
        process, log = self.process, self.configured and self.configured.log
        origin = configured_origin(log) if log else process and process.log
        if not origin:
            return None
        port = process.address.port if process else None
        stream = str(port) if self.runtime.port_tag and not log else ""
        return Writer(self.subject, origin, process.started if process else None, port, stream)

    @cached_property
    def api_key(self) -> str | None:
        if self.configured and self.configured.api_key:
            return self.configured.api_key.get_secret_value()
        return self.process.api_key if self.process else None


def pair_up(servers: list[Server], processes: list[ServerProcess], discover: bool) -> list[KnownServer]:
    wanted, unclaimed = [], list(processes)
    for entry in servers:
        process = next((process for process in unclaimed if process.address.serves(entry.url)), None)
        process = process or _container_behind(entry, unclaimed)
        if process:
            unclaimed.remove(process)
        wanted.append(KnownServer(entry.label, entry.url, entry, process))
    for process in unclaimed if discover else ():
        is_taken = any(server.name == process.name for server in wanted)
        name = f"{process.name}@{process.address.label}" if is_taken else process.name
        wanted.append(KnownServer(name, process.address.url, None, process))
    return wanted


def _container_behind(entry: Server, processes: list[ServerProcess]) -> ServerProcess | None:
    """A published port may not show its container, so a `docker:` entry is matched to the only contained server."""
    url = urlsplit(entry.url)
    contained = [process for process in processes if process.address.is_contained and not process.runtime.is_launcher]
    if len(contained) != 1 or not is_this_machine(url.hostname or ""):
        return None
    return contained[0] if (entry.log or "").startswith("docker:") else None
