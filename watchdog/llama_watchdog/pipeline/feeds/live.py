"""The machine as it is now."""

import threading
import time
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace

from llama_watchdog.collect.collector import Collector
from llama_watchdog.config.settings import Server, Settings
from llama_watchdog.model.observation import Observation
from llama_watchdog.model.subjects import HOST

WATCH_INTERVAL = 0.5


class LiveFeed:
    """Gives the collector's readings their time."""

    def __init__(self, collector: Collector) -> None:
        self.collector = collector
        self.elapsed = 0.0  # seconds watched since the last observation
        self._ticked_at: float | None = None

    def tick(self, interval: float) -> None:
        """Counts the time since the last tick. A long gap was a suspend, which nobody watched."""
        before, self._ticked_at = self._ticked_at, time.monotonic()
        self.elapsed += 0.0 if before is None else min(self._ticked_at - before, 2 * interval + 1)

    def observe(self, is_last: bool = False) -> Observation:
        elapsed, self.elapsed = self.elapsed, 0.0
        observation = self.collector.observe(is_last)
        observation.values.setdefault(HOST, {})
        return replace(observation, time=time.time(), clock=time.monotonic(), elapsed=elapsed, is_last=is_last)


def watch(
    settings: Settings, servers: list[Server], seconds: float, interval: float = WATCH_INTERVAL
) -> Generator[Observation, None, None]:
    """A watch without the daemon. It also reads the cards that are idle, but awake."""
    hurried = threading.Event()
    with closing(Collector({}, reads_idle_hardware=True, hurry=hurried.set)) as collector:
        collector.configure(settings.model_copy(update={"interval": interval}), servers)
        feed, deadline = LiveFeed(collector), time.monotonic() + seconds
        while True:
            feed.tick(interval)
            hurried.clear()
            yield (observation := feed.observe(is_last=time.monotonic() >= deadline))
            if observation.is_last:
                return
            hurried.wait(interval)
