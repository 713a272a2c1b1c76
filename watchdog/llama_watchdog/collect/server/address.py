"""Where a server process listens, and whether a configured URL means it."""

import contextlib
import ipaddress
import socket
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psutil

from llama_watchdog.collect.server import container
from llama_watchdog.runtimes.llama_server.flags import DEFAULT_PORTS, read_options

_WILDCARDS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


@dataclass(frozen=True)
class Address:
    host: str  # the bound address, or the path of a Unix socket
    port: int | None  # None for a Unix socket
    prefix: str = ""
    tls: bool = False
    is_contained: bool = False
    is_reachable: bool = True  # false for a container's port with no way in from here

    @property
    def label(self) -> str:
        if self.port is None:
            return self.host
        host = _WILDCARDS.get(self.host, self.host) if self.is_reachable else "container"
        return f"[{host}]:{self.port}" if ":" in host else f"{host}:{self.port}"

    @property
    def url(self) -> str:
        if self.port is None:
            return f"unix:{self.host}"
        return f"{'https' if self.tls else 'http'}://{self.label}{self.prefix}"

    def serves(self, url: str) -> bool:
        parts = urlsplit(url)
        host = parts.hostname or ""
        if (parts.port or (443 if parts.scheme == "https" else 80)) != self.port or not self.is_reachable:
            return False
        if host == self.host:
            return True
        is_any_of_ours = self.host in _WILDCARDS or (
            (host in _WILDCARDS or not _ip(host)) and is_this_machine(self.host)
        )
        return is_any_of_ours and is_this_machine(host)


def _ip(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def is_this_machine(host: str) -> bool:
    """Decided without DNS, which can hang."""
    if (address := _ip(host)) is None:
        own = socket.gethostname().lower()
        return host.lower() in ("localhost", own, f"{own}.local")
    if address.is_loopback or address.is_unspecified:
        return True
    return any(entry.address == host for entries in psutil.net_if_addrs().values() for entry in entries)


def find_address(
    process: psutil.Process, options: dict[str, str], default_ports: tuple[int, ...] = DEFAULT_PORTS
) -> Address | None:
    """None until the process listens: the port in its arguments may belong to another program."""
    host = options.get("host", "127.0.0.1").partition(",")[0]
    prefix, tls = options.get("api_prefix", "").rstrip("/"), "tls_certificate" in options
    if host.endswith(".sock"):
        path = Path(host) if Path(host).is_absolute() else Path(process.cwd()) / host
        return Address(str(path), None, prefix) if path.exists() else None
    port = options.get("port", "")
    wanted = [int(port)] if port.isdecimal() and port != "0" else _ports_by_owner(process) or list(default_ports)
    if container.is_contained(process.pid):
        inside = next((listener for listener in container.listeners(process.pid) if listener[1] in wanted), None)
        outside = inside and container.way_in(process.pid, *inside)
        return inside and Address(*(outside or inside), prefix, tls, is_contained=True, is_reachable=bool(outside))
    try:
        listeners = _listeners(process.net_connections("tcp"))
    except psutil.AccessDenied:
        # Another user's process: all that shows is that somebody listens where its arguments say.
        sockets = (entry for entry in psutil.net_connections("tcp") if entry.pid is None)
        listeners = [listener for listener in _listeners(sockets) if listener[1] in wanted]
    if not listeners:
        return None
    return Address(*min(listeners, key=lambda listener: (listener[1] not in wanted, listener)), prefix, tls)


def _ports_by_owner(process: psutil.Process) -> list[int]:
    """Another user's variables and descriptors are hidden, but each socket's owner is not.

    A port is surely the server's if its user has no other there, and runs nothing else that could have opened it.
    """
    if not psutil.LINUX:
        return []
    uid, children = process.uids().effective, process.children(recursive=True)
    ports = {port for _, port in container.listeners(process.pid, uid)}
    for child in children:
        with contextlib.suppress(psutil.Error, ValueError):
            ports.discard(int(read_options(child.cmdline(), {}).get("port", "")))
    if len(ports) != 1:
        return []
    network, family = container.network_of(process.pid), {each.pid for each in (process, *children, *process.parents())}
    for pid in set(psutil.pids()) - family:
        with contextlib.suppress(psutil.Error):
            if container.network_of(pid) == network and psutil.Process(pid).uids().effective == uid:
                return []
    return list(ports)


def _listeners(sockets: Iterable[Any]) -> list[tuple[str, int]]:
    return [(entry.laddr.ip, entry.laddr.port) for entry in sockets if entry.status == psutil.CONN_LISTEN]
