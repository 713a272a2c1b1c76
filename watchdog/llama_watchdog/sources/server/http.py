"""All HTTP to servers: bounded in size and time, and never holding on to one of their few threads."""

import socket
import ssl
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import httpx

from llama_watchdog.llama.endpoints import ForeignReplyError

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


@lru_cache(maxsize=32)
def _client(unix_socket: str | None, verify: bool) -> httpx.Client:
    # Keep-alive probes end the long wait for a machine that has lost power.
    options = [] if unix_socket else [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)]
    if options and hasattr(socket, "TCP_KEEPIDLE"):
        options += [(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 20), (socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 5)]
    transport = httpx.HTTPTransport(
        uds=unix_socket, verify=ssl.create_default_context() if verify else False, socket_options=options
    )
    # An idle keep-alive connection occupies one of the server's threads, and old builds have three.
    headers = {"Connection": "close", "Accept-Encoding": "identity", "User-Agent": "llama-watchdog"}
    return httpx.Client(transport=transport, headers=headers, trust_env=False)


class Endpoint:
    """One server's HTTP side, for one thread to use."""

    def __init__(self, url: str, api_key: str | None, unix_socket: str | None = None, verify: bool = True) -> None:
        self.api_key = api_key
        self.waiting: Wait | None = None  # the request that has no reply yet; other threads read this
        self._url = url
        self._unix_socket = unix_socket
        self._verify = verify and url.startswith("https:")  # loading certificates costs time and memory

    def get(self, path: str) -> tuple[int, bytes]:
        headers = {"Authorization": f"Bearer {self.api_key}"} if self.api_key else {}
        timeout = httpx.Timeout(
            _BLOCKING_SECONDS if path in BLOCKING_PATHS else _HARMLESS_SECONDS, connect=_CONNECT_SECONDS
        )
        self.waiting = Wait(path, time.monotonic())
        try:
            client = _client(self._unix_socket, self._verify)
            with client.stream("GET", self._url + path, headers=headers, timeout=timeout) as response:
                self.waiting = None
                return response.status_code, _read_body(response)
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            if "SSL" in str(error):
                raise ForeignReplyError("the TLS handshake failed, or the certificate is not trusted") from None
            raise UnreachableError(str(error).rpartition("] ")[2].lower() or "timed out") from None
        except httpx.RemoteProtocolError as error:
            if "disconnected" in str(error):
                raise NoAnswerError from None
            raise ForeignReplyError("the reply is not HTTP") from None
        except httpx.HTTPError:
            raise NoAnswerError from None
        finally:
            self.waiting = None

    def stream(self, path: str) -> Iterator[bytes]:
        """A reply that is meant never to end."""
        timeout = httpx.Timeout(_BLOCKING_SECONDS, connect=_CONNECT_SECONDS)
        try:
            with _client(self._unix_socket, self._verify).stream("GET", self._url + path, timeout=timeout) as response:
                if not response.is_success:
                    raise ForeignReplyError(f"status {response.status_code}")
                yield from response.iter_raw()
        except httpx.ReadTimeout:
            return
        except httpx.HTTPError:
            raise NoAnswerError from None


def _read_body(response: httpx.Response) -> bytes:
    body, deadline = bytearray(), time.monotonic() + _BODY_SECONDS
    for chunk in response.iter_raw():
        body += chunk
        if len(body) > MAX_BODY_BYTES or time.monotonic() > deadline:
            raise ForeignReplyError("the reply does not end")
    return bytes(body)


def ping(url: str) -> bool:
    """Fetches a URL and throws the body away."""
    try:
        with _client(None, url.startswith("https:")).stream("GET", url, timeout=10, follow_redirects=True) as response:
            return response.is_success
    except (httpx.HTTPError, httpx.InvalidURL):
        return False
