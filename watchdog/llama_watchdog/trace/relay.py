"""Passes HTTP on to one server, chunk by chunk, and keeps a copy of each request for a completion."""

import asyncio
import json
import math
import re
import socket
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress

import httpx
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse, Response
from starlette.types import Receive, Scope, Send

from llama_watchdog.trace.call import Call
from llama_watchdog.web.access import Access

_COMPLETIONS = re.compile(r"/(?:completions?|responses|messages|api/chat|api(?:/v1)?/generate|generate/stream)/?$")
# These are about one connection, and the relay has two.
_HOP_BY_HOP = {b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization", b"te", b"upgrade", b"expect"}
_KEY_HEADERS = (b"authorization", b"x-api-key")
_MOST_HELD = 64 * 2**20  # bytes of all the bodies that wait to be read
_THIS_MACHINE = Access(names=frozenset({"localhost", "host.docker.internal"}))
_CONNECT_WITHIN = 10.0

_RawHeaders = list[tuple[bytes, bytes]]


class _Body(httpx.AsyncByteStream):
    def __init__(self, receive: Receive, on_chunk: Callable[[bytes], None]) -> None:
        self._receive, self._on_chunk = receive, on_chunk
        self._is_read, self._has_left = asyncio.Event(), False

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while not self._is_read.is_set():
            message = await self._receive()
            if message["type"] == "http.disconnect":
                self._has_left = True
                self._is_read.set()
                raise asyncio.CancelledError
            self._on_chunk(message["body"])
            if not message["more_body"]:
                self._is_read.set()
            yield message["body"]

    async def client_leaves(self) -> None:
        await self._is_read.wait()
        if not self._has_left:
            await self._receive()


class Relay:
    """An ASGI application. `on_start` and `on_end` get each call, and must not block."""

    def __init__(
        self, url: str, verify: bool, on_start: Callable[[Call], None], on_end: Callable[[Call], None]
    ) -> None:
        self.passed_on = 0
        self._url, self._on_start, self._on_end = httpx.URL(url), on_start, on_end
        self._prefix = self._url.raw_path.rstrip(b"/")
        self._is_open_to_pages = _THIS_MACHINE.knows(self._url.netloc.decode()) and not self._prefix
        # llama-server may close a connection as the next request sets out on it. Only a TLS handshake is worth that.
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=8 * (self._url.scheme == "https"))
        # A bare transport adds no header, cookie or key, follows no redirect, and takes no proxy from the environment.
        self._transport = httpx.AsyncHTTPTransport(verify=verify, limits=limits)
        self._holding: list[Call] = []

    async def warm_up(self) -> None:
        """httpx imports much with its first connection, so that is made to a port which refuses it."""
        with socket.socket() as bound, suppress(httpx.TransportError):
            bound.bind(("127.0.0.1", 0))
            url, timeout = f"http://127.0.0.1:{bound.getsockname()[1]}", {"timeout": {"connect": 0.1}}
            await self._transport.handle_async_request(httpx.Request("GET", url, extensions=timeout))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if refusal := self._refusal(Headers(scope=scope)):
            await refusal(scope, receive, send)
            return
        keys = {name: value for name, value in scope["headers"] if name in _KEY_HEADERS}
        call = Call(scope["path"], scope["client"], keys, time.monotonic())
        if is_traced := scope["method"] == "POST" and _COMPLETIONS.search(call.path):
            self._holding = [each for each in self._holding if each.body is not None] + [call]
            self._on_start(call)
        else:
            call.body = None
        self.passed_on += 1
        body = _Body(receive, lambda chunk: call.take_body(chunk, _MOST_HELD - sum(e.held for e in self._holding)))
        reply = asyncio.create_task(self._pass_on(scope, body, send, call, bool(is_traced)))
        leaving = asyncio.create_task(body.client_leaves())
        try:
            await asyncio.wait((reply, leaving), return_when=asyncio.FIRST_COMPLETED)
        finally:
            call.is_cancelled, call.end = call.end == math.inf, min(call.end, time.monotonic())
            leaving.cancel()
            if call.is_cancelled:
                reply.cancel()  # which closes the server's connection, so that it stops too
            with suppress(asyncio.CancelledError):
                await reply
            if is_traced:
                self._on_end(call)

    def _refusal(self, headers: Headers) -> Response | None:
        """A server's own checks of Origin still work, but not those of Host, nor a browser's of where it may go."""
        if not _THIS_MACHINE.knows(headers.get("host", "")):
            return PlainTextResponse("watchdogctl trace answers only to localhost and its address.\n", 403)
        origin = headers.get("origin", "null" if headers.get("sec-fetch-site") == "cross-site" else "")
        scheme, _, host = origin.partition("://")
        is_foreign = origin == "null" or (scheme in ("http", "https") and not _THIS_MACHINE.knows(host))
        if is_foreign and not self._is_open_to_pages:
            return PlainTextResponse("watchdogctl trace lets no web site reach this server.\n", 403)
        return None

    async def _pass_on(self, scope: Scope, body: _Body, send: Send, call: Call, is_traced: bool) -> None:
        try:
            response = await self._transport.handle_async_request(self._request(scope, body))
        except httpx.TransportError as error:
            call.end, call.is_broken = time.monotonic(), True
            await _say_unreachable(send, f"watchdogctl trace got no answer from {self._url}: {error!r}")
            return
        call.status, call.headers = response.status_code, dict(response.headers)
        try:
            headers = _end_to_end(response.headers.raw, b"transfer-encoding")
            await send({"type": "http.response.start", "status": response.status_code, "headers": headers})
            async for chunk in response.aiter_raw():
                now = time.monotonic()
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
                if is_traced:
                    call.take_reply(chunk, now)
            call.end = time.monotonic()
            await send({"type": "http.response.body"})
        except httpx.TransportError:  # a reply that is left unfinished breaks the client's connection too
            call.end, call.is_broken = time.monotonic(), True
        finally:
            await response.aclose()

    def _request(self, scope: Scope, body: _Body) -> httpx.Request:
        target = self._prefix + scope["raw_path"] + (b"?" + scope["query_string"] if scope["query_string"] else b"")
        headers = [(b"host", self._url.netloc), *_end_to_end(scope["headers"], b"host")]
        extensions = {"target": target, "timeout": {"connect": _CONNECT_WITHIN}}
        return httpx.Request(scope["method"], self._url, headers=headers, stream=body, extensions=extensions)


def _end_to_end(headers: _RawHeaders, also: bytes) -> _RawHeaders:
    return [(name, value) for name, value in headers if name.lower() not in _HOP_BY_HOP and name.lower() != also]


async def _say_unreachable(send: Send, message: str) -> None:
    body = json.dumps({"error": {"message": message, "type": "server_error", "code": 502}}).encode()
    await send({"type": "http.response.start", "status": 502, "headers": [(b"content-type", b"application/json")]})
    await send({"type": "http.response.body", "body": body})
