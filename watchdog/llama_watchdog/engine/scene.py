"""Which subjects belong together in a frame, so that rules need no joins."""

from typing import NamedTuple

from llama_watchdog.signals.samples import HOST, Frame, Point, Side, Subject, Values, subject_of


class Pair(NamedTuple):
    """What one run of a rule looks at. A side that is None is unknown."""

    server: Subject | None
    gpu: Subject | None


class Scene:
    def __init__(self, frame: Frame, latest: dict[Subject, Values]) -> None:
        """`latest` holds each server's last request and events."""
        self.frame = frame
        self._latest = latest
        self._servers = frame.subjects(Side.SERVER)
        self._gpus = frame.subjects(Side.GPU)
        self._gpus_of = {server: self._find_gpus(server) for server in self._servers}
        self._points: dict[Subject | None, list[Point]] = {}
        for point in frame.points:
            self._points.setdefault(point.subject, []).append(point)
        self._pairs: dict[tuple[Side, frozenset[Side]], dict[Subject, list[Pair]]] = {}
        self._values: dict[Pair, Values] = {}

    def pairs(self, about: Side, sides: frozenset[Side]) -> dict[Subject, list[Pair]]:
        """Each subject that a rule is about, with the pairs to run it on."""
        if (about, sides) not in self._pairs:
            subjects = {Side.HOST: [HOST], Side.GPU: self._gpus, Side.SERVER: self._servers}[about]
            self._pairs[about, sides] = {subject: self._partners(subject, about, sides) for subject in subjects}
        return self._pairs[about, sides]

    def values(self, pair: Pair) -> Values:
        if pair not in self._values:
            values = self.frame.values
            host = values.get(HOST, {}) if self._is_local(pair.server) else {}
            server = values.get(pair.server or "", {}) | self._latest.get(pair.server or "", {})
            self._values[pair] = host | values.get(pair.gpu or "", {}) | server
        return self._values[pair]

    def points(self, server: Subject | None) -> list[Point]:
        return self._points.get(server, [])

    def knows(self, subject: Subject, signal: str) -> bool:
        return signal in self.frame.values.get(subject, ()) or signal in self._latest.get(subject, ())

    def related(self, one: Subject, other: Subject) -> bool:
        if one == other:
            return True
        if HOST in (one, other):
            return self._is_local(one) and self._is_local(other)
        return other in self._gpus_of.get(one, ()) or one in self._gpus_of.get(other, ())

    def _is_local(self, subject: Subject | None) -> bool:
        return self.frame.values.get(subject or "", {}).get("server.local") is not False

    def _find_gpus(self, server: Subject) -> list[Subject]:
        if not self._is_local(server):
            return []
        listed = self.frame.values[server].get("server.gpus")
        if listed is None:
            return self._gpus if len(self._gpus) == 1 else []
        return [subject_of(Side.GPU, name) for name in str(listed).split()]

    def _partners(self, subject: Subject, about: Side, sides: frozenset[Side]) -> list[Pair]:
        if about == Side.SERVER:
            return self._with_gpus(subject, sides)
        servers = [server for server in self._servers if Side.SERVER in sides and self.related(server, subject)]
        if about == Side.GPU:
            return [Pair(server, subject) for server in servers] or [Pair(None, subject)]
        pairs = [pair for server in servers for pair in self._with_gpus(server, sides)]
        unused = [gpu for gpu in self._gpus if Side.GPU in sides and all(pair.gpu != gpu for pair in pairs)]
        return [*pairs, *(Pair(None, gpu) for gpu in unused)] or [Pair(None, None)]

    def _with_gpus(self, server: Subject, sides: frozenset[Side]) -> list[Pair]:
        return [Pair(server, gpu) for gpu in self._gpus_of[server] if Side.GPU in sides] or [Pair(server, None)]
