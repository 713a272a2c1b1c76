"""Polls of servers: bounded in size and time, and never holding on to one of their few threads.

They go over bare sockets, since httpx takes several times the CPU for each, and some MiB.
"""

import socket
import ssl
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from ipaddress import ip_address
from urllib.parse import quote, urlsplit

from llama_watchdog.llama.endpoints import ForeignReplyError
from llama_watchdog.sources.server.reply import Reply

MAX_BODY_BYTES = 16 * 2**20  # on old builds /slots holds every prompt
_BODY_SECONDS = 10.0
_CONNECT_SECONDS = 5.0
_HARMLESS_SECONDS = 120.0
# These wait for the running batch, and a poll that is abandoned still holds its thread in the server.
_BLOCKING_SECONDS = 3600.0
BLOCKING_PATHS = ("/slots", "/metrics")


class UnreachableError(Exception):
    """Nothing accepts the connection."""


class NoAnswerError(Exception):
    """It accepted the connection, then timed out or hung up."""


@dataclass(frozen=True)
class Wait:
    path: str
    since: float


@cache
def _tls(verify: bool) -> ssl.SSLContext:
    if verify:
        return ssl.create_default_context()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


class Endpoint:
    """One server's HTTP side, for one thread to use."""

    def __init__(self, url: str, api_key: str | None, unix_socket: str | None = None, verify: bool = True) -> None:
        self.api_key = api_key
        self.waiting: Wait | None = None  # the request that has no reply yet; other threads read this
        parts = urlsplit(url)
        self._is_tls, self._prefix = parts.scheme == "https", quote(parts.path, safe="/%")
        self._address = (parts.hostname or "", parts.port or (443 if self._is_tls else 80))
        self._host = parts.netloc
        self._unix_socket, self._verify = unix_socket, verify

    def get(self, path: str) -> tuple[int, bytes]:
        self.waiting = Wait(path, time.monotonic())
        try:
            with self._ask(path, _BLOCKING_SECONDS if path in BLOCKING_PATHS else _HARMLESS_SECONDS) as reply:
                self.waiting = None
                return reply.status, _whole_body(reply)
        finally:
            self.waiting = None

    def stream(self, path: str) -> Iterator[bytes]:
        """A reply that is meant never to end."""
        with self._ask(path, _BLOCKING_SECONDS) as reply, suppress(TimeoutError):
            if reply.status != 200:
                raise ForeignReplyError(f"status {reply.status}")
            yield from filter(None, reply.body())

    @contextmanager
    def _ask(self, path: str, timeout: float) -> Iterator[Reply]:
        with self._connect() as link, closing(Reply(link)) as reply:
            try:
                link.settimeout(timeout)
                link.sendall(_request(self._host, self._prefix + path, self.api_key))
                reply.wait_for_head()
                yield reply
            except OSError:
                raise NoAnswerError from None

    def _connect(self) -> socket.socket:
        try:
            link = _open(socket.AF_UNIX, self._unix_socket) if self._unix_socket else _open_tcp(*self._address)
            return _tls(self._verify).wrap_socket(link, server_hostname=self._address[0]) if self._is_tls else link
        except ssl.SSLError:
            raise ForeignReplyError("the TLS handshake failed, or the certificate is not trusted") from None
        except OSError as error:
            raise UnreachableError((error.strerror or "timed out").lower()) from None


def _request(host: str, path: str, api_key: str | None) -> bytes:
    host = host if host.isascii() else host.encode("idna").decode()
    # An idle keep-alive connection occupies one of the server's threads, and old builds have three.
    lines = [f"GET {path} HTTP/1.1", f"Host: {host}", "Connection: close", "User-Agent: llama-watchdog"]
    lines += ["Accept-Encoding: identity", *([f"Authorization: Bearer {api_key}"] if api_key else [])]
    return "\r\n".join([*lines, "", ""]).encode()


def _open(family: int, address: str | tuple[str, int]) -> socket.socket:
    link = socket.socket(family)
    link.settimeout(_CONNECT_SECONDS)
    try:
        link.connect(address)
    except OSError:
        link.close()
        raise
    return link


@cache
def _loopback_family(host: str) -> int | None:
    with suppress(ValueError):
        if (address := ip_address(host)).is_loopback:
            return socket.AF_INET if address.version == 4 else socket.AF_INET6
    return None


def _open_tcp(host: str, port: int) -> socket.socket:
    if family := _loopback_family(host):  # spares the resolver
        return _open(family, (host, port))
    link = socket.create_connection((host, port), _CONNECT_SECONDS)
    # Keep-alive probes end the long wait for a machine that has lost power.
    link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    if hasattr(socket, "TCP_KEEPIDLE"):
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 20)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 5)
    return link


def _whole_body(reply: Reply) -> bytes:
    body, deadline = bytearray(), time.monotonic() + _BODY_SECONDS
    for chunk in reply.body():
        body += chunk
        if len(body) > MAX_BODY_BYTES or time.monotonic() > deadline:
            raise ForeignReplyError("the reply does not end")
    return bytes(body)
