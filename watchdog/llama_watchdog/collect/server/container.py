"""A server in another network namespace: its port is the container's, and the same port here is somebody else's."""

import contextlib
import ipaddress
import re
import socket
import sys
from pathlib import Path

import psutil

_LISTEN = "0A"
_DOCKERS_RESOLVER = "127.0.0.11"  # it listens inside the container, as root


def is_contained(pid: int) -> bool:
    return network_of(pid) not in (None, network_of("self"))


def network_of(pid: int | str) -> int | None:
    """Each namespace has its own files under /proc/PID/net, which anybody may read, unlike /proc/PID/ns."""
    try:
        return Path(f"/proc/{pid}/net/tcp").stat().st_ino
    except OSError:
        return None


def listeners(pid: int, uid: int | None = None) -> list[tuple[str, int]]:
    """The listening addresses in the process's network namespace, or one user's. psutil sees only our own namespace."""
    found = []
    for name in ("tcp", "tcp6"):
        with contextlib.suppress(OSError):
            rows = (line.split() for line in Path(f"/proc/{pid}/net/{name}").read_text().splitlines()[1:])
            found += [_decoded(row[1]) for row in rows if row[3] == _LISTEN and uid in (None, int(row[7]))]
    return [listener for listener in found if listener[0] != _DOCKERS_RESOLVER]


def _decoded(address: str) -> tuple[str, int]:
    host, _, port = address.partition(":")
    words = (int(host[start : start + 8], 16).to_bytes(4, sys.byteorder) for start in range(0, len(host), 8))
    return str(ipaddress.ip_address(b"".join(words))), int(port, 16)


def way_in(pid: int, bound_to: str, port: int) -> tuple[str, int] | None:
    """The address at which this machine reaches the server: its published port, or else its own address on a bridge."""
    addresses = [address for address in _own_addresses(pid) if bound_to in ("0.0.0.0", "::", address)]
    direct = next(filter(_is_next_door, addresses), None)
    return None if direct is None else _published(direct, port) or (direct, port)


def _own_addresses(pid: int) -> list[str]:
    try:
        routes = Path(f"/proc/{pid}/net/fib_trie").read_text()
    except OSError:
        return []
    addresses = re.findall(r"(\d+(?:\.\d+){3})\s+/32 host LOCAL", routes)
    return [address for address in addresses if not address.startswith("127.")]


def _is_next_door(address: str) -> bool:
    """Whether the address is another host on one of our networks. A rootless container's address is not."""
    ours = [
        ipaddress.ip_interface(f"{entry.address}/{entry.netmask}")
        for entries in psutil.net_if_addrs().values()
        for entry in entries
        if entry.family == socket.AF_INET and entry.netmask
    ]
    target = ipaddress.ip_address(address)
    return all(target != own.ip for own in ours) and any(target in own.network for own in ours)


def _published(address: str, port: int) -> tuple[str, int] | None:
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, KeyError, ValueError):
            if process.name() == "docker-proxy":
                argv = process.cmdline()
                options = dict(zip(argv[1::2], argv[2::2], strict=False))
                if (options["-container-ip"], options["-container-port"]) == (address, str(port)):
                    return options["-host-ip"], int(options["-host-port"])
    return None
