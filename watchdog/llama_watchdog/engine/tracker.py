"""One rule's runs and alerts, over all subjects."""

from typing import Any

from llama_watchdog.engine.alert import Alert
from llama_watchdog.engine.rule import Rule
from llama_watchdog.engine.run import Reading, Run
from llama_watchdog.engine.scene import Pair, Scene
from llama_watchdog.signals.samples import Subject


class Tracker:
    def __init__(self, rule: Rule) -> None:
        self.rule = rule
        self.runs: dict[Subject, dict[Pair, Run]] = {}
        self.alerts: dict[Subject, Alert] = {}
        self.causes: list[Tracker] = []
        self.was_decided = False
        self.is_frozen = False
        self.has_moving_windows = False  # time alone can change what it sees

    def restore(self, subject: Subject, memories: list[dict[str, Any]]) -> None:
        runs = (Run.restored(self.rule, memory) for memory in memories)
        if subject.startswith(self.rule.about):
            self.runs.setdefault(subject, {}).update((run.pair, run) for run in runs)

    def forget(self, gone: Subject) -> None:
        """An alert on it stays, to expire in its own time."""
        for subject, runs in list(self.runs.items()):
            for pair in [pair for pair in runs if gone in pair]:
                del runs[pair]
            if not runs and subject not in self.alerts:
                del self.runs[subject]

    def step(self, scene: Scene) -> None:
        present = scene.pairs(self.rule.about, self.rule.sides)
        for subject in present:
            if subject not in self.runs:
                self.runs[subject] = {}
        self.has_moving_windows = False
        for subject, runs in self.runs.items():
            readings = self._read(runs, present.get(subject, []), scene)
            if alert := self.alerts.get(subject):
                alert.observe(self.rule, readings, scene)
            elif holding := [reading for reading in readings if reading.when and not reading.is_asleep]:
                self.alerts[subject] = Alert.begin(subject, holding, scene.frame.time, runs)

    def _read(self, runs: dict[Pair, Run], pairs: list[Pair], scene: Scene) -> list[Reading]:
        for pair in pairs:
            if pair not in runs:
                runs[pair] = Run(self.rule, pair)
        readings = []
        for pair in runs if self.rule.on_event else pairs:  # an event outlives its subject
            run = runs[pair]
            if reading := run.step(scene):
                readings.append(reading)
                self.was_decided = self.was_decided or reading.when is not None
            self.has_moving_windows = self.has_moving_windows or run.is_moving
        return readings
