"""Joins what `trace` has relayed to what the other sources saw of it, so that each request is made once."""

import math
from collections.abc import Mapping, Sequence
from urllib.parse import urlsplit

from llama_watchdog.model.evidence import Evidence, Relayed
from llama_watchdog.model.observation import Observation
from llama_watchdog.model.sources import Source
from llama_watchdog.model.subjects import Side, Subject, Values, subject_of
from llama_watchdog.requests.figures import ROUGHLY, Figure, Figures
from llama_watchdog.requests.join import Joined
from llama_watchdog.requests.parts import Server

_AWAITED_FOR, _REMEMBERED_FOR = 6.0, 120.0  # seconds after a request's end
_SLACK = 0.25  # seconds between its end at the server and at the relay
_COUNTS = ("prompt_tokens", "cached_tokens", "generated_tokens")
_MOST_REMEMBERED = 512
# The relay is where the client is.
_THE_RELAY_KNOWS_BEST = ("client", "outcome", "duration", "first_token_time")


def server_of(relayed: Relayed, servers: Mapping[Subject, Values]) -> Subject | None:
    """The one at its address. A launcher has its models at addresses of their own."""
    there = [each for each, values in servers.items() if _is_at(relayed, values)]
    if not any(servers[each].get("server.router") for each in there):
        return next(iter(there), None)
    names = (relayed.model, f"{relayed.model}:latest") if relayed.model else ()
    models = (each for each, values in servers.items() if values.get("model.name") in names)
    return next(models, there[0])


def _is_at(relayed: Relayed, server: Values) -> bool:
    own, other = urlsplit(relayed.url), urlsplit(str(server.get("server.url", "")))
    is_its_host = own.hostname == other.hostname or (relayed.is_local and bool(server.get("server.local")))
    return is_its_host and own.port == other.port


class Relays:
    """Whichever of the two comes too late to be joined is dropped."""

    def __init__(self) -> None:
        self._waiting: list[Relayed] = []
        self._made_alone: list[Relayed] = []
        self._unrelayed: list[Joined] = []

    @property
    def is_waiting(self) -> bool:
        return bool(self._waiting)

    def merged(self, joined: Sequence[Joined], seen: Observation) -> list[Joined]:
        oldest = seen.clock - _REMEMBERED_FOR
        self._made_alone = [each for each in self._made_alone if each.end > oldest]
        self._unrelayed = [each for each in self._unrelayed[-_MOST_REMEMBERED:] if each.end > oldest]
        self._waiting += seen.relayed
        if not (self._waiting or self._made_alone):
            self._unrelayed += joined
            return list(joined)
        pairs = _pairs([*self._unrelayed, *joined], [*self._made_alone, *self._waiting], seen.values)
        taken, old = set(map(id, pairs.values())), len(self._unrelayed)
        found = [
            _with_relayed(each, pairs[at]) if at in pairs else each
            for at, each in enumerate(joined, old)
            if not any(pairs.get(at) is made for made in self._made_alone)
        ]
        self._unrelayed = [each for at, each in enumerate([*self._unrelayed, *joined]) if at not in pairs]
        left = [each for each in self._waiting if id(each) not in taken]
        awaited_from = math.inf if seen.is_last else seen.clock - _AWAITED_FOR
        due = [each for each in left if each.end < awaited_from]
        self._made_alone = [each for each in self._made_alone if id(each) not in taken] + due
        self._waiting = [each for each in left if each.end >= awaited_from]
        return sorted([*found, *(_alone(each, seen.values) for each in due)], key=lambda each: each.end)


def _pairs(
    joined: Sequence[Joined], relayed: Sequence[Relayed], servers: Mapping[Subject, Values]
) -> dict[int, Relayed]:
    """By the place in `joined`. The nearest ends are paired first."""
    near = [
        (abs(each.end - other.end), at, number)
        for at, each in enumerate(joined)
        for number, other in enumerate(relayed)
        if _ends_alike(each, other) and _may_be(each, other, servers)
    ]
    pairs: dict[int, int] = {}
    for _, at, number in sorted(near):
        if at not in pairs and number not in pairs.values():
            pairs[at] = number
    return {at: relayed[number] for at, number in pairs.items()}


def _ends_alike(joined: Joined, relayed: Relayed) -> bool:
    """A request that is cancelled runs on to the end of its batch. Equal counts make up for an end that is off."""
    earliest, latest = joined.ended_within
    runs_on = relayed.values["request.outcome"] == "cancelled" == joined.figures["outcome"].value
    counts = ((joined.figures.number(key), relayed.values.get(f"request.{key}")) for key in _COUNTS)
    slack = _AWAITED_FOR if all(own is not None and own == other for own, other in counts) else _SLACK
    return relayed.end <= latest + slack and earliest <= relayed.end + (_REMEMBERED_FOR if runs_on else slack)


def _may_be(joined: Joined, relayed: Relayed, servers: Mapping[Subject, Values]) -> bool:
    evidence, figures = joined.server.evidence, joined.figures
    if subject := server_of(relayed, servers):
        is_there = subject == evidence.subject or _is_at(relayed, servers.get(evidence.front or "", {}))
    else:  # a proxy, or a launcher whose own port is not watched
        is_there = relayed.is_local and joined.server.values.get("server.local") is not False
    count, own = figures.get("generated_tokens"), relayed.values.get("request.generated_tokens")
    is_counted = "generated_tokens" not in str(relayed.values.get("request.estimated", ""))
    differs = count and own and is_counted and abs(float(count.value) - float(own)) > 2 + 2 * ROUGHLY * float(own)
    return is_there and figures["kind"].value == "completion" and not differs


def _with_relayed(joined: Joined, relayed: Relayed) -> Joined:
    figures, estimated = Figures(joined.figures), str(relayed.values.get("request.estimated", "")).split()
    for name, value in relayed.values.items():
        key = name.removeprefix("request.")
        if key in _THE_RELAY_KNOWS_BEST and not (key == "outcome" and "failure" in figures):
            figures[key] = Figure(value, Source.RELAY)
        elif key not in ("estimated", "sources") and not (key == "queue_time" and key in figures and not value):
            figures.offer(key, value, Source.RELAY, ROUGHLY * (key in estimated))
    return joined._replace(figures=figures)


def _alone(relayed: Relayed, servers: Mapping[Subject, Values]) -> Joined:
    subject = server_of(relayed, servers)
    values = servers[subject] if subject else {}
    if relayed.model and (not subject or values.get("server.router")):
        values = values | {"model.name": relayed.model}
    started = float(values["server.started"]) if "server.started" in values else None
    evidence = Evidence(subject or subject_of(Side.SERVER, urlsplit(relayed.url).netloc), started)
    return _with_relayed(Joined(Server(evidence, values), relayed.end, Figures(), (relayed.end, relayed.end)), relayed)
