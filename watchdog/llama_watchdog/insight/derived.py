"""Turns what the sources saw into the frame that rules judge."""

import time

from llama_watchdog.insight.attribution import attribute_gpus
from llama_watchdog.insight.memory import ServerMemory
from llama_watchdog.insight.placement import place_models
from llama_watchdog.signals.samples import HOST, Frame, Observation, name_of


def derive_frame(observation: Observation, memory: ServerMemory, elapsed: float) -> Frame:
    attribute_gpus(observation)
    memory.enrich(observation)
    place_models(observation)
    _note_lost_sources(observation)
    return Frame(time.time(), elapsed, observation.values, observation.points)


def _note_lost_sources(observation: Observation) -> None:
    host = observation.values.setdefault(HOST, {})
    lost = [spot for spot in observation.blind_spots if spot.used_to_work]
    # One that has failed from the start may have worked for the daemon that ran before.
    if lost or all(spot.used_to_work is None for spot in observation.blind_spots):
        host["host.lost_sources"] = len(lost)
    if lost:
        names = ["" if spot.subject == HOST else f"{name_of(spot.subject)}: " for spot in lost]
        host["host.source_problem"] = " ".join(name + spot.problem for name, spot in zip(names, lost, strict=True))
        host["host.source_fix"] = " ".join(dict.fromkeys(spot.fix for spot in lost))
