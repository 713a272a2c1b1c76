"""Runs the join over a feed's observations, and carries what is pending from one to the next."""

from collections import defaultdict
from dataclasses import replace

from llama_watchdog.model.evidence import Evidence
from llama_watchdog.model.observation import Observation, when_gone
from llama_watchdog.model.points import TOO_LONG, Event, PastPoint, Request
from llama_watchdog.model.sources import Source
from llama_watchdog.model.subjects import Subject
from llama_watchdog.requests.join import Joined, join
from llama_watchdog.requests.pending import Pending, with_news
from llama_watchdog.requests.relayed import Relays

_REMEMBERED_FOR = 30.0  # seconds after a server is gone, in which its log may still have lines

_Key = tuple[Subject, float | None]


class Joiner:
    def __init__(self) -> None:
        self._pending: dict[_Key, Pending] = {}
        self._gone_at: dict[_Key, float] = {}
        self._relays = Relays()

    @property
    def is_waiting(self) -> bool:
        return self._relays.is_waiting or any(each.is_waiting for each in self._pending.values())

    def joined(self, seen: Observation) -> Observation:
        """A copy that has the requests among its points."""
        if not (seen.evidence or self._pending or seen.relayed or self._relays.is_waiting):
            return seen
        self._take_in(seen)
        families: dict[object, list[_Key]] = defaultdict(list)
        for key, pending in self._pending.items():
            families[pending.server.evidence.front or key[0]].append(key)
        result = replace(seen, values=dict(seen.values), points=list(seen.points), past=list(seen.past))
        joined: list[Joined] = []
        for keys in families.values():
            found, rest = join([self._pending[key] for key in keys], seen.clock, seen.is_last)
            self._pending.update(zip(keys, rest, strict=True))
            joined += found
        for each in self._relays.merged(joined, seen):
            _add(each, result)
        return result

    def _take_in(self, seen: Observation) -> None:
        news = {(each.subject, each.started): each for each in seen.evidence}
        for key in [*self._pending, *news.keys() - self._pending.keys()]:
            before = self._pending.get(key)
            evidence = news.get(key) or Evidence(*key, is_gone=True)
            if evidence.is_gone and before:
                last = before.server.evidence
                evidence = replace(evidence, front=last.front, framing=last.framing, log_read_at=last.log_read_at)
            # Once it is gone, the signals under its name are its successor's.
            values = before.server.values if before and evidence.is_gone else seen.values.get(key[0], {})
            values = values if not before or "model.name" in values else before.server.values | values
            self._pending[key] = with_news(before, evidence, values)
            if not evidence.is_gone:
                self._gone_at.pop(key, None)
            elif seen.clock - self._gone_at.setdefault(key, seen.clock) > _REMEMBERED_FOR:
                del self._pending[key], self._gone_at[key]


def _add(joined: Joined, observation: Observation) -> None:
    evidence, server = joined.server.evidence, joined.server.values
    subject, time = evidence.subject, max(1.0, observation.time - max(0.0, observation.clock - joined.end))
    model, setup = (str(server[name]) if name in server else None for name in ("model.name", "server.setup"))
    usual = (each.values for each in observation.baselines if each.subject == subject and abs(each.time - time) < 0.01)
    request = Request(subject, joined.figures.signals() | next(usual, {}), time, model, setup=setup)
    present = observation.values.get(subject) or when_gone(server)
    is_unwatched = subject not in observation.values and joined.figures["kind"].source is Source.RELAY
    if is_unwatched or present.get("server.started", evidence.started) != evidence.started:
        observation.past.append(PastPoint(time, request, is_new=True))  # rules would judge it by another server
        return
    observation.values[subject] = present | {"server.busy": True}
    observation.points.append(request)
    failure = joined.figures.get("failure")
    if failure and failure.value == TOO_LONG and failure.source is not Source.LOG:
        observation.points.append(Event(subject, {"event.context_overflow": "a prompt was refused"}))
