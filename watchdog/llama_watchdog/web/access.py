"""Who may ask: the Host header, the token and the method. Also the headers that every reply carries."""

import base64
import hashlib
import hmac
import importlib.util
import ipaddress
import os
import re
import socket
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from llama_watchdog.userfiles.encoding import read_text
from llama_watchdog.userfiles.problems import BadInputError
from llama_watchdog.web.server import Address

TOKEN_VARIABLE = "LLAMA_WATCHDOG_WEB_TOKEN"

_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+?)\.?)(?::[0-9]*)?")
_STYLE_SHEET = re.compile(rb'createElement\("style"\)[^`]{0,200}\.textContent=`([^`]*)`')


def read_token(file: Path | None) -> str | None:
    """Raises BadInputError, which never quotes the token."""
    if not file and TOKEN_VARIABLE not in os.environ:
        return None
    token = (read_text(file) if file else os.environ[TOKEN_VARIABLE]).strip()
    if not re.fullmatch(r"[!-~]+", token):
        message = "a token is one word of ASCII characters, as `openssl rand -hex 16` prints"
        raise BadInputError.at(file or TOKEN_VARIABLE, message)
    return token


@dataclass(frozen=True)
class Access:
    token: str | None = field(default=None, repr=False)
    names: frozenset[str] = frozenset({"localhost"})

    @classmethod
    def at(cls, address: Address, token: str | None, names: Iterable[str] = ()) -> "Access":
        """Raises BadInputError."""
        known = {"localhost", address.host, *names}
        if not address.is_loopback:
            if not token:
                message = f"others can reach {address.host}, so it needs a token: --token-file FILE or {TOKEN_VARIABLE}"
                raise BadInputError.at("--listen", message)
            known |= {own := socket.gethostname(), f"{own.partition('.')[0]}.local"}
        return cls(token, frozenset(_name_in(name) or name for name in known))

    def refusal(self, method: str, headers: Headers) -> Response | None:
        if not self.knows(headers.get("host", "")):
            return PlainTextResponse("Unknown name in the Host header. Allow it with --allow-host NAME.\n", 400)
        if self.token and not _is_same(_token_in(headers.get("authorization", "")), self.token.encode()):
            text = "Give the token as the password, with any user name, or as `Authorization: Bearer TOKEN`.\n"
            return PlainTextResponse(text, 401, {"WWW-Authenticate": 'Basic realm="llama-watchdog"'})
        if method not in ("GET", "HEAD"):
            return PlainTextResponse("It is read-only: use GET or HEAD.\n", 405, {"Allow": "GET, HEAD"})
        return None

    def knows(self, host: str) -> bool:
        """Guards against DNS rebinding: a web site that points its own name at this machine could read the replies."""
        name = _name_in(host)
        try:
            return name in self.names or ipaddress.ip_address(name).is_loopback or self.token is not None
        except ValueError:
            return False


class Guard:
    """Wraps the whole application, so that its error pages have the headers too."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access
        self._headers = _HEADERS | {"Content-Security-Policy": _content_security_policy()}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in self._headers.items():
                    headers.setdefault(name, value)
            await send(message)

        app = self._access.refusal(scope["method"], Headers(scope=scope)) or self._app
        await app(scope, receive, send_with_headers)


def _name_in(host: str) -> str:
    match = _HOST.fullmatch(host.lower())
    return (match[1] or match[2]) if match else ""


def _token_in(authorization: str) -> bytes:
    scheme, _, credentials = authorization.partition(" ")
    if scheme.lower() == "basic":
        try:
            return base64.b64decode(credentials).partition(b":")[2]
        except ValueError:
            return b""
    return credentials.strip().encode() if scheme.lower() == "bearer" else b""


def _is_same(given: bytes, token: bytes) -> bool:
    """Digests are compared, so that the time taken does not tell even the length."""
    return hmac.compare_digest(hashlib.sha256(given).digest(), hashlib.sha256(token).digest())


def plotly_file() -> Path:
    """The plotly.js in the installed package, which is not imported since nothing else of it is used."""
    spec = importlib.util.find_spec("plotly")
    assert spec is not None, "plotly is not installed"
    return Path(spec.origin or "").with_name("package_data") / "plotly.min.js"


def _content_security_policy() -> str:
    """plotly adds an empty style sheet, which it then fills by script, and one for maps. Hashes allow just those."""
    sheets = [b"", *_STYLE_SHEET.findall(plotly_file().read_bytes())]
    hashes = " ".join(f"'sha256-{base64.b64encode(hashlib.sha256(sheet).digest()).decode()}'" for sheet in sheets)
    return (
        f"default-src 'none'; script-src 'self'; style-src 'self' {hashes}; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )
