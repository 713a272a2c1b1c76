"""One frame as each pair of server and GPU sees it. A view is made once, and all rules share it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from llama_watchdog.engine.layout import Layout, Pair
from llama_watchdog.model.clients import client_of
from llama_watchdog.model.labels import label_of
from llama_watchdog.model.observation import Frame
from llama_watchdog.model.points import Point
from llama_watchdog.model.subjects import HOST, Subject, Values
from llama_watchdog.model.units import Value


@dataclass(slots=True)
class View:
    values: Values
    arrivals: dict[str, list[Values]]  # the values as of each new point, under "request" or its event's name
    setup: Value | None
    is_sleeping: bool


class Scene:
    def __init__(self, frame: Frame, layout: Layout, latest: Mapping[Subject, Values]) -> None:
        """`latest` holds each server's last request and events, those of this frame included."""
        self.frame = frame
        self._layout = layout
        self._latest = latest
        self._views: dict[Pair, View] = {}

    def view(self, pair: Pair) -> View:
        if pair not in self._views:
            whole = pair._replace(client=None)
            self._views[pair] = self._make_view(pair) if pair == whole else _of_client(self.view(whole), pair.client)
        return self._views[pair]

    def clients(self, server: Subject | None) -> set[str]:
        """Those of its new requests and of its last one."""
        requests = (point.values for point in self.frame.points if point.is_request and point.subject == server)
        return set(map(client_of, (*requests, self._latest.get(server or "", {}))))

    def knows(self, subject: Subject, signal: str) -> bool:
        return signal in self.frame.values.get(subject, ()) or signal in self._latest.get(subject, ())

    def has_lost(self, subject: Subject) -> bool:
        is_heard = any(point.subject == subject for point in self.frame.points)
        return subject != HOST and subject not in self.frame.values and not is_heard

    def _make_view(self, pair: Pair) -> View:
        sampled, server = self.frame.values, pair.server or ""
        host = sampled.get(HOST, {}) if self._layout.is_local(server) else {}
        values = {**host, **sampled.get(pair.gpu or "", {}), **sampled.get(server, {}), **self._latest.get(server, {})}
        if "server.label" not in values and "server.name" in values:  # a rule's test need give only the name
            values["server.label"] = label_of(server, values)
        if "gpu.label" not in values and "gpu.name" in values:
            values["gpu.label"] = label_of(pair.gpu or "", values)
        arrivals = _arrivals(values, [point for point in self.frame.points if point.subject == server])
        return View(values, arrivals, values.get("server.setup"), values.get("server.state") == "sleeping")


def _of_client(view: View, client: str | None) -> View:
    requests = view.arrivals.get("request", [])
    own = [each for each in requests if client_of(each) == client]
    if len(own) == len(requests):
        return view
    return replace(view, values=own[-1] if own else view.values, arrivals=view.arrivals | {"request": own})


def _arrivals(values: Values, points: list[Point]) -> dict[str, list[Values]]:
    if len(points) < 2:  # `values` has the last one already
        return {stream: [values] for point in points for stream in streams_of(point)}
    arrivals: dict[str, list[Values]] = {}
    bare = without_request(values)
    for point in points:
        for stream in streams_of(point):
            arrivals.setdefault(stream, []).append((bare if point.is_request else values) | point.values)
    return arrivals


def streams_of(point: Point) -> list[str]:
    return ["request"] if point.is_request else list(point.values)


def without_request(values: Values) -> Values:
    """A request replaces the one before it whole, so that it cannot inherit a value that it lacks."""
    return {name: value for name, value in values.items() if not name.startswith("request.")}
