"""What is remembered of each server from one frame to the next, as derived signals."""

from collections import OrderedDict

from llama_watchdog.derive.chats import Chats
from llama_watchdog.derive.conditions import Conditions
from llama_watchdog.derive.depth import DepthCurves
from llama_watchdog.derive.loads import Loads
from llama_watchdog.derive.origins import Origins
from llama_watchdog.model.observation import Observation
from llama_watchdog.model.points import FOR_FIGURES, Request
from llama_watchdog.model.subjects import Side, Subject, Values

_MOST_SETUPS = 256
_DEEPER = 1000  # tokens


class ServerMemory:
    def __init__(self) -> None:
        self._curves: OrderedDict[tuple[Subject, object], DepthCurves] = OrderedDict()
        self.chats, self.conditions, self.loads, self.origins = Chats(), Conditions(), Loads(), Origins()

    def enrich(self, observation: Observation, longest_chats: dict[str, float]) -> None:
        """Adds speed by depth and the longest chat to each server.

        `longest_chats` is by model, and is updated with the new requests' depths.
        """
        for subject, values in observation.values.items():
            if not subject.startswith(Side.SERVER):
                continue
            curves, model = self._curves_of(subject, values), str(values.get("model.name", ""))
            for point in [*(past.point for past in observation.past), *observation.points]:
                if point.subject == subject and isinstance(point, Request) and point.model in (None, model):
                    curves.add_request(point)
                    longest_chats[model] = max(point.number("depth"), longest_chats.get(model, 0))
            curves.add_live(values)
            values |= curves.values
            if model and (deepest := longest_chats.get(model)):
                values["server.deepest_context"] = max(deepest, float(values.get("server.deepest_context", 0)))
            for request in observation.points:
                if request.subject == subject and isinstance(request, Request):
                    request.values.update(_fresh_speeds(request, values))

    def _curves_of(self, subject: Subject, values: Values) -> DepthCurves:
        key = (subject, values.get("server.setup"))
        if key not in self._curves:
            self._curves[key] = DepthCurves()
            if len(self._curves) > _MOST_SETUPS:
                self._curves.popitem(last=False)
        self._curves.move_to_end(key)
        return self._curves[key]


def _fresh_speeds(request: Request, server: Values) -> Values:
    return {
        f"request.fresh_{phase}_rate": server[f"server.fresh_{phase}_rate"]
        for phase, depth, _, _ in request.speeds(FOR_FIGURES)
        if depth > float(server.get(f"server.fresh_{phase}_depth", depth)) + _DEEPER
    }
