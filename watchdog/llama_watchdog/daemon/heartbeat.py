"""Tells an outside monitor that the daemon is still ticking."""

import logging
import ssl
import time
from functools import cache
from typing import TYPE_CHECKING

from llama_watchdog.sources.worker import Worker

if TYPE_CHECKING:
    import httpx

log = logging.getLogger(__name__)

PERIOD = 60.0


class Heartbeat:
    """Driven by finished ticks and not by a timer, so that it stops when the watching does."""

    def __init__(self) -> None:
        self._url = ""
        self._sent_at = float("-inf")
        self._failing = False
        self._worker: Worker[None] | None = None

    def beat(self, url: str) -> None:
        if url != self._url or time.monotonic() - self._sent_at >= PERIOD:
            self._url, self._sent_at = url, time.monotonic()
            self._worker = self._worker or Worker("heartbeat_url", self._ping)
            self._worker.start()

    def _ping(self) -> None:
        was_failing, self._failing = self._failing, not _fetch(self._url)
        if self._failing and not was_failing:
            log.warning("heartbeat_url cannot be reached, or answers with an error")


@cache
def _client() -> "httpx.Client":
    import httpx  # only a daemon with a heartbeat pays for it

    return httpx.Client(verify=ssl.create_default_context(), trust_env=False, follow_redirects=True, timeout=10)


def _fetch(url: str) -> bool:
    """It throws the body away."""
    import httpx

    try:
        with _client().stream("GET", url, headers={"Connection": "close", "User-Agent": "llama-watchdog"}) as response:
            return response.is_success
    except (httpx.HTTPError, httpx.InvalidURL):
        return False
