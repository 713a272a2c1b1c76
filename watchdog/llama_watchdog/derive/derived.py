"""Turns an observation into the frame that rules judge. The order of the steps matters, and stands only here."""

from dataclasses import replace

from llama_watchdog.derive.attribution import attribute_gpus
from llama_watchdog.derive.memory import ServerMemory
from llama_watchdog.derive.placement import place_models
from llama_watchdog.model.observation import Frame, Observation
from llama_watchdog.model.points import Point, Request
from llama_watchdog.model.subjects import HOST, known, name_of


def derive_frame(seen: Observation, memory: ServerMemory, longest_chats: dict[str, float]) -> Frame:
    """The steps work on a copy, so that what was seen can still be saved or judged again."""
    values = {subject: dict(readings) for subject, readings in seen.values.items()}
    observation = replace(seen, values=values, points=[_completed(point, seen) for point in seen.points])
    attribute_gpus(observation)
    memory.enrich(observation, longest_chats)
    place_models(observation)  # after memory.enrich, since the advised context must cover the longest chat
    _note_lost_sources(observation)
    return Frame(seen.time, seen.elapsed, observation.values, observation.points)


def _completed(point: Point, seen: Observation) -> Point:
    if not isinstance(point, Request):
        return point
    model = seen.values.get(point.subject, {}).get("model.name")
    values = point.values | known({"request.repeat_time": point.repeat_time})
    return Request(point.subject, values, seen.time, None if model is None else str(model))


def _note_lost_sources(observation: Observation) -> None:
    if (host := observation.values.get(HOST)) is None:
        return
    lost = [spot for spot in observation.blind_spots if spot.used_to_work]
    # A source that has failed from the start may have worked for the daemon that ran before.
    if lost or all(spot.used_to_work is None for spot in observation.blind_spots):
        host["host.lost_sources"] = len(lost)
    if lost:
        names = ["" if spot.subject == HOST else f"{name_of(spot.subject)}: " for spot in lost]
        host["host.source_problem"] = " ".join(name + spot.problem for name, spot in zip(names, lost, strict=True))
        host["host.source_fix"] = " ".join(dict.fromkeys(spot.fix for spot in lost))
