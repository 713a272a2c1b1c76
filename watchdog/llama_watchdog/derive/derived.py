"""Turns an observation into the frame that rules judge. The order of the steps matters, and stands only here."""

from dataclasses import replace

from llama_watchdog.derive.attribution import attribute_gpus
from llama_watchdog.derive.devices import expect_speeds
from llama_watchdog.derive.gpus import describe_gpus
from llama_watchdog.derive.memory import ServerMemory
from llama_watchdog.derive.placement import place_models
from llama_watchdog.derive.regression import Setback, slower_with
from llama_watchdog.model.labels import card_labels, label_of, plain_label, told_apart
from llama_watchdog.model.observation import Frame, Launch, Observation
from llama_watchdog.model.points import Point, Request
from llama_watchdog.model.subjects import HOST, Side, Subject, known
from llama_watchdog.runtimes.suspects import suspect_signals

_MOST_LABELS = 256
_REST_ON = {"request.repeat_time": {"prefill_rate", "repeated_tokens"}, "request.tokens_per_step": {"generated_tokens"}}
_ALIAS = "LLAMA_ARG_ALIAS"


class Labels:
    """Sets server.label and gpu.label. A server that is down no longer tells its model, so it keeps its label."""

    def __init__(self) -> None:
        self._last: dict[Subject, str] = {}

    def add_to(self, observation: Observation) -> None:
        """A label that is there already, as in the history, stands."""
        servers = {subject: values for subject, values in observation.values.items() if subject.startswith(Side.SERVER)}
        for subject, values in servers.items():
            last = self._last.pop(subject, None)
            is_down = values.get("server.state") == "down"
            has_alias = _has_alias(observation.launches.get(subject))
            self._last[subject] = last if last and is_down else plain_label(subject, values, has_alias)
        for subject, label in told_apart({subject: self._last[subject] for subject in servers}, servers).items():
            servers[subject].setdefault("server.label", label)
        for gpu, label in card_labels(gpus := observation.gpus).items():
            gpus[gpu].setdefault("gpu.label", label)
        while len(self._last) > _MOST_LABELS:
            del self._last[next(iter(self._last))]


def _has_alias(launch: Launch | None) -> bool:
    return launch is not None and ("-a" in launch.argv or "--alias" in launch.argv or _ALIAS in launch.variables)


def derive_frame(
    seen: Observation,
    memory: ServerMemory,
    longest_chats: dict[str, float],
    setbacks: dict[str, list[Setback]],
    labels: Labels,
) -> Frame:
    """The steps work on a copy, so that what was seen can still be saved or judged again."""
    values = {subject: dict(readings) for subject, readings in seen.values.items()}
    observation = replace(seen, values=values)
    memory.chats.add_to(observation)
    observation.points = [_completed(point, seen.time) for point in observation.points]
    labels.add_to(observation)
    cards = describe_gpus(observation)
    attribute_gpus(observation)
    memory.enrich(observation, longest_chats)
    memory.loads.add_to(observation)
    place_models(observation)  # after memory.enrich, since the advised context must cover the longest chat
    expect_speeds(observation, cards)
    memory.conditions.add_to(observation)
    _note_suspects(observation, setbacks)
    _note_lost_sources(observation)
    _note_idle_power(observation)
    return memory.origins.stamped(
        Frame(seen.time, seen.elapsed, observation.values, observation.points, observation.past)
    )


def _completed(point: Point, now: float) -> Point:
    if not isinstance(point, Request):
        return point
    more = known({"request.repeat_time": point.repeat_time, "request.tokens_per_step": point.tokens_per_step})
    if "request.estimated" in point.values:
        rough = [name.removeprefix("request.") for name in more if not _REST_ON[name].isdisjoint(point.estimated)]
        more["request.estimated"] = " ".join(dict.fromkeys([*point.estimated, *rough]))
    return replace(point, values=point.values | more, time=point.time or now)


def _note_suspects(observation: Observation, setbacks: dict[str, list[Setback]]) -> None:
    for values in observation.values.values():
        if "model.name" in values:
            if its := setbacks.get(str(values["model.name"])):
                values |= known({"server.slower_with": slower_with(its, values)})
            values |= suspect_signals(values)


def _note_idle_power(observation: Observation) -> None:
    is_busy = any(values.get("server.busy") and values.get("server.local") for values in observation.values.values())
    for values in observation.values.values():
        if "gpu.power" in values:
            values["gpu.idle_power"] = 0.0 if is_busy else values["gpu.power"]


def _note_lost_sources(observation: Observation) -> None:
    if (host := observation.values.get(HOST)) is None:
        return
    lost = [spot for spot in observation.blind_spots if spot.used_to_work]
    # A source that has failed from the start may have worked for the daemon that ran before.
    if lost or all(spot.used_to_work is None for spot in observation.blind_spots):
        host["host.lost_sources"] = len(lost)
    if lost:
        labels = [label_of(spot.subject, observation.values.get(spot.subject, {})) for spot in lost]
        names = ["" if label == HOST else f"{label}: " for label in labels]
        host["host.source_problem"] = " ".join(name + spot.problem for name, spot in zip(names, lost, strict=True))
        host["host.source_fix"] = " ".join(dict.fromkeys(spot.fix for spot in lost))
