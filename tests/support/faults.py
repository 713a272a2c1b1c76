"""Machines with two faults of known sizes, played through the monitor. Their readings and speeds are made up.

A fault does not slow a server by just what its reading suggests: a lower clock costs less than its ratio, and a wait
for the CPU may cost nothing. Every speed and reading is noisy, and the faults begin at different times.
"""

import math
import random
from dataclasses import dataclass, field

from llama_watchdog.model.observation import Observation
from llama_watchdog.model.points import Request
from llama_watchdog.pipeline.experience import Experience
from llama_watchdog.pipeline.monitor import Monitor
from llama_watchdog.pipeline.selection import Selection
from tests.support.machines import GIB, HOST, RULES

TICK, CLOCK = 2.0, 1900e6
SERVER = {"server.name": "a", "server.up": True, "server.local": True, "server.busy": True, "server.state": "busy"}
SERVER |= {"server.phase": "decode", "server.setup": "one", "server.started": 1.0, "model.name": "heron"}
SERVER |= {"server.gpus": "0", "server.cpu_bound": False, "server.cpu_wait": 0.01, "server.cpu_usage": 1.0}
GPU = {"gpu.name": "Card", "gpu.clock": CLOCK, "gpu.clock_max": 2100e6, "gpu.throttled_by_heat": False}
GPU |= {"gpu.power": 250.0, "gpu.power_limit": 300.0, "gpu.power_limit_default": 300.0, "gpu.utilization_others": 0.0}


@dataclass
class Fault:
    rule: str
    factor: float = 1.0  # by which it slows both phases
    readings: dict = field(default_factory=dict)
    waits: dict = field(default_factory=dict)  # seconds of each request, by its part
    idles_the_gpu: bool = False


def heat(chance):
    share = chance.uniform(0.25, 0.65)
    readings = {"gpu.clock": share * CLOCK, "gpu.throttled_by_heat": True}
    return Fault("gpu-thermal-throttle", share ** -chance.uniform(0.8, 1), readings)


def power_brake(chance):
    share = chance.uniform(0.25, 0.5)
    return Fault(
        "gpu-power-cap", share ** -chance.uniform(0.8, 1), {"gpu.clock": share * CLOCK, "gpu.power_brake": True}
    )


def cpu_hog(chance):
    wait = chance.uniform(0.24, 0.6)
    factor = chance.choice([1.0, (1 - wait) ** -chance.uniform(0.8, 1)])
    return Fault("cpu-contention", factor, {"server.cpu_wait": wait, "host.cpu_usage": 1.0}, idles_the_gpu=True)


def gpu_hog(chance):
    share = chance.uniform(0.35, 0.7)
    return Fault("gpu-contention", (1 - share) ** -chance.uniform(0.85, 1), {"gpu.utilization_others": share})


def swapping(chance):
    readings = {"server.swap": GIB, "server.major_faults": 900.0, "host.swap_in": 2e7}
    return Fault("swapping", chance.uniform(1.4, 5), readings, idles_the_gpu=True)


def lost_cache(chance):
    return Fault("prompt-cache-miss", waits={"repeated": chance.uniform(4, 30)})


def queue(chance):
    return Fault("requests-queued", readings={"server.queued": 2}, waits={"queue": chance.uniform(2, 20)})


KINDS = (heat, power_brake, cpu_hog, gpu_hog, swapping, lost_cache, queue)


def two_faults(chance):
    """Heat and a brake show in one reading, which cannot tell them apart."""
    while {heat, power_brake} == set(kinds := chance.sample(KINDS, 2)):
        pass
    return [kind(chance) for kind in kinds]


class Scenario:
    def __init__(self, database, seed, rate=None):
        self.chance = random.Random(seed)
        self.rate = rate or self.chance.uniform(20, 140)
        self.monitor = Monitor(RULES, Selection(), Experience(database, learns=True))
        self.server, self.truth, self.report, self.time = dict(SERVER), {}, None, 1.8e9
        self.on_frame = None

    def work(self, requests, *faults):
        for _ in range(requests):
            figures = self._request(faults)
            for left in reversed(range(math.ceil(figures["duration"] / TICK))):
                self._tick(faults, [] if left else [figures])
        return self

    def rest(self, seconds):
        self.server, working = self.server | {"server.busy": False, "server.state": "idle"}, self.server
        for _ in range(round(seconds / TICK)):
            self._tick([], [])
        self.server = working
        return self

    def _request(self, faults):
        """A wait truly costs all of its time, and factors share a loss by their logarithms."""
        whole, waits = (
            math.prod(each.factor for each in faults),
            {k: v for each in faults for k, v in each.waits.items()},
        )
        tokens = round(self.rate * self.chance.uniform(2.5, 3.5))
        rate, prefill_rate = self.rate * self.chance.gauss(1, 0.02) / whole, 20 * self.rate / whole
        again = round(waits.get("repeated", 0) * prefill_rate)
        for fault in faults:
            lost = tokens / rate * (1 - 1 / whole) * math.log(fault.factor) / math.log(whole) if whole > 1 else 0
            self.truth[fault.rule] = self.truth.get(fault.rule, 0) + lost + sum(fault.waits.values())
        times = {
            "queue_time": waits.get("queue", 0.0),
            "prefill_time": (again + 20) / prefill_rate,
            "decode_time": tokens / rate,
        }
        reuse = {"cached_tokens": 0 if again else 3000, "missed_tokens": again, "repeated_tokens": again}
        sizes = {"prompt_tokens": again + 20, "generated_tokens": tokens, "depth": 3500, "prompt_growth": 20}
        rates = {"decode_rate": rate, "prefill_rate": prefill_rate}
        return times | reuse | sizes | rates | {"duration": sum(times.values()), "alone": True}

    def _tick(self, faults, requests):
        self.time += TICK
        busy = 0.92 / math.prod(each.factor for each in faults if each.idles_the_gpu)
        signals = HOST | {"host.cpu_usage": 0.1, "gpu.utilization": busy} | GPU | self.server
        signals |= {name: value for each in faults for name, value in each.readings.items()}
        for name in ("gpu.clock", "gpu.utilization", "gpu.utilization_others", "server.cpu_wait"):
            signals[name] *= self.chance.gauss(1, 0.02)
        values = {"host": {}, "gpu:0": {}, "server:a": {}}
        for name, value in signals.items():
            values[{"host": "host", "gpu": "gpu:0"}.get(name.partition(".")[0], "server:a")][name] = value
        points = [Request("server:a", {f"request.{key}": value for key, value in each.items()}) for each in requests]
        self.report = self.monitor.step([Observation(values, points, time=self.time, elapsed=TICK)], self.on_frame)
