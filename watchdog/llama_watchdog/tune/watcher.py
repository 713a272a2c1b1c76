"""Watches the machine beside the trials, and has the rules judge each."""

import math
import threading
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from llama_watchdog.collect.worker import drain
from llama_watchdog.config.settings import Server, Settings
from llama_watchdog.engine.layout import Layout
from llama_watchdog.engine.rules.rule import Rule
from llama_watchdog.model.labels import label_of
from llama_watchdog.model.observation import Observation
from llama_watchdog.model.report import FindingReport
from llama_watchdog.model.subjects import HOST, Side, Subject, Values, subject_of
from llama_watchdog.model.tuning import Changes
from llama_watchdog.pipeline.feeds.live import watch
from llama_watchdog.pipeline.monitor import Monitor
from llama_watchdog.pipeline.selection import Lasting
from llama_watchdog.tune.program import TRIAL_NAME, TuneError

_CATCHING_UP = 4  # observations
_TRIAL = subject_of(Side.SERVER, TRIAL_NAME)


class Judgement(NamedTuple):
    values: Values  # the signals of the trial's server, and the host's
    advice: Changes
    spoiled: dict[str, FindingReport]  # by whose doing: the machine's, or the settings'


def others_in(observation: Observation) -> dict[Subject, Values]:
    """The owner's servers on this machine."""
    return {name: each for name, each in observation.values.items() if name != _TRIAL and each.get("server.local")}


def refuse_work_beside(observation: Observation, has_caught_up: bool) -> None:
    """A request that has just ended is work too, but at first a young server's log gives its earlier ones."""
    for subject, values in others_in(observation).items():
        if values.get("server.state") in ("busy", "loading") or (has_caught_up and values.get("server.busy")):
            raise TuneError(f"{label_of(subject, values)} is at work, and the two would slow each other.")


class Watcher:
    def __init__(self, settings: Settings, servers: list[Server], trial: Server, rules: Sequence[Rule]) -> None:
        self._rules = rules
        self._feed = watch(settings, [*servers, trial], math.inf)
        self._seen: deque[Observation] = deque()
        self._taken = 0
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._keep_watching, daemon=True)
        self._thread.start()

    def take(self) -> list[Observation]:
        """Those since the last call. Raises TuneError if one of the owner's servers has begun to work."""
        seen = list(drain(self._seen))
        for observation in seen:
            self._taken += 1
            refuse_work_beside(observation, has_caught_up=self._taken > _CATCHING_UP)
        return seen

    def judge(self, seen: Sequence[Observation]) -> Judgement:
        """Only after the trial, which the judging would slow."""
        monitor = Monitor(self._rules, Lasting(self._rules))
        report, spoils = monitor.step(seen), {rule.id: rule.spec.spoils_a_trial for rule in self._rules}
        layout, values = Layout(monitor.frame), monitor.frame.values
        found = [each for each in report.findings if each.is_problem and layout.related(each.subject, _TRIAL)]
        standing = (alert.finding for alert in monitor.engine.alerts if alert.finding.server == _TRIAL)
        advice = {key: value for finding in standing for key, value in finding.settings.items()}
        spoiled: dict[str, FindingReport] = {cause: each for each in reversed(found) if (cause := spoils[each.rule])}
        return Judgement(values.get(HOST, {}) | values.get(_TRIAL, {}), advice, spoiled)

    def close(self) -> None:
        self._stop.set()
        self._thread.join()
        self._feed.close()

    def _keep_watching(self) -> None:
        while not self._stop.is_set():
            self._seen.append(next(self._feed))
