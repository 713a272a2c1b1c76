"""Finds the runners that died under a front. It may log nothing, but goes on listing their models."""

import contextlib
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import psutil

from llama_watchdog.collect.server.known import KnownServer
from llama_watchdog.collect.server.seen import Listing
from llama_watchdog.model.observation import Observation, when_gone
from llama_watchdog.model.points import Event
from llama_watchdog.model.subjects import Subject, Values

# Seconds. An unload ends the runner a moment before the model leaves the list, and a log would say more.
_GRACE = 2.0
_WORDS = "none; it vanished without being unloaded, as when it is killed"


@dataclass
class _Runner:
    server: KnownServer
    identity: Values
    seen_at: float


class Deaths:
    def __init__(self) -> None:
        self._runners: dict[Subject, _Runner] = {}
        self._gone: set[Subject] = set()

    @property
    def is_waiting(self) -> bool:
        return bool(self._gone)

    def add(self, models: Sequence[KnownServer], listings: Mapping[Subject, Listing], observation: Observation) -> None:
        """`models` are those behind fronts now, and `listings` the fronts' last answers."""
        present = {model.subject: model for model in models if model.process and model.listed}
        for subject, model in present.items():
            self._runners[subject] = _Runner(model, when_gone(observation.values[subject]), time.monotonic())
        explained = {point.subject for point in observation.points if "event.crash" in point.values}
        for subject in self._runners.keys() - present.keys():
            runner = self._runners[subject]
            has_died = False if subject in explained else _has_died(runner, listings)
            if has_died:
                observation.values.setdefault(subject, runner.identity)
                observation.points.append(Event(subject, {"event.crash": _WORDS}))
            if has_died is not None:
                del self._runners[subject]
        self._gone = self._runners.keys() - present.keys()


def _has_died(runner: _Runner, listings: Mapping[Subject, Listing]) -> bool | None:
    """None while it is too early to say."""
    front, model = runner.server.front, runner.server.listed
    assert front
    assert model
    listing = listings.get(front.subject)
    if not (listing and front.process and any(each.id == model.id for each in listing.models)):
        return False
    if listing.asked_at < runner.seen_at + _GRACE:
        return None
    # Loaded anew, it has a runner that may not have been found yet.
    with contextlib.suppress(psutil.Error):
        children = psutil.Process(front.process.pid).children()
        return not any({model.path, model.id} & set(child.cmdline()) for child in children)
    return False
