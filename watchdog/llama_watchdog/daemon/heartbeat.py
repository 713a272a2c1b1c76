"""Tells an outside monitor that the daemon is still ticking."""

import logging
import time

import httpx

from llama_watchdog.collect.server.http import request_headers, tls_context
from llama_watchdog.collect.worker import Worker

log = logging.getLogger(__name__)

PERIOD = 60.0


class Heartbeat:
    """Driven by finished ticks and not by a timer, so that it stops when the watching does."""

    def __init__(self) -> None:
        self._url = ""
        self._sent_at = float("-inf")
        self._failing = False
        self._worker = Worker("heartbeat_url", self._ping)

    def beat(self, url: str) -> None:
        if url != self._url or time.monotonic() - self._sent_at >= PERIOD:
            self._url, self._sent_at = url, time.monotonic()
            self._worker.start()

    def _ping(self) -> None:
        was_failing, self._failing = self._failing, not _answers(self._url)
        if self._failing and not was_failing:
            log.warning("heartbeat_url cannot be reached, or answers with an error")


def _answers(url: str) -> bool:
    client = httpx.Client(headers=request_headers(), verify=tls_context(True), trust_env=False, timeout=10)
    try:
        with client, client.stream("GET", url, follow_redirects=True) as response:  # the body is never read
            return response.is_success
    except (httpx.HTTPError, httpx.InvalidURL):
        return False
