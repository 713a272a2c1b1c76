"""What is remembered of each server from one frame to the next, as derived signals."""

from collections import OrderedDict

from llama_watchdog.derive.depth import DepthCurves
from llama_watchdog.model.observation import Observation
from llama_watchdog.model.points import Event, Request
from llama_watchdog.model.subjects import Side, Subject, Values
from llama_watchdog.runtimes.registry import runtime_named

_MOST_SETUPS = 256


class ServerMemory:
    def __init__(self) -> None:
        self._curves: OrderedDict[tuple[Subject, object], DepthCurves] = OrderedDict()
        self._starts: dict[Subject, object] = {}
        self._last_started: dict[object, Subject] = {}  # by launcher

    def enrich(self, observation: Observation, longest_chats: dict[str, float]) -> None:
        """Adds speed by depth and the longest chat to each server, and event.reload to the points.

        `longest_chats` is by model, and is updated with the new requests' depths.
        """
        for subject, values in observation.values.items():
            if not subject.startswith(Side.SERVER):
                continue
            curves, model = self._curves_of(subject, values), str(values.get("model.name", ""))
            for point in [*(past.point for past in observation.past), *observation.points]:
                if point.subject == subject and isinstance(point, Request):
                    curves.add_request(point)
                    longest_chats[model] = max(point.number("depth"), longest_chats.get(model, 0))
            curves.add_live(values)
            values |= curves.values
            if model and (deepest := longest_chats.get(model)):
                values["server.deepest_context"] = max(deepest, float(values.get("server.deepest_context", 0)))
            if self._is_reload(subject, values):
                observation.points.append(Event(subject, {"event.reload": True}))

    def _curves_of(self, subject: Subject, values: Values) -> DepthCurves:
        key = (subject, values.get("server.setup"))
        if key not in self._curves:
            self._curves[key] = DepthCurves()
            if len(self._curves) > _MOST_SETUPS:
                forgotten, _ = self._curves.popitem(last=False)
                self._starts.pop(forgotten[0], None)
        self._curves.move_to_end(key)
        return self._curves[key]

    def _is_reload(self, subject: Subject, values: Values) -> bool:
        """Whether the server's launcher has started it again, with no other model started in between."""
        started, launcher = values.get("server.started"), values.get("server.launcher")
        if started is None or not runtime_named(launcher).is_launcher or self._starts.get(subject) == started:
            return False
        is_reload = self._last_started.get(launcher) == subject
        self._starts[subject], self._last_started[launcher] = started, subject
        return is_reload
