"""Adds the probe's requests to the daemon's baselines."""

import sqlite3
from collections.abc import Sequence

from llama_watchdog.derive.baseline import Sample, comparison, is_worth_keeping, samples_of, setup_of
from llama_watchdog.model.observation import Frame
from llama_watchdog.model.points import Request
from llama_watchdog.probe.measurement import Step
from llama_watchdog.store.baselines import load_samples, save_sample

_SAME_REQUEST = 2  # tokens of depth
TEACHING = (Step.SHORT, Step.LONG, Step.REPEAT, Step.DEPTH)


def teach(connection: sqlite3.Connection, frame: Frame, requests: Sequence[Request], since: float) -> tuple[int, bool]:
    """How many samples it added, and whether short prompts now have a baseline. The probe began at `since`."""

    def samples(*steps: Step) -> list[Sample]:
        return [each for one in requests if one.values["request.step"] in steps for each in samples_of(frame, one)]

    if not requests or (setup := setup_of(frame, requests[0].subject)) is None:
        return 0, False
    added, by_the_daemon = 0, load_samples(connection, setup)[len(load_samples(connection, setup, since)) :]
    for sample in samples(*TEACHING):
        if twin := next((other for other in by_the_daemon if _is_same_request(sample, other)), None):
            by_the_daemon.remove(twin)
        elif is_worth_keeping(sample, load_samples(connection, setup), False):
            save_sample(connection, setup, sample, frame.time)
            added += 1
    known = load_samples(connection, setup)
    return added, any(comparison(sample, known) for sample in samples(Step.SHORT))


def _is_same_request(one: Sample, other: Sample) -> bool:
    return one.phase == other.phase and abs(one.depth - other.depth) <= _SAME_REQUEST
