"""Watches the server, its GPUs and the host on a thread while the prompts run, and goes through the checklist."""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from llama_watchdog.analysis.checkup import Checkup
from llama_watchdog.config.settings import Settings
from llama_watchdog.engine.layout import Layout
from llama_watchdog.engine.rule import Rule
from llama_watchdog.probe.measurement import Measurement
from llama_watchdog.signals.samples import Frame, Severity, Side, Subject, Values
from llama_watchdog.sources.collector import Collector
from llama_watchdog.sources.server.watched import Watched

Data = dict[str, Any]

_INTERVAL = 0.5
_GPU_READINGS = ("temperature", "clock", "power", "utilization")


@dataclass(frozen=True)
class _Tick:
    time: float
    requests: float | None  # running or waiting
    gpu: Values  # the hottest that the server uses


class Sampler:
    """What it has seen may be read before `start` and after `close`."""

    def __init__(self, settings: Settings, watched: Watched, rules: Sequence[Rule]) -> None:
        self.frame = Frame(0.0, 0.0, {})
        self.status: Data = {}
        self._server = watched.subject
        self._waits = {rule.id: rule.spec.for_ for rule in rules}
        self._checkup = Checkup(rules)
        self._ticks: list[_Tick] = []
        self._findings: dict[tuple[str, Subject], Data] = {}
        self._stood_for: dict[tuple[str, Subject], float] = {}
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._keep_sampling, daemon=True)
        # The prompts wake the server anyway, so its slots may be read even where its process cannot be seen.
        servers = [watched.configured.model_copy(update={"poll_slots": True})] if watched.configured else []
        self._collector = Collector({}, reads_idle_hardware=True)
        self._collector.configure(settings.model_copy(update={"interval": _INTERVAL, "discover": not servers}), servers)

    def is_busy(self) -> bool:
        """Takes two samples, since without /slots only a rise in CPU time tells."""
        self._sample()
        time.sleep(_INTERVAL)
        self._sample()
        return bool(self.frame.values.get(self._server, {}).get("server.busy"))

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._stop.set()
        if self._thread.is_alive():
            self._thread.join()
        self._collector.close()

    def findings(self) -> list[Data]:
        """Those that stood for as long as their rule asks, or for a third of the time: one odd sample is no fault."""
        third = (self._ticks[-1].time - self._ticks[0].time) / 3
        found = [
            finding
            for (rule, subject), finding in self._findings.items()
            if self._stood_for[rule, subject] >= min(self._waits[rule], third)
        ]
        return sorted(found, key=lambda finding: -Severity(finding["severity"]).rank)

    def was_alone(self, measurement: Measurement) -> bool | None:
        if any((tick.requests or 0) > 1 for tick in self._during(measurement)):
            return False
        has_one_slot = self.frame.values.get(self._server, {}).get("config.slots") == 1
        return True if has_one_slot or any(tick.requests is not None for tick in self._ticks) else None

    def gpu_during(self, measurement: Measurement) -> Data:
        """The last reading in that time."""
        gpu = next((tick.gpu for tick in reversed(self._during(measurement)) if tick.gpu), {})
        return {name: gpu.get(f"gpu.{name}") for name in _GPU_READINGS}

    def concerns_server(self, subject: Subject) -> bool:
        return Layout(self.frame).related(subject, self._server)

    def _during(self, measurement: Measurement) -> list[_Tick]:
        return [tick for tick in self._ticks if measurement.began <= tick.time <= measurement.ended]

    def _keep_sampling(self) -> None:
        while not self._stop.wait(_INTERVAL):
            self._sample()

    def _sample(self) -> None:
        observation, now = self._collector.observe(), time.monotonic()
        elapsed = now - self._ticks[-1].time if self._ticks else 0.0
        self._checkup.take(observation, elapsed)
        # The checkup has added the derived signals, such as the server's GPUs, to the observation.
        self.frame = Frame(time.time(), elapsed, observation.values)
        self.status = self._checkup.report(None)
        for finding in self.status["findings"]:
            key = finding["rule"], finding["subject"]
            if self.concerns_server(finding["subject"]):
                self._findings[key], self._stood_for[key] = finding, self._stood_for.get(key, 0.0) + elapsed
        self._ticks.append(_Tick(now, _requests(self.frame.values.get(self._server, {})), self._hottest_gpu()))

    def _hottest_gpu(self) -> Values:
        gpus = [self.frame.values[gpu] for gpu in self.frame.subjects(Side.GPU) if self.concerns_server(gpu)]
        return max(gpus, key=lambda gpu: float(gpu.get("gpu.temperature", 0)), default={})


def _requests(server: Values) -> float | None:
    if "server.slots_busy" not in server:
        return None
    return float(server["server.slots_busy"]) + float(server.get("server.queued", 0))
