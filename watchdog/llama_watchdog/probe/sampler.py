"""Watches the server, its GPUs and the host on a thread while the prompts run."""

import math
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass

from llama_watchdog.collect.server.known import KnownServer
from llama_watchdog.config.settings import Settings
from llama_watchdog.engine.layout import Layout
from llama_watchdog.engine.rules.rule import Rule
from llama_watchdog.model.observation import Observation
from llama_watchdog.model.subjects import Side, Subject, Values
from llama_watchdog.pipeline.experience import Experience
from llama_watchdog.pipeline.feeds.live import watch
from llama_watchdog.pipeline.monitor import Monitor
from llama_watchdog.pipeline.selection import Lasting
from llama_watchdog.probe.measurement import Measurement

GPU_READINGS = ("gpu.temperature", "gpu.clock", "gpu.power", "gpu.utilization")


@dataclass(frozen=True)
class _Tick:
    time: float
    requests: float | None  # running or waiting
    gpus: dict[Subject, Values]  # the readings of those that the server uses


class Sampler:
    """What it has seen may be read before `start` and after `close`."""

    def __init__(self, settings: Settings, target: KnownServer, rules: Sequence[Rule], experience: Experience) -> None:
        self.monitor = Monitor(rules, Lasting(rules), experience)
        self.report = self.monitor.step([])
        self.observation = Observation()  # the last
        self._server = target.subject
        self._ticks: list[_Tick] = []
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._keep_sampling, daemon=True)
        # The prompts wake the server anyway, so its slots may be read even where its process cannot be seen.
        entry = (target.front or target).configured
        servers = [entry.model_copy(update={"poll_slots": True})] if entry else []
        self._feed = watch(settings.model_copy(update={"discover": not servers}), servers, math.inf)

    @property
    def server(self) -> Values:
        return self.monitor.frame.values.get(self._server, {})

    def is_busy(self) -> bool:
        """Takes two samples, since without /slots only a rise in CPU time tells."""
        self._sample()
        self._sample()
        return bool(self.server.get("server.busy"))

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._stop.set()
        if self._thread.is_alive():
            self._thread.join()
        self._feed.close()

    def was_alone(self, measurement: Measurement) -> bool | None:
        if any((tick.requests or 0) > 1 for tick in self._during(measurement)):
            return False
        has_one_slot = self.server.get("config.slots") == 1
        return True if has_one_slot or any(tick.requests is not None for tick in self._ticks) else None

    def gpus_during(self, measurement: Measurement) -> dict[Subject, Values]:
        """The last readings in that time."""
        return next((tick.gpus for tick in reversed(self._during(measurement)) if tick.gpus), {})

    def concerns_server(self, subject: Subject) -> bool:
        return Layout(self.monitor.frame).related(subject, self._server)

    def _during(self, measurement: Measurement) -> list[_Tick]:
        return [tick for tick in self._ticks if measurement.began <= tick.time <= measurement.ended]

    def _keep_sampling(self) -> None:
        while not self._stop.is_set():
            self._sample()

    def _sample(self) -> None:
        self.observation = next(self._feed)
        self.report, frame = self.monitor.step([self.observation]), self.monitor.frame
        gpus = {
            gpu: {name: value for name, value in frame.values[gpu].items() if name in GPU_READINGS}
            for gpu in filter(self.concerns_server, frame.subjects(Side.GPU))
        }
        busy, queued = self.server.get("server.slots_busy"), self.server.get("server.queued", 0)
        self._ticks.append(_Tick(time.monotonic(), None if busy is None else float(busy) + float(queued), gpus))
