"""Which subjects belong together, so that rules need no joins."""

from typing import NamedTuple

from llama_watchdog.model.observation import Frame
from llama_watchdog.model.subjects import HOST, Side, Subject, subject_of


class Pair(NamedTuple):
    """What one run of a rule looks at. A side that is None is unknown."""

    server: Subject | None
    gpu: Subject | None
    client: str | None = None  # whose requests alone it sees


class Layout:
    """Which server uses which GPU. Valid until the subjects, `server.local` or `server.gpus` change."""

    def __init__(self, frame: Frame) -> None:
        self._servers = frame.subjects(Side.SERVER)
        self._gpus = frame.subjects(Side.GPU)
        self._remote = {server for server in self._servers if frame.values[server].get("server.local") is False}
        self._gpus_of = {server: self._find_gpus(server, frame) for server in self._servers}
        self._pairs: dict[tuple[Side, frozenset[Side]], dict[Subject, list[Pair]]] = {}

    def pairs(self, about: Side, sides: frozenset[Side]) -> dict[Subject, list[Pair]]:
        """Each subject that a rule is about, with the pairs to run it on."""
        if (about, sides) not in self._pairs:
            subjects = {Side.HOST: [HOST], Side.GPU: self._gpus, Side.SERVER: self._servers}[about]
            self._pairs[about, sides] = {subject: self._partners(subject, about, sides) for subject in subjects}
        return self._pairs[about, sides]

    def related(self, one: Subject, other: Subject) -> bool:
        if one == other:
            return True
        if HOST in (one, other):
            return self.is_local(one) and self.is_local(other)
        return other in self._gpus_of.get(one, ()) or one in self._gpus_of.get(other, ())

    def is_local(self, subject: Subject | None) -> bool:
        return subject not in self._remote

    def _find_gpus(self, server: Subject, frame: Frame) -> list[Subject]:
        if not self.is_local(server):
            return []
        listed = frame.values[server].get("server.gpus")
        if listed is None:  # llama.cpp takes a small integrated GPU only if there is no other
            likely = [gpu for gpu in self._gpus if not frame.values[gpu].get("gpu.integrated")] or self._gpus
            return likely if len(likely) == 1 else []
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
