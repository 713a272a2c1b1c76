"""Which requests waited for their model to load, and how much of a launcher's time goes into that."""

import math
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from llama_watchdog.model.account import account_of
from llama_watchdog.model.observation import Observation
from llama_watchdog.model.points import Event, Request
from llama_watchdog.model.subjects import Side, Subject, Values
from llama_watchdog.runtimes.registry import runtime_named

_LATELY = 3 * 3600.0
_AT_ONCE = 6.0  # seconds; a request that begins this soon after a load is taken to have caused it
_WITHIN = 0.7  # of a load; a request with this much unexplained time has the load in its duration
_NOTICEABLE = 0.5  # seconds, for a wake
_AS_IDLE = 0.8  # of the shortest pause that led to a load
_MOST_SERVERS = 256


@dataclass
class _Cycle:
    """A load, and the work that was done until the next."""

    time: float
    load: float
    idle: float = 0.0  # for how long no request had come before it
    is_swap: bool = False
    work: float = 0.0
    spared: int = 0  # the requests that might have caused another such load, and did not


@dataclass
class _Launcher:
    cycles: deque[_Cycle] = field(default_factory=lambda: deque(maxlen=10))
    last_started: Subject | None = None
    last_served: Subject | None = None
    served_at: float = -math.inf

    def add_load(self, subject: Subject, now: float, seconds: float, began: float) -> None:
        self.cycles.append(_Cycle(now, seconds, began - self.served_at, self.last_served not in (None, subject)))

    def add_request(self, request: Request) -> None:
        if self.cycles:
            cycle, idle = self.cycles[-1], request.time - request.number("duration") - self.served_at
            cycle.work += request.number("duration") - request.number("load_time")
            if any(each.is_swap for each in self.cycles):
                is_a_test = self.last_served != request.subject
            else:
                is_a_test = idle >= _AS_IDLE * min(each.idle for each in self.cycles)
            cycle.spared += is_a_test and self.served_at > cycle.time and not request.number("load_time")
        self.last_served, self.served_at = request.subject, request.time

    def signals(self, now: float) -> Values:
        """The last load has not had its work yet, so the share leaves it out."""
        cycles = [cycle for cycle in self.cycles if now - cycle.time < _LATELY]
        if len(cycles) < 2:
            return {}
        if cycles[-1].spared >= 2 + 2 * max(cycle.spared for cycle in cycles[:-1]):
            return {"server.stays_loaded": True, "server.loads": 0, "server.load_share": 0.0}
        loading, working = sum(cycle.load for cycle in cycles[:-1]), sum(cycle.work for cycle in cycles[:-1])
        share = round(loading / (loading + working), 3) if loading else 0.0
        return {
            "server.loads": len(cycles),
            "server.loading_for": loading + cycles[-1].load,
            "server.load_share": share,
        }


class Loads:
    def __init__(self) -> None:
        self._launchers: dict[str, _Launcher] = {}
        self._starts: dict[Subject, object] = {}
        self._unclaimed: dict[Subject, tuple[float, float]] = {}  # when a load ended, and its length
        self._asleep: set[Subject] = set()

    def add_to(self, observation: Observation) -> None:
        """Adds request.load_time, event.reload and event.swap, and the signals of the launcher's last loads."""
        for subject, values in observation.values.items():
            if subject.startswith(Side.SERVER) and not values.get("server.router"):
                self._follow(subject, values, observation)
        tables: list[dict[Subject, Any]] = [self._starts, self._unclaimed, self._launchers]
        for table in tables:
            while len(table) > _MOST_SERVERS:
                del table[next(iter(table))]

    def _follow(self, subject: Subject, values: Values, observation: Observation) -> None:
        runtime, now = runtime_named(values.get("server.launcher")), observation.time
        launcher = self._launchers.setdefault(runtime.name if runtime.is_launcher else subject, _Launcher())
        points = [point for point in observation.points if point.subject == subject]
        if runtime.is_launcher:
            observation.points += self._restarts(subject, values, launcher)
            for seconds in (float(point.values["event.load"]) for point in points if "event.load" in point.values):
                self._unclaimed[subject] = now, seconds
                launcher.add_load(subject, now, seconds, now - seconds)
        for request in (point for point in points if isinstance(point, Request) and "request.duration" in point.values):
            if subject in self._asleep and (wake := _take_from_waits(request)) > _NOTICEABLE:
                launcher.add_load(subject, now, wake, request.time - request.number("duration"))
                observation.points.append(Event(subject, {"event.reload": True}))
            elif (load := self._unclaimed.pop(subject, None)) and "request.load_time" not in request.values:
                _charge(request, *load)
            if subject not in self._asleep or "request.load_time" in request.values:
                request.values.setdefault("request.load_time", 0.0)
            self._asleep.discard(subject)
            launcher.add_request(request)
        if values.get("server.state") == "sleeping":
            self._asleep.add(subject)
        values |= launcher.signals(now)

    def _restarts(self, subject: Subject, values: Values, launcher: _Launcher) -> list[Event]:
        started, before = values.get("server.started"), self._starts.get(subject)
        if started in (None, before):
            return []
        last, launcher.last_started, self._starts[subject] = launcher.last_started, subject, started
        return [] if before is None else [Event(subject, {"event.reload" if last == subject else "event.swap": True})]


def _take_from_waits(request: Request) -> float:
    """Calls the time before its work a load. Returns 0 where that time is not known apart from the work."""
    account = account_of(request)
    if account.prefill is None or "prefill_time" in request.estimated or "request.prefill_time" not in request.values:
        waited = account.queue or 0.0
    else:
        waited = (account.queue or 0) + (account.other or 0)
    if waited:
        request.values["request.load_time"] = waited
        if account.queue:
            request.values["request.queue_time"] = max(0.0, account.queue - waited)
    return waited


def _charge(request: Request, ended_at: float, seconds: float) -> None:
    """A launcher's own figures have the load in them. Its child's begin only after it."""
    if request.time - request.number("duration") > ended_at + _AT_ONCE:
        return
    account = account_of(request)
    if (account.queue or 0) >= _WITHIN * seconds:
        _take_from_waits(request)
        return
    request.values["request.load_time"] = seconds
    if (account.other or 0) < _WITHIN * seconds or account.decode:
        longer = [key for key in ("duration", "first_token_time") if f"request.{key}" in request.values]
        request.values.update({f"request.{key}": request.number(key) + seconds for key in longer})
        request.values["request.estimated"] = " ".join(sorted({*request.estimated, "load_time", *longer}))
