"""One rule's runs and alerts, over all subjects."""

from llama_watchdog.engine.alerts.alert import Alert
from llama_watchdog.engine.layout import Layout, Pair
from llama_watchdog.engine.rules.rule import Rule
from llama_watchdog.engine.run import Run, SavedRun
from llama_watchdog.engine.scene import Scene
from llama_watchdog.model.subjects import Subject


class Tracker:
    def __init__(self, rule: Rule) -> None:
        self.rule = rule
        self.runs: dict[Subject, dict[Pair, Run]] = {}
        self.alerts: dict[Subject, Alert] = {}
        self.causes: list[Tracker] = []
        self.was_decided = False
        self.has_moving_windows = False  # time alone can change the rule's verdict
        self._running: list[tuple[Subject, list[Run]]] = []

    def restore(self, subject: Subject, saved_runs: list[SavedRun]) -> None:
        runs = (Run.restored(self.rule, saved) for saved in saved_runs)
        if subject.startswith(self.rule.about):
            self.runs.setdefault(subject, {}).update((run.pair, run) for run in runs)

    def forget(self, gone: Subject) -> None:
        """Drops the runs of a subject that is gone. An alert on the subject stays until it expires."""
        for subject, runs in list(self.runs.items()):
            for pair in [pair for pair in runs if gone in pair]:
                del runs[pair]
            if not runs and subject not in self.alerts:
                del self.runs[subject]

    def arrange(self, layout: Layout) -> None:
        """Chooses the runs that `step` advances. A run whose pair is absent pauses, and keeps its windows."""
        present = layout.pairs(self.rule.about, self.rule.sides)
        for subject, pairs in present.items():
            runs = self.runs.setdefault(subject, {})
            runs |= {pair: Run(self.rule, pair) for pair in pairs if pair not in runs}
        self._running = [
            # An event outlives its subject.
            (subject, [runs[pair] for pair in (runs if self.rule.on_event else present.get(subject, ()))])
            for subject, runs in self.runs.items()
        ]

    def step(self, scene: Scene) -> None:
        self.has_moving_windows = False
        for subject, runs in self._running:
            readings = []
            for run in runs:
                if reading := run.step(scene.view(run.pair), scene.frame.elapsed):
                    readings.append(reading)
                    self.was_decided |= reading.when is not None
                self.has_moving_windows |= run.is_moving
            if subject in self.alerts:
                self.alerts[subject].observe(self.rule, readings, scene)
            elif scene.has_lost(subject):
                continue  # that its signals have become unknown is no news
            elif holding := [reading for reading in readings if reading.when and not reading.is_asleep]:
                self.alerts[subject] = Alert.begin(subject, holding, scene.frame.time, self.runs[subject])
