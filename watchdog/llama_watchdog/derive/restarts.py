"""Each server's present start beside the one before it: what was changed, and what that did to its speed."""

from collections import OrderedDict, deque
from dataclasses import dataclass, field
from statistics import median

from llama_watchdog.derive.baseline import is_like_depth
from llama_watchdog.derive.settings import changed_settings, is_same_model, settings_of
from llama_watchdog.model.observation import Frame
from llama_watchdog.model.points import Request
from llama_watchdog.model.subjects import Side, Subject, Values

_MOST_SERVERS, _MOST_REQUESTS, _LATEST = 256, 100, 5
_ENOUGH, _CLEAR_GAIN = 3, 1.5


@dataclass(eq=False)
class Start:
    started: object
    seen_from: float
    server: Values
    requests: deque[Request] = field(default_factory=lambda: deque(maxlen=_MOST_REQUESTS))

    def speeds(self, phase: str) -> list[tuple[float | None, float]]:
        """The depth and rate of each request that ran alone and was large enough."""
        return [
            (request.rough_depth or None, rate)
            for request in self.requests
            if (rate := request.rate(phase)) and request.values.get("request.alone") is not False
        ]


@dataclass(frozen=True)
class Comparison:
    phase: str
    before: float
    after: float
    depth: float | None


@dataclass(frozen=True)
class Restart:
    before: Start
    after: Start

    def changes(self) -> list[str]:
        old, new = self.before.server, self.after.server
        changes = list(changed_settings(settings_of(old), settings_of(new)))
        for what, name in (("the build", "server.build"), ("the model", "model.name")):
            if name in old and name in new and old[name] != new[name]:
                changes.append(f"{what} went from {old[name]} to {new[name]}")
        if old.get("model.name") == new.get("model.name") and not is_same_model(old, new):
            changes.append("the model file is another")
        return changes

    def compare(self, phase: str) -> Comparison | None:
        """Compares speeds at the latest depth that both starts have served. None until there are enough requests."""
        earlier, later = self.before.speeds(phase), self.after.speeds(phase)
        for depth, _ in reversed(later):
            before, after = (_rates_near(depth, speeds) for speeds in (earlier, later))
            # One request can be a warm-up, or unlucky. Neither makes a server look much faster.
            if before and (len(after) >= _ENOUGH or median(after) > _CLEAR_GAIN * max(before)):
                is_counted = any(each.number("depth") == depth for each in self.after.requests)
                return Comparison(phase, median(before), median(after), depth if is_counted else None)
        return None


def _rates_near(depth: float | None, speeds: list[tuple[float | None, float]]) -> list[float]:
    alike = [rate for at, rate in speeds if (at is depth if at is None or depth is None else is_like_depth(at, depth))]
    return alike[-_LATEST:]


class Restarts:
    def __init__(self) -> None:
        self._present: OrderedDict[Subject, Start] = OrderedDict()
        self._earlier: dict[Subject, Start] = {}

    def take(self, frame: Frame) -> None:
        for subject in frame.subjects(Side.SERVER):
            values = frame.values[subject]
            if "server.started" in values and values.get("server.state") in ("idle", "busy"):
                self._follow(subject, values, frame.time)
        for point in [*(item.point for item in frame.past), *frame.points]:
            start = self._present.get(point.subject)
            if isinstance(point, Request) and start and point.setup in (None, start.server.get("server.setup")):
                start.requests.append(point)

    def since(self, server: Subject, time: float) -> Restart | None:
        """The server's last restart, if that was after `time`."""
        before, after = self._earlier.get(server), self._present.get(server)
        return Restart(before, after) if before and after and after.seen_from > time else None

    def is_present(self, server: Subject, start: Start) -> bool:
        return self._present.get(server) is start

    def _follow(self, subject: Subject, values: Values, now: float) -> None:
        start = self._present.get(subject)
        if start and start.started == values["server.started"]:
            start.server = values
            return
        # A start that served nothing does not replace an earlier start with the same settings as the "before".
        earlier = self._earlier.get(subject)
        if start and (start.requests or not earlier or settings_of(earlier.server) != settings_of(start.server)):
            self._earlier[subject] = start
        self._present[subject] = Start(values["server.started"], now, values)
        self._present.move_to_end(subject)
        if len(self._present) > _MOST_SERVERS:
            self._earlier.pop(self._present.popitem(last=False)[0], None)
