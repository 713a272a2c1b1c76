"""The probe's own requests, for the rules that name a kind of slowness."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from llama_watchdog.model.observation import Observation
from llama_watchdog.model.points import Request
from llama_watchdog.model.subjects import Subject, Values


def probe_observations(
    machine: Observation, server: Subject, timed: Iterable[tuple[Request, Mapping[Subject, Values]]], outcome: Values
) -> Iterator[Observation]:
    """Each request beside the GPUs' readings while it ran, and then the probe.* signals, which those rules wait for."""
    # Rules pause while a server sleeps, but one that sleeps through the probe has earned its verdict.
    awake = {name: value for name, value in machine.values.get(server, {}).items() if name != "server.state"}
    values = machine.values | {server: awake}
    machine = replace(machine, points=[], past=[], evidence=[], elapsed=0.0)
    for request, readings in timed:
        values = values | {gpu: values[gpu] | readings[gpu] for gpu in readings.keys() & values.keys()}
        yield replace(machine, values=values, points=[request])
    yield replace(machine, values=values | {server: values[server] | outcome})
