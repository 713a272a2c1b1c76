"""What it would take to start a running llama-server again."""

from collections.abc import Iterator
from contextlib import suppress

import psutil

from llama_watchdog.model.observation import Observation
from llama_watchdog.model.subjects import Subject
from llama_watchdog.model.tuning import Command
from llama_watchdog.runtimes.llama_server.flag_classes import Effect, variable_class
from llama_watchdog.runtimes.llama_server.invocation import server_position
from llama_watchdog.runtimes.llama_server.masking import masked_value


def startable(observation: Observation) -> Iterator[tuple[float, Subject]]:
    """The llama-servers that have a model and have answered, each with the time of its start."""
    for subject, launch in observation.launches.items():
        values = observation.values.get(subject, {})
        is_ready = values.get("server.up") and values.keys() >= {"server.started", "server.pid", "model.name"}
        if is_ready and server_position(launch.argv) is not None:
            yield float(values["server.started"]), subject


def read_command(observation: Observation, subject: Subject) -> Command:
    """Of its variables only those that bear on speed are taken, so never a key. Its PATH tells which build it is."""
    values, launch = observation.values[subject], observation.launches[subject]
    folder, variables = None, {}
    with suppress(psutil.Error, OSError):
        process = psutil.Process(int(values["server.pid"]))
        folder = process.cwd()
        variables = {name: value for name, value in process.environ().items() if _is_kept(name, value)}
    return Command(launch, str(values["model.name"]), folder, variables)


def _is_kept(name: str, value: str) -> bool:
    effect, privacy, _ = variable_class(name)
    return effect is Effect.SPEED and masked_value(value, privacy) == value
