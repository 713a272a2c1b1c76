"""Polls of servers: bounded in size and time, and never holding on to one of their few threads."""

import errno
import socket
import ssl
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from http import HTTPStatus
from typing import Any

import httpx

from llama_watchdog.runtimes.llama_server.endpoints import ForeignReplyError

MAX_BODY_BYTES = 16 * 2**20  # on old builds /slots holds every prompt
CONNECT_SECONDS = 5.0
_REFUSED_WITHIN = 0.05  # seconds, on this machine
_BODY_SECONDS = 10.0
_HARMLESS_SECONDS = 120.0
# These paths wait for the running batch, and a poll that is abandoned still holds its thread in the server.
BLOCKING_PATHS = ("/slots", "/metrics")
_BLOCKING_SECONDS = 3600.0
_NO_UPSTREAM = (502, 504, 521, 522, 523, 530)  # the last four are Cloudflare's

# Keep-alive probes end the long wait for a machine that has lost power.
_KEEP_ALIVE = [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)]
if hasattr(socket, "TCP_KEEPIDLE"):
    _KEEP_ALIVE += [(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 20), (socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 5)]


class UnreachableError(Exception):
    """Nothing accepts the connection, or only a proxy that cannot reach the server."""


class NoAnswerError(Exception):
    """The server accepted the connection, then timed out or hung up."""


@dataclass(frozen=True)
class Wait:
    path: str
    since: float


@cache
def tls_context(verify: bool) -> ssl.SSLContext:
    """Trusts the system's certificates, where httpx would trust only its own bundle."""
    return ssl.create_default_context() if verify else httpx.create_ssl_context(verify=False)


def request_headers(api_key: str | None = None) -> httpx.Headers:
    # An idle keep-alive connection occupies one of the server's threads, and old builds have three.
    headers = {"Connection": "close", "Accept-Encoding": "identity", "User-Agent": "llama-watchdog"}
    return httpx.Headers(headers | ({"Authorization": f"Bearer {api_key}"} if api_key else {}), encoding="utf-8")


class Endpoint:
    """One server's HTTP side, for one thread to use."""

    def __init__(self, url: str, api_key: str | None, unix_socket: str | None = None, verify: bool = True) -> None:
        self.api_key = api_key
        self.waiting: Wait | None = None  # the request that has no reply yet; other threads read this
        self._url = url
        self._socket: socket.socket | None = None  # of the last request
        self._request = lru_cache(maxsize=16)(self._build)  # building one is a good part of a poll's cost
        # The bare transport keeps no cookies, follows no redirect and reads no proxy variable, unlike httpx.Client.
        self._transport = httpx.HTTPTransport(
            verify=tls_context(verify and url.lower().startswith("https:")),
            uds=unix_socket,
            socket_options=None if unix_socket else _KEEP_ALIVE,
        )

    def get(self, path: str) -> tuple[int, bytes]:
        self.waiting = Wait(path, time.monotonic())
        try:
            with self._ask(path, _BLOCKING_SECONDS if path in BLOCKING_PATHS else _HARMLESS_SECONDS) as response:
                self.waiting = None
                status, body = response.status_code, _whole_body(response)
            _check_proxy(status, body, path)
            return status, body
        finally:
            self.waiting = None

    def stream(self, path: str) -> Iterator[bytes]:
        """A reply that is meant never to end."""
        with self._ask(path, _BLOCKING_SECONDS) as response, suppress(httpx.ReadTimeout):
            if response.status_code != 200:
                raise ForeignReplyError(f"status {response.status_code}")
            yield from response.iter_raw()

    def hang_up(self) -> None:
        """From another thread."""
        with suppress(OSError):
            if self._socket:
                self._socket.shutdown(socket.SHUT_RDWR)

    def has_stopped_listening(self) -> bool:
        """From another thread, while a request waits. It sends nothing."""
        with suppress(OSError):
            if asking := self._socket:
                with socket.socket(asking.family) as other:
                    other.settimeout(_REFUSED_WITHIN)
                    return other.connect_ex(asking.getpeername()) == errno.ECONNREFUSED
        return False

    def _build(self, path: str, api_key: str | None, seconds: float) -> httpx.Request:
        extensions = {"timeout": httpx.Timeout(seconds, connect=CONNECT_SECONDS).as_dict(), "trace": self._note_socket}
        return httpx.Request("GET", self._url + path, headers=request_headers(api_key), extensions=extensions)

    def _note_socket(self, event: str, details: dict[str, Any]) -> None:
        if event.startswith("connection.") and event.endswith(".complete") and details["return_value"]:
            self._socket = details["return_value"].get_extra_info("socket")

    @contextmanager
    def _ask(self, path: str, seconds: float) -> Iterator[httpx.Response]:
        try:
            with closing(self._transport.handle_request(self._request(path, self.api_key, seconds))) as response:
                yield response
        except httpx.HTTPError as error:
            raise explain(error) from None


def explain(error: httpx.HTTPError) -> UnreachableError | NoAnswerError | ForeignReplyError:
    """What a failed request says about the server. httpx's own message is not passed on, as it may quote the reply."""
    text = str(error).lower()
    if isinstance(error, httpx.ConnectTimeout):
        return UnreachableError("timed out")
    if isinstance(error, httpx.ConnectError):
        if "ssl" in text:
            return ForeignReplyError("the TLS handshake failed, or the certificate is not trusted")
        return UnreachableError(text.rpartition("] ")[2])  # without "[Errno 111] "
    if isinstance(error, httpx.RemoteProtocolError) and not text.startswith(("server disconnected", "peer ")):
        return ForeignReplyError("the reply does not end" if "too long" in text else "the reply is not HTTP")
    return NoAnswerError()


def _check_proxy(status: int, body: bytes, path: str) -> None:
    """Raises if a reverse proxy answers in the server's place. llama-server's own 503 is JSON."""
    if status == HTTPStatus.GATEWAY_TIMEOUT and path in BLOCKING_PATHS:
        raise NoAnswerError  # a long batch outlasts the proxy's patience
    if status in _NO_UPSTREAM or (status == HTTPStatus.SERVICE_UNAVAILABLE and not body.lstrip().startswith(b"{")):
        raise UnreachableError(f"a proxy answers in its place, with status {status}")


def _whole_body(response: httpx.Response) -> bytes:
    body, deadline = bytearray(), time.monotonic() + _BODY_SECONDS
    for chunk in response.iter_raw():  # not decompressed, so that the limit bounds the memory
        body += chunk
        if len(body) > MAX_BODY_BYTES or time.monotonic() > deadline:
            raise ForeignReplyError("the reply does not end")
    return bytes(body)
