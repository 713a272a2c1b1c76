"""Each server's present start beside the one before it: what was changed, and what that did to its speed."""

from collections import OrderedDict, deque
from dataclasses import dataclass, field

from llama_watchdog.derive.baseline import variant_of
from llama_watchdog.derive.comparison import FEWEST, Difference, difference, timings_of
from llama_watchdog.derive.settings import changes_between, is_other_file
from llama_watchdog.model.observation import Frame
from llama_watchdog.model.points import Request, Variant
from llama_watchdog.model.subjects import Side, Subject, Values

_MOST_SERVERS, _MOST_REQUESTS, _LATEST = 256, 100, 5


@dataclass(eq=False)
class Start:
    started: object
    seen_from: float
    server: Values
    variant: Variant
    requests: deque[Request] = field(default_factory=lambda: deque(maxlen=_MOST_REQUESTS))


@dataclass(frozen=True)
class Restart:
    before: Start
    after: Start

    @property
    def is_of_one_model(self) -> bool:
        names = {start.server.get("model.name") for start in (self.before, self.after)}
        return len(names) == 1 and not is_other_file(self.before.server, self.after.server)

    def changes(self) -> list[str]:
        old, new = (start.server.get("model.name") for start in (self.before, self.after))
        if old and new and old != new:
            return [f"the model went from {old} to {new}"]
        return changes_between(self.before.variant, self.after.variant)

    def compare(self, phase: str, since: float) -> Difference | None:
        """With the speeds under a fault that stood `since` then. None until there are enough requests."""
        earlier = timings_of(self.before.requests, phase)
        faulty = len(timings_of((each for each in self.before.requests if each.time >= since), phase))
        found = difference(earlier[-max(faulty, _LATEST) :], timings_of(self.after.requests, phase))
        return found if found and (found.exceeds_noise or found.requests_after >= FEWEST) else None


class Restarts:
    def __init__(self) -> None:
        self._present: OrderedDict[Subject, Start] = OrderedDict()
        self._earlier: dict[Subject, Start] = {}
        self._seen_from: dict[tuple[Subject, object], float] = {}  # each start that runs, its loading included

    def take(self, frame: Frame) -> None:
        starts = ((subject, frame.values[subject].get("server.started")) for subject in frame.subjects(Side.SERVER))
        self._seen_from = {start: self._seen_from.get(start, frame.time) for start in starts}
        for (subject, _), seen_from in self._seen_from.items():
            values = frame.values[subject]
            if "server.started" in values and values.get("server.state") in ("idle", "busy"):
                self._follow(subject, values, variant_of(frame, subject), seen_from)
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

    def _follow(self, subject: Subject, values: Values, variant: Variant, seen_from: float) -> None:
        start = self._present.get(subject)
        if start and start.started == values["server.started"]:
            start.server, start.variant = values, variant
            return
        # A start that served nothing does not replace an earlier start with the same settings as the "before".
        earlier = self._earlier.get(subject)
        if start and (start.requests or not earlier or changes_between(earlier.variant, start.variant)):
            self._earlier[subject] = start
        self._present[subject] = Start(values["server.started"], seen_from, values, variant)
        self._present.move_to_end(subject)
        if len(self._present) > _MOST_SERVERS:
            self._earlier.pop(self._present.popitem(last=False)[0], None)
