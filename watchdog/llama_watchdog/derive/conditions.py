"""Gives each request the machine's readings from while it ran. They bound what the machine can be blamed for."""

from collections import deque
from statistics import fmean

from llama_watchdog.derive.demand import amount
from llama_watchdog.model.observation import Observation
from llama_watchdog.model.points import Request
from llama_watchdog.model.subjects import Side, Subject, Values, known, subject_of

_MOST_READINGS, _MOST_SERVERS = 300, 256
_STILL_TRUE = 30.0  # seconds for which a reading serves a request that fell between two samples
_HEALTHY_CLOCK = 0.7  # of the top clock; a card that has never reached this has shown no usual one
_NOTICEABLE = 0.1  # a share of the time


class Conditions:
    def __init__(self) -> None:
        self._readings: dict[Subject, deque[tuple[float, Values]]] = {}
        self._usual_clocks: dict[Subject, float] = {}
        self._usual_load: dict[Subject, tuple[object, float]] = {}  # of each server's GPUs, with its setup

    def add_to(self, observation: Observation) -> None:
        for subject, server in observation.values.items():
            if server.get("server.local") and server.get("server.busy") and not server.get("server.router"):
                readings = self._readings.setdefault(subject, deque(maxlen=_MOST_READINGS))
                readings.append((observation.time, self._read(subject, server, observation)))
        if len(self._readings) > _MOST_SERVERS:
            del self._readings[oldest := next(iter(self._readings))]
            self._usual_load.pop(oldest, None)
        for request in observation.points:
            if isinstance(request, Request) and request.subject in self._readings:
                request.values.update(_during(request, self._readings[request.subject]))

    def _read(self, subject: Subject, server: Values, observation: Observation) -> Values:
        threads = amount(server, "config.threads") or amount(server, "server.cores") or 1.0
        reading = {"request.cpu_wait": server.get("server.cpu_wait")}
        reading["request.cpu_threads"] = threads if server.get("server.cpu_bound") else None
        # Once the work is over a card slows down on purpose.
        if gpus := _gpus_of(server, observation) if server.get("server.state") == "busy" else {}:
            clocks = (self._clock_share(gpu, values) for gpu, values in gpus.items())
            others = max(amount(values, "gpu.utilization_others") for values in gpus.values())
            reading["request.clock_share"] = min(filter(None, clocks), default=None)
            reading["request.gpu_others"] = others if others >= _NOTICEABLE else None
            reading["request.gpu_busy_share"] = self._busy_share(subject, server, list(gpus.values()))
        return known(reading)

    def _clock_share(self, gpu: Subject, values: Values) -> float | None:
        clock, top = amount(values, "gpu.clock"), amount(values, "gpu.clock_max")
        if not (clock and top):
            return None
        if clock >= _HEALTHY_CLOCK * top and not values.get("gpu.throttled_by_heat"):
            self._usual_clocks[gpu] = max(clock, self._usual_clocks.get(gpu, 0))
        memory, top_memory = amount(values, "gpu.memory_clock"), amount(values, "gpu.memory_clock_max")
        return min(1.0, clock / self._usual_clocks.get(gpu, top), memory / top_memory if memory and top_memory else 1.0)

    def _busy_share(self, subject: Subject, server: Values, gpus: list[Values]) -> float | None:
        """Cards take turns, so their shares add up."""
        if not all("gpu.utilization" in values for values in gpus):
            return None
        load = min(1.0, sum(amount(values, "gpu.utilization") for values in gpus))
        setup, usual = self._usual_load.get(subject, (None, 0.0))
        usual = usual if setup == server.get("server.setup") else 0.0
        if server.get("server.phase") == "decode" and amount(server, "server.cpu_wait") < _NOTICEABLE:
            self._usual_load[subject] = server.get("server.setup"), max(load, usual)
        return min(1.0, load / (usual or 1.0))


def _gpus_of(server: Values, observation: Observation) -> dict[Subject, Values]:
    gpus = observation.gpus
    if "server.gpus" not in server:
        return gpus if len(gpus) == 1 else {}
    listed = [subject_of(Side.GPU, name) for name in str(server["server.gpus"]).split()]
    return {gpu: gpus[gpu] for gpu in listed if gpu in gpus}


def _during(request: Request, readings: deque[tuple[float, Values]]) -> Values:
    """The mean of each reading. One that was missed is taken from the last sample that has it."""
    began = request.time - request.number("duration")
    series: dict[str, list[float]] = {}
    for time, reading in reversed(readings):
        if time < began - _STILL_TRUE:
            break
        for name, value in reading.items():
            if time > began or (name not in series and name != "request.gpu_others"):
                series.setdefault(name, []).append(float(value))
    return {name: round(fmean(values), 3) for name, values in series.items()}
