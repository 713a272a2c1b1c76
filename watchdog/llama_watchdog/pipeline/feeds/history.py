"""What the daemon has stored."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from llama_watchdog.engine.changes import CONCERN_ALL
from llama_watchdog.engine.rules.rule import Rule
from llama_watchdog.model.labels import NAMING_SIGNALS
from llama_watchdog.model.observation import Observation
from llama_watchdog.pipeline.checks import SIGNS_OF_A_SERVER
from llama_watchdog.store.frames import stored_frames


def stored_observations(connection: sqlite3.Connection, rules: Sequence[Rule], since: float) -> Iterator[Observation]:
    """With only the signals that these rules and their checks need."""
    signals = CONCERN_ALL.union(["server.started"], NAMING_SIGNALS, SIGNS_OF_A_SERVER)
    signals = signals.union(*(rule.signals for rule in rules))
    for frame in stored_frames(connection, since, signals):
        yield Observation(frame.values, frame.points, time=frame.time, elapsed=frame.elapsed, is_derived=True)


def leading_up_to(present: Observation, history: Iterable[Observation]) -> Iterator[Observation]:
    """Only the subjects that are still there. An earlier start of a server may have had other settings."""
    starts = {subject: values.get("server.started") for subject, values in present.values.items()}
    for past in history:
        values = {
            subject: known
            for subject, known in past.values.items()
            if subject in starts and starts[subject] == known.get("server.started")
        }
        points = [point for point in past.points if point.subject in values]
        yield replace(past, values=values, points=points, launches=present.launches)
