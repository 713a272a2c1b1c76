"""The address to listen on, and the HTTP server."""

import ipaddress
import os
import re
import signal
import socket
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import uvicorn
from starlette.types import ASGIApp

from llama_watchdog.model.wording import shortened
from llama_watchdog.userfiles.problems import BadInputError

_ADDRESS = re.compile(r"(?:\[([^\]]+)\]|([^:/\[\]]+)):([0-9]{1,5})")


@dataclass(frozen=True)
class Address:
    host: str  # as it was given
    family: socket.AddressFamily
    resolved: tuple[object, ...]

    @classmethod
    def parse(cls, text: str) -> "Address":
        """Raises BadInputError."""
        match = _ADDRESS.fullmatch(text)
        if not match or int(match[3]) > 65535:
            problem = f"'{shortened(text)}' is not HOST:PORT, such as 127.0.0.1:9757 or [::1]:9757"
            raise BadInputError.at("--listen", problem)
        host = match[1] or match[2]
        try:
            found = socket.getaddrinfo(host, int(match[3]), type=socket.SOCK_STREAM)
        except (OSError, UnicodeError):
            raise BadInputError.at("--listen", f"no address is known for '{shortened(host)}'") from None
        family, *_, resolved = min(found, key=lambda each: each[0] != socket.AF_INET)
        return cls(host, family, resolved)

    @property
    def is_loopback(self) -> bool:
        return ipaddress.ip_address(str(self.resolved[0])).is_loopback

    def listen(self) -> socket.socket:
        """Raises BadInputError."""
        try:
            listener = socket.create_server(self.resolved, family=self.family)
        except OSError as error:
            reason = os.strerror(error.errno or 0).lower()
            problem = f"cannot listen on port {self.resolved[1]} of {self.host}: {reason}"
            raise BadInputError.at("--listen", f"{problem}; choose another, or port 0 for a free one") from None
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # else a reply's body waits 40 ms for an ACK
        return listener

    def url(self, listener: socket.socket) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"http://{host}:{listener.getsockname()[1]}/"


def http_server(app: ASGIApp, **options: Any) -> uvicorn.Server:
    """Requests are not logged: someone may put a token in a URL."""
    usual: dict[str, Any] = {"log_level": "error", "access_log": False, "server_header": False, "proxy_headers": False}
    usual |= {"lifespan": "off", "http": "h11", "ws": "none", "timeout_graceful_shutdown": 2}
    return uvicorn.Server(uvicorn.Config(app, **usual | options))


def serve(app: ASGIApp, listener: socket.socket) -> None:
    """Runs until Ctrl-C or SIGTERM."""
    # uvicorn raises the signal again once it has stopped.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        http_server(app).run([listener])
