"""One rule's runs and alerts, over all subjects."""

from collections.abc import Iterable

from llama_watchdog.engine.alerts.alert import Alert
from llama_watchdog.engine.layout import Layout, Pair
from llama_watchdog.engine.rules.rule import Rule
from llama_watchdog.engine.run import Run, SavedRun
from llama_watchdog.engine.scene import Scene
from llama_watchdog.model.subjects import Subject

Key = tuple[Subject, str]  # and a client, which is "" unless the rule tells clients apart

_MOST_CLIENTS = 32  # of one subject, beside those that have an alert


class Tracker:
    def __init__(self, rule: Rule) -> None:
        self.rule = rule
        self.runs: dict[Key, dict[Pair, Run]] = {}
        self.alerts: dict[Key, Alert] = {}
        self.causes: list[Tracker] = []
        self.was_decided = False
        self.has_moving_windows = False  # time alone can change the rule's verdict
        self._present: dict[Subject, list[Pair]] = {}
        self._running: list[tuple[Key, list[Run]]] = []

    def can_have(self, alert: Alert) -> bool:
        """The rule may have been edited since."""
        return alert.subject.startswith(self.rule.about) and (self.rule.spec.per_client or not alert.finding.client)

    def restore(self, subject: Subject, saved_runs: list[SavedRun]) -> None:
        for saved in saved_runs if subject.startswith(self.rule.about) else ():
            run = Run.restored(self.rule, saved)
            client = run.pair.client or ""
            if self.rule.spec.per_client or not client:
                run.pair = run.pair._replace(client=client if self.rule.spec.per_client else None)
                self.runs.setdefault((subject, client), {})[run.pair] = run

    def forget(self, gone: Subject) -> None:
        """Drops the runs of a subject that is gone. An alert on the subject stays until it expires."""
        for key, runs in list(self.runs.items()):
            for pair in [pair for pair in runs if gone in (pair.server, pair.gpu)]:
                del runs[pair]
            if not runs and key not in self.alerts:
                del self.runs[key]

    def arrange(self, layout: Layout) -> None:
        """Chooses the runs that `step` advances. A run whose pair is absent pauses, and keeps its windows."""
        self._present = present = layout.pairs(self.rule.about, self.rule.sides)
        if self.rule.spec.per_client:
            return
        for subject, pairs in present.items():
            runs = self.runs.setdefault((subject, ""), {})
            runs |= {pair: Run(self.rule, pair) for pair in pairs if pair not in runs}
        self._running = [
            # An event outlives its subject.
            (key, [runs[pair] for pair in (runs if self.rule.on_event else present.get(key[0], ()))])
            for key, runs in self.runs.items()
        ]

    def step(self, scene: Scene) -> None:
        self.has_moving_windows = False
        for key, runs in self._of_clients(scene) if self.rule.spec.per_client else self._running:
            readings = []
            for run in runs:
                if reading := run.step(scene.view(run.pair), scene.frame.elapsed):
                    readings.append(reading)
                    self.was_decided |= reading.when is not None
                self.has_moving_windows |= run.is_moving
            if key in self.alerts:
                self.alerts[key].observe(self.rule, readings, scene)
            elif scene.has_lost(key[0]):
                continue  # that its signals have become unknown is no news
            elif holding := [reading for reading in readings if reading.when and not reading.is_asleep]:
                self.alerts[key] = Alert.begin(key[0], holding, scene.frame.time, self.runs[key])

    def _of_clients(self, scene: Scene) -> Iterable[tuple[Key, list[Run]]]:
        """A client's run pauses from another client's request to its own next one."""
        running: dict[Key, list[Run]] = {key: [] for key in self.alerts}
        for subject, pairs in self._present.items():
            for pair in pairs:
                for client in sorted(scene.clients(pair.server)):
                    running.setdefault((subject, client), []).append(self._run_for(subject, pair, client))
        return running.items()

    def _run_for(self, subject: Subject, pair: Pair, client: str) -> Run:
        key, pair = (subject, client), pair._replace(client=client)
        if key not in self.runs:
            idle = [each for each in self.runs if each[0] == subject and each not in self.alerts]
            self.runs = {each: runs for each, runs in self.runs.items() if each not in idle[:-_MOST_CLIENTS]}
        runs = self.runs[key] = self.runs.pop(key, {})  # the last to be used comes last
        if pair not in runs:
            runs[pair] = Run(self.rule, pair)
        return runs[pair]
