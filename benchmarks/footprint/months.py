"""Ninety days of the real daemon, with an injected clock and recorded observations in place of its sources."""

import contextlib
import copy
import gc
import json
import logging
import random
import tempfile
import time
from unittest import mock

import psutil

from benchmarks.footprint.usage import resident
from llama_watchdog.collect.collector import Collector
from llama_watchdog.config.settings import Settings
from llama_watchdog.daemon import daemon as daemon_module
from llama_watchdog.daemon.daemon import load_setup
from llama_watchdog.model.points import Request
from llama_watchdog.pipeline.monitor import Monitor
from llama_watchdog.pipeline.selection import Selection
from tests.support import nvml
from tests.support.daemon import watchdogctl
from tests.support.llama import LlamaServer
from tests.support.model import write_model
from tests.support.processes import Launcher

DAY = 86400
_PACES = ((88, 300), (2, 2))  # days, and the interval: only the last two days' samples are kept
_NOISY = ("gpu.temperature", "gpu.power", "gpu.clock", "gpu.utilization", "gpu.fan")


def _record(folder):
    """Real observations of a server at work and at rest."""
    driver = nvml.Driver(nvml.build_library(folder), folder / "driver")
    with contextlib.closing(Launcher()) as launcher, mock.patch.dict("os.environ", driver.env):
        model = write_model(folder / "tiny.gguf")
        server = LlamaServer(launcher, "--metrics", "--log-file", folder / "server.log", model=model)
        driver.add_card(processes=f"{server.program.inner_pid} {nvml.GIB}")
        collector, settings = Collector({}), Settings(servers=server.url, discover=False, interval="200ms")
        collector.configure(settings, settings.servers)

        def observe(count):
            return [time.sleep(0.2) or collector.observe() for _ in range(count)]

        with server.working():
            busy = observe(60)[10:]
        idle = observe(25)[10:]
        collector.close()
    return [each for each in busy if any(values.get("server.busy") for values in each.values.values())], idle


class _Replay:
    """Eight hours of work a day, in which every fifth day's card overheats, and so does the last day's."""

    def __init__(self, busy, idle, now):
        self.now, self._busy, self._idle, self._chance = now, busy, idle, random.Random(8)
        self._request = next(iter(Monitor([], Selection()).step(busy).requests))
        self._began = self._asked_at = now

    def is_at_rest(self):
        return not DAY / 3 <= (self.now - self._began) % DAY < DAY * 2 / 3

    def observe(self, is_last=False):
        is_busy = not self.is_at_rest()
        observation = copy.copy(
            self._chance.choice(self._busy) if is_busy else self._idle[int(self.now / 30) % len(self._idle)]
        )
        observation.values = {subject: dict(values) for subject, values in observation.values.items()}
        requests = int((self.now - self._asked_at) / 30) if is_busy else 0
        self._asked_at = self.now if requests or not is_busy else self._asked_at
        observation.evidence = []
        observation.points = [Request(self._request.subject, dict(self._request.values)) for _ in range(requests)]
        is_hot = (self.now - self._began) // DAY % 5 == 4
        for values in observation.values.values():
            if is_busy and "gpu.name" in values:
                values |= {name: round(values[name] * self._chance.uniform(0.97, 1), 2) for name in _NOISY}
                values |= {"gpu.throttled_by_heat": True, "gpu.clock": 1.5e9} if is_hot else {}
        return observation

    def __getattr__(self, name):
        return lambda *arguments: None


class _Jobs:
    def __init__(self, periods):
        self._periods, self._due = periods, dict.fromkeys(periods, 0)

    def follow_clock(self):
        for job, period in self._periods.items():
            if time.time() >= self._due[job]:
                self._due[job] = time.time() + period
                job()

    def close(self):
        pass


def _live_through(replay, config):
    """The memory at the end of each day."""
    daemon, memory = None, []
    for days, interval in _PACES:
        config.write_text(json.dumps({"state_dir": "state", "notify": [], "digest": "daily", "interval": interval}))
        daemon = daemon or daemon_module.Daemon(load_setup(config, {}))
        daemon.reload(lambda: load_setup(config, {}))
        for _ in range(days):
            for _ in range(DAY // interval):
                replay.now += interval
                daemon.tick()
            gc.collect()
            memory.append(resident(psutil.Process()))
    daemon.close()
    return memory


def measure(folder, seconds):
    replay, config = _Replay(*_record(folder), time.time() - 90 * DAY), folder / "config.yaml"
    logging.getLogger("llama_watchdog").addHandler(logging.NullHandler())
    with (
        # As under systemd, the snapshot goes to RAM: on a disk, each of these ticks would wait for a write.
        tempfile.TemporaryDirectory(dir="/dev/shm") as runtime,
        mock.patch.dict("os.environ", XDG_RUNTIME_DIR=runtime),
        mock.patch.multiple(daemon_module, Collector=lambda *_, **__: replay, Jobs=_Jobs),
        mock.patch.multiple(time, time=lambda: replay.now, monotonic=lambda: replay.now),
    ):
        memory = _live_through(replay, config)
    growth = memory[87] - memory[9]
    text = f"{growth:+.1f} MiB from day 10 to day 88, and {memory[89] - memory[87]:+.1f} MiB in two days at 2 s"
    yield f"Memory over 90 days: {text}", abs(growth) < 2

    size = sum(path.stat().st_size for path in (folder / "state").glob("watchdog.db*"))
    yield f"Database after 90 days: {size / 2**20:.0f} MiB", size < Settings().max_history_size

    began = time.perf_counter()
    report = json.loads(watchdogctl("--config", config, "rules", "backtest", "--since", "1d", "--json").stdout)
    took = time.perf_counter() - began
    text = f"{report['watched'] / 3600:.1f} h at 2 s, 8 of them at work, with {len(report['findings'])} alerts"
    yield f"Backtest of all rules over {text}: {took:.1f} s", took < 10
