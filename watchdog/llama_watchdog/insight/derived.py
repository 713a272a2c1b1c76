"""Turns what the sources saw into the frame that rules judge."""

import time

from llama_watchdog.insight.attribution import attribute_gpus
from llama_watchdog.insight.memory import ServerMemory
from llama_watchdog.insight.placement import place_models
from llama_watchdog.signals.samples import Frame, Observation


def derive_frame(observation: Observation, memory: ServerMemory, elapsed: float) -> Frame:
    attribute_gpus(observation)
    place_models(observation)
    memory.enrich(observation)
    return Frame(time.time(), elapsed, observation.values, observation.points)
