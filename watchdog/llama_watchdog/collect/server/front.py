"""Asks a front which models it has loaded. Each question is a line in its log, so it asks only after a change."""

import contextlib
import json
import math
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import httpx

from llama_watchdog.collect.server.http import (
    MAX_BODY_BYTES,
    Endpoint,
    NoAnswerError,
    UnreachableError,
    explain,
    request_headers,
    tls_context,
)
from llama_watchdog.collect.server.known import KnownServer
from llama_watchdog.collect.server.seen import BasePoller, Listing, Seen
from llama_watchdog.model.subjects import Values
from llama_watchdog.runtimes.front import Ask
from llama_watchdog.runtimes.interface import Runtime
from llama_watchdog.runtimes.llama_server.endpoints import ForeignReplyError
from llama_watchdog.runtimes.registry import RUNTIMES

_SECONDS = 10.0
_SLOW_TICKS = 5
_EAGER_FOR = 120.0  # after its children change, it is asked at each tick until its list agrees with them
_UNLOADED_WITHIN = 5.0
ASK_ERRORS = (UnreachableError, NoAnswerError, ForeignReplyError)


def asker(url: str, api_key: str | None, seconds: float = _SECONDS) -> Ask:
    def ask(path: str, body: object = None) -> Any:
        tls, method, data = tls_context(url.startswith("https:")), "GET" if body is None else "POST", bytearray()
        deadline = time.monotonic() + seconds
        try:
            with (
                httpx.Client(headers=request_headers(api_key), verify=tls, timeout=seconds, trust_env=False) as client,
                client.stream(method, url + path, json=body) as response,
            ):
                for chunk in response.iter_raw():
                    data += chunk
                    if len(data) > MAX_BODY_BYTES or time.monotonic() > deadline:
                        raise ForeignReplyError("the reply does not end")
        except httpx.HTTPError as error:
            raise explain(error) from None
        return json.loads(data) if response.status_code == 200 else None

    return ask


@contextlib.contextmanager
def reading_replies() -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise ForeignReplyError("the reply has the wrong shape") from None


def identify(server: KnownServer) -> Runtime | None:
    """The runtime whose front answers at this server's URL."""
    for runtime in RUNTIMES.values():
        with contextlib.suppress(*ASK_ERRORS), reading_replies():
            if runtime.api and runtime.api.version(asker(server.url, server.api_key)):
                return runtime
    return None


class FrontPoller(BasePoller):
    def __init__(self, endpoint: Endpoint, server: KnownServer) -> None:
        assert server.runtime.api
        super().__init__(endpoint)
        self.children: frozenset[int] = frozenset()  # another thread sets their pids
        self._version: str | None = None
        self.listing: Listing | None = None  # the last one stands while the front is silent
        self._api, self._url, self._process = server.runtime.api, server.url, server.process
        self._is_reachable = server.is_reachable
        self._listed_for: frozenset[int] | None = None
        self._asked_at = self._changed_at = -math.inf

    def poll(self) -> None:
        children, now = self.children, time.monotonic()
        if not self._is_reachable:
            return
        if children != self._listed_for:
            self._listed_for, self._changed_at = children, now
        elif self._is_current() or now - self._asked_at < self._pause(now):
            return
        self._asked_at = now
        try:
            self._list_models()
        except UnreachableError as error:
            self.seen, self._version = Seen("down", up=False, connect_error=str(error)), None
            self.listing = None
        except NoAnswerError:
            self.seen = Seen(unanswered_since=self.seen.unanswered_since or now)
        except ForeignReplyError as error:
            self.seen, self._version, self.listing = Seen(foreign_reply=str(error)), None, None

    def is_at_rest(self) -> bool:
        return self._is_current() or not self._is_reachable

    def _list_models(self) -> None:
        ask, options = asker(self._url, self.endpoint.api_key), self._process.own_options if self._process else None
        with reading_replies():
            self._version = self._version or self._api.version(ask)
            loaded = self._api.loaded(ask, options, self.listing.models if self.listing else ())
        build: Values = {"server.build": self._version}
        self.listing = Listing([replace(model, values=model.values | build) for model in loaded], self._asked_at)
        self.seen = Seen("idle", up=True, model=build)

    def _is_current(self) -> bool:
        """With the process in sight, the list changes when its children do. A dead runner's model stays on it."""
        if not (self._process and self.seen.up and self.listing):
            return False
        surplus = len(self.listing.models) - len(self.children)
        return surplus == 0 or (surplus > 0 and self.listing.asked_at - self._changed_at > _UNLOADED_WITHIN)

    def _pause(self, now: float) -> float:
        is_eager = self.seen.state == "down" or (self._process and now - self._changed_at < _EAGER_FOR)
        return 0.0 if is_eager else (_SLOW_TICKS - 0.5) * self.interval
