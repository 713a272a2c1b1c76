"""The probe's HTTP. Each call ends by its deadline or at Ctrl-C, and hanging up makes the server drop the request."""

import asyncio
import json
import math
import time
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import httpx

from llama_watchdog.collect.server.http import (
    CONNECT_SECONDS,
    MAX_BODY_BYTES,
    UnreachableError,
    explain,
    request_headers,
    tls_context,
)
from llama_watchdog.collect.server.known import KnownServer
from llama_watchdog.model.wording import printable, shortened
from llama_watchdog.probe.measurement import Measurement, Step
from llama_watchdog.probe.target import ProbeError
from llama_watchdog.runtimes.llama_server.endpoints import ForeignReplyError, Props, parse_props
from llama_watchdog.runtimes.llama_server.flags import MASK

T = TypeVar("T")

_TIMINGS = ("prompt_n", "predicted_n", "prompt_ms", "predicted_ms", "prompt_per_second", "predicted_per_second")


class Client:
    """Raises TimeoutError at a deadline, and ProbeError for all else."""

    def __init__(self, server: KnownServer) -> None:
        self._name, self._key = server.label, server.api_key
        self._url, self._unix_socket = server.url, None
        if server.process and server.process.address.port is None:
            address = server.process.address
            self._url, self._unix_socket = f"http://localhost{address.prefix}", address.host
        # A process that is known to own the port seldom has a certificate made out to its address.
        self._tls = tls_context(self._url.startswith("https:") and server.process is None)

    def props(self, deadline: float) -> Props:
        return self._run(self._props(), deadline)

    def tokenize(self, text: str, deadline: float) -> list[int]:
        return self._run(self._tokenize(text), deadline)

    def complete(self, step: Step, prompt: list[int], tokens: int, deadline: float) -> Measurement:
        return self._run(self._complete(step, prompt, tokens), deadline)

    def _run(self, call: Coroutine[None, None, T], deadline: float) -> T:
        try:
            return asyncio.run(asyncio.wait_for(call, deadline - time.monotonic()))
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            if isinstance(explain(error), UnreachableError):
                raise ProbeError(f"Nothing answers at {self._url}. Is llama-server running?") from None
            raise ProbeError(f"The TLS handshake with {self._url} failed, or it is not trusted.") from None
        except httpx.HTTPError:
            raise ProbeError(f"{self._name} hung up in the middle of a request.") from None
        except (ForeignReplyError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise ProbeError(f"{self._url} does not answer as llama-server does.") from None

    async def _props(self) -> Props:
        async with self._open("/props") as response:
            return parse_props(await _body(response))

    async def _tokenize(self, text: str) -> list[int]:
        async with self._open("/tokenize", {"content": text}) as response:
            if tokens := [int(token) for token in json.loads(await _body(response))["tokens"]]:
                return tokens
        raise ForeignReplyError

    async def _complete(self, step: Step, prompt: list[int], tokens: int) -> Measurement:
        # cache_prompt is left to the server's default, which is what most clients get.
        request = {"prompt": prompt, "n_predict": tokens, "stream": True, "ignore_eos": True, "seed": 1}
        began, first_token = time.monotonic(), None
        async with self._open("/completion", request) as response:
            async for line in response.aiter_lines():
                kind, _, data = line.partition(":")
                if kind not in ("data", "error"):
                    continue
                now, event = time.monotonic(), json.loads(data)
                if kind == "error" or "error" in event:
                    raise ProbeError(f"{self._name} failed a request{self._reason(data)}")
                first_token = first_token or now
                if event.get("stop"):
                    return _measurement(step, (began, first_token, now), len(prompt), event["timings"])
        raise ProbeError(f"{self._name} ended a reply without its timings.")

    @asynccontextmanager
    async def _open(self, path: str, body: object = None) -> AsyncIterator[httpx.Response]:
        headers = request_headers(self._key)
        transport = httpx.AsyncHTTPTransport(uds=self._unix_socket, verify=self._tls)
        timeout = httpx.Timeout(None, connect=CONNECT_SECONDS)
        async with (
            httpx.AsyncClient(transport=transport, headers=headers, timeout=timeout, trust_env=False) as client,
            client.stream("GET" if body is None else "POST", self._url + path, json=body) as response,
        ):
            if response.status_code in (401, 403):
                what = "refuses the API key" if self._key else "needs an API key"
                raise ProbeError(f"{self._name} {what}. Give it as api_key or api_key_file under `servers`.")
            if response.status_code != 200:
                reason = self._reason(await _body(response))
                raise ProbeError(f"{self._name} answers {path} with status {response.status_code}{reason}")
            yield response

    def _reason(self, body: str | bytes) -> str:
        """The end of a sentence, with the server's own message if it gave one."""
        try:
            data = json.loads(body)
            error = data.get("error", data)
            message = error if isinstance(error, str) else str(error["message"])
        except (ValueError, LookupError, TypeError, AttributeError):
            return "."
        message = message.replace(self._key, MASK) if self._key else message
        return f": {printable(shortened(message, 200)).rstrip('.')}."


async def _body(response: httpx.Response) -> bytes:
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise ForeignReplyError
    return bytes(body)


def _measurement(step: Step, moments: tuple[float, float, float], sent: int, timings: dict[str, Any]) -> Measurement:
    figures = [float(timings[name]) for name in _TIMINGS]
    if not all(0 < figure < math.inf for figure in figures):
        raise ForeignReplyError
    read, generated, prefill_ms, decode_ms, prefill_rate, decode_rate = figures
    counts = int(read), max(0, sent - int(read)), int(generated)  # old builds give no cached count
    return Measurement(step, *moments, *counts, prefill_ms / 1000, decode_ms / 1000, prefill_rate, decode_rate)
