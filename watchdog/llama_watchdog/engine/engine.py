"""Runs rules over frames. It does no I/O and reads no clock, so every command can share it."""

from collections.abc import Iterable
from graphlib import TopologicalSorter
from typing import Any

from llama_watchdog.engine.alert import Alert, Evidence, State
from llama_watchdog.engine.rule import Rule
from llama_watchdog.engine.run import Reading, Run, with_point
from llama_watchdog.engine.scene import Pair, Scene
from llama_watchdog.signals.samples import Frame, Severity, Side, Subject, Values

# How long the memory of a subject that is gone is kept, in case it comes back, as a swapped model does.
FORGET_AFTER = 24 * 3600.0


class _Tracker:
    """One rule's runs and alerts."""

    def __init__(self, rule: Rule) -> None:
        self.rule = rule
        self.runs: dict[Subject, dict[Pair, Run]] = {}
        self.alerts: dict[Subject, Alert] = {}
        self.was_decided = False

    def restore(self, subject: Subject, memories: list[dict[str, Any]]) -> None:
        runs = (Run.restored(self.rule, memory) for memory in memories)
        if subject.startswith(self.rule.about):
            self.runs.setdefault(subject, {}).update((run.pair, run) for run in runs)

    def step(self, scene: Scene) -> None:
        present = scene.pairs(self.rule.about, self.rule.sides)
        for subject, pairs in present.items():
            runs = self.runs.setdefault(subject, {})
            for pair in pairs:
                if pair not in runs:
                    runs[pair] = Run(self.rule, pair)
        for subject in self.runs.keys() | self.alerts.keys():
            self._update_alert(subject, self._read(subject, present.get(subject, []), scene), scene)

    def _read(self, subject: Subject, pairs: list[Pair], scene: Scene) -> list[Reading]:
        readings = []
        runs = self.runs.get(subject, {})
        for pair, run in list(runs.items()):
            run.absent_for = 0.0 if pair in pairs else run.absent_for + scene.frame.elapsed
            if run.absent_for > FORGET_AFTER:
                del runs[pair]
            elif (pair in pairs or self.rule.on_event) and (reading := run.step(scene)):  # events outlive subjects
                readings.append(reading)
                self.was_decided = self.was_decided or reading.when is not None
        if not runs:
            self.runs.pop(subject, None)
        return readings

    def _update_alert(self, subject: Subject, readings: list[Reading], scene: Scene) -> None:
        if alert := self.alerts.get(subject):
            alert.observe(self.rule, readings, scene)
        elif holding := [reading for reading in readings if reading.when and not reading.is_asleep]:
            alert = self.alerts[subject] = Alert(holding[0].finding(subject), scene.frame.time, runs=self.runs[subject])
            alert.take(holding)


class Engine:
    def __init__(self, rules: Iterable[Rule], alerts: Iterable[Alert] = (), one_shot: bool = False) -> None:
        """`alerts` are those that an earlier engine left active. With `one_shot`, nothing waits before it fires."""
        self._one_shot = one_shot
        self._trackers: dict[str, _Tracker] = {}
        self._causes: dict[str, list[_Tracker]] = {}
        self._latest: dict[Subject, Values] = {}
        self._setups: dict[Subject, object] = {}
        self._absent_for: dict[Subject, float] = {}
        self._orphans: list[Alert] = []
        self.set_rules(rules)
        self._adopt(alerts)

    @property
    def alerts(self) -> list[Alert]:
        """Those that are pending or firing, causes before their symptoms."""
        return [alert for tracker in self._trackers.values() for alert in tracker.alerts.values()]

    @property
    def decided(self) -> set[str]:
        """The rules whose condition has been true or false at some point, and not only unknown."""
        return {rule_id for rule_id, tracker in self._trackers.items() if tracker.was_decided}

    def set_rules(self, rules: Iterable[Rule]) -> None:
        """Alerts carry over, and so do windows whose expression is the same."""
        enabled = {rule.id: rule for rule in rules if rule.spec.enabled}
        causes: dict[str, list[str]] = {rule_id: [] for rule_id in enabled}
        for rule in enabled.values():
            for symptom in enabled.keys() & rule.spec.explains:
                causes[symptom].append(rule.id)
        alerts, before = self.alerts, self._trackers
        self._trackers = {rule_id: _Tracker(enabled[rule_id]) for rule_id in TopologicalSorter(causes).static_order()}
        for rule_id, tracker in self._trackers.items():
            for subject, runs in before[rule_id].runs.items() if rule_id in before else ():
                tracker.restore(subject, [run.export() for run in runs.values()])
        self._causes = {rule_id: [self._trackers[cause] for cause in ids] for rule_id, ids in causes.items()}
        self._adopt(alerts)

    def step(self, frame: Frame) -> list[Alert]:
        """Takes one frame, and returns the alerts that were over with it."""
        self._remember(frame)
        scene = Scene(frame, self._latest)
        over, self._orphans = self._orphans, []
        for tracker in self._trackers.values():
            tracker.step(scene)
            for subject, alert in list(tracker.alerts.items()):
                if alert.is_active:
                    self._relate(alert, tracker.rule, scene)
                else:
                    over.append(tracker.alerts.pop(subject))
        return over

    def drop(self, alert: Alert) -> None:
        """Ends an alert without a verdict. The next step returns it."""
        if tracker := self._trackers.get(alert.rule):
            tracker.alerts.pop(alert.subject, None)
        alert.state = State.ENDED
        self._orphans.append(alert)

    def _adopt(self, alerts: Iterable[Alert]) -> None:
        for alert in alerts:
            tracker = self._trackers.get(alert.rule)
            if tracker and alert.subject.startswith(tracker.rule.about):
                alert.witnesses = {seen for seen in alert.witnesses if seen[1] in tracker.rule.condition_signals}
                tracker.restore(alert.subject, alert.saved_runs)
                alert.runs, alert.saved_runs = tracker.runs[alert.subject], []
                tracker.alerts[alert.subject] = alert
            else:
                self.drop(alert)

    def _remember(self, frame: Frame) -> None:
        """Keeps each server's last request and events, for as long as its model and settings stay."""
        for server in frame.subjects(Side.SERVER):
            self._absent_for[server] = -frame.elapsed
            setup = frame.values[server].get("server.setup")
            if setup is not None and self._setups.setdefault(server, setup) != setup:
                self._setups[server] = setup
                latest = self._latest.get(server, {})
                self._latest[server] = {name: value for name, value in latest.items() if name.startswith("event.")}
        for point in frame.points:
            self._latest[point.subject] = with_point(self._latest.get(point.subject, {}), point)
        for server in list(self._absent_for):
            self._absent_for[server] += frame.elapsed
            if self._absent_for[server] > FORGET_AFTER:
                for table in (self._absent_for, self._setups, self._latest):
                    table.pop(server, None)

    def _relate(self, alert: Alert, rule: Rule, scene: Scene) -> None:
        """Links an alert to its causes, which have had their turn already, and fires it if it is due."""
        causes = [
            cause
            for tracker in self._causes[rule.id]
            for cause in tracker.alerts.values()
            if cause in alert.causes or scene.related(cause.subject, alert.subject)
        ]
        firing = (cause for cause in causes if cause.state == State.FIRING)
        alert.causes = sorted(firing, key=lambda cause: -cause.finding.severity.rank)
        if alert.state == State.PENDING and alert.evidence == Evidence.HOLDS:
            is_due = alert.has_waited(rule) and not any(map(_worth_waiting_for, causes))
            if is_due or rule.on_event or self._one_shot:
                alert.state, alert.has_fired = State.FIRING, True


def _worth_waiting_for(cause: Alert) -> bool:
    """A cause that would not be sent, or that has lost its sensor, must not hold its symptom back."""
    is_sent = cause.finding.severity != Severity.INFO
    return cause.state == State.PENDING and is_sent and cause.evidence != Evidence.UNKNOWN
