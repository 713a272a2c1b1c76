"""Runs rules over frames. It does no I/O and reads no clock, so every command can share it."""

from collections.abc import Iterable
from graphlib import TopologicalSorter

from llama_watchdog.engine.alerts.alert import Alert, Evidence, State
from llama_watchdog.engine.changes import Changes
from llama_watchdog.engine.layout import Layout
from llama_watchdog.engine.rules.rule import Rule
from llama_watchdog.engine.rules.symptoms import symptoms_of
from llama_watchdog.engine.scene import Scene
from llama_watchdog.engine.tracker import Tracker
from llama_watchdog.model.observation import Frame
from llama_watchdog.model.subjects import Severity, Subject


class Engine:
    def __init__(self, rules: Iterable[Rule], alerts: Iterable[Alert] = (), one_shot: bool = False) -> None:
        """`alerts` are those that an earlier engine left active. With `one_shot`, nothing waits before it fires."""
        self._one_shot = one_shot
        self._trackers: dict[str, Tracker] = {}  # causes before their symptoms
        self._changes = Changes()
        self._dropped: list[Alert] = []
        self._layout: Layout | None = None  # None until the rules have seen a frame
        self.set_rules(rules)
        self._adopt(alerts)

    @property
    def alerts(self) -> list[Alert]:
        """Those that are pending or firing, causes before their symptoms."""
        return [alert for tracker in self._trackers.values() if tracker.alerts for alert in tracker.alerts.values()]

    @property
    def decided(self) -> set[str]:
        """The rules whose condition has been true or false at some point, and not only unknown."""
        return {rule_id for rule_id, tracker in self._trackers.items() if tracker.was_decided}

    @property
    def faulty(self) -> list[Alert]:
        """The warnings under which speeds are not typical, where the last frame showed them."""
        alerts = (alert for alert in self.alerts if self._trackers[alert.rule].rule.spec.taints_baseline)
        seen = (alert for alert in alerts if alert.evidence not in (Evidence.UNKNOWN, Evidence.PAUSED))
        return [alert for alert in seen if alert.finding.severity != Severity.INFO and not alert.is_silenced]

    @property
    def unverified(self) -> list[Alert]:
        """The warnings of slowness that stand, and that the last frame could neither show nor clear."""
        alerts = (alert for alert in self.alerts if alert.state == State.FIRING and alert.finding.is_catch_all)
        return [
            alert for alert in alerts if alert.evidence in (Evidence.UNKNOWN, Evidence.PAUSED) and not alert.is_silenced
        ]

    def set_rules(self, rules: Iterable[Rule]) -> None:
        """Alerts carry over, and so do windows whose expression is the same."""
        trackers = {rule.id: Tracker(rule) for rule in rules if rule.spec.enabled}
        symptoms = symptoms_of([tracker.rule.spec for tracker in trackers.values()])
        for rule_id, tracker in trackers.items():
            for symptom in trackers.keys() & symptoms[rule_id]:
                trackers[symptom].causes.append(tracker)
            for (subject, _), runs in self._trackers[rule_id].runs.items() if rule_id in self._trackers else ():
                tracker.restore(subject, [run.export() for run in runs.values()])
        order = TopologicalSorter({tracker: tracker.causes for tracker in trackers.values()}).static_order()
        alerts, self._trackers = self.alerts, {tracker.rule.id: tracker for tracker in order}
        self._layout = None
        self._adopt(alerts)

    def step(self, frame: Frame) -> list[Alert]:
        """Takes one frame, and returns the alerts that were over with it."""
        changed = self._changes.take(frame)
        forgotten = self._changes.forgotten(frame.elapsed)
        if self._layout is None:
            changed = None
        if self._layout is None or changed is None or forgotten:
            self._layout = Layout(frame)
            self._rearrange(self._layout, forgotten)
        for alert in self.alerts:
            if alert.is_of_another_model(frame.values.get(alert.subject, {})):
                self.drop(alert)
                changed = None
        scene = Scene(frame, self._layout, self._changes.latest)
        over, self._dropped = self._dropped, []
        for tracker in self._trackers.values():
            if self._has_news(tracker, changed):
                tracker.step(scene)
            else:
                for alert in tracker.alerts.values():
                    alert.held_for += frame.elapsed if alert.evidence == Evidence.HOLDS else 0.0
            if tracker.alerts:
                for key, alert in list(tracker.alerts.items()):
                    if alert.is_active:
                        self._relate(alert, tracker, self._layout)
                    else:
                        over.append(tracker.alerts.pop(key))
        return over

    def drop(self, alert: Alert) -> None:
        """Ends an alert without a verdict. The next step returns it."""
        if tracker := self._trackers.get(alert.rule):
            tracker.alerts.pop(alert.key[1:], None)
        alert.state = State.ENDED
        self._dropped.append(alert)

    def _rearrange(self, layout: Layout, forgotten: list[Subject]) -> None:
        for alert in self.alerts if self._one_shot and forgotten else ():
            if alert.subject in forgotten:  # no timer would ever end it
                self.drop(alert)
        for tracker in self._trackers.values():
            for subject in forgotten:
                tracker.forget(subject)
            tracker.arrange(layout)

    def _has_news(self, tracker: Tracker, changed: set[str] | None) -> bool:
        """Most rules have nothing new to look at in most frames."""
        if changed is None or tracker.has_moving_windows or not changed.isdisjoint(tracker.rule.inputs):
            return True
        # An alert has timers to run. With none to wait for, it need only keep its wording up to date.
        return bool(tracker.alerts) and not (self._one_shot and changed.isdisjoint(tracker.rule.signals))

    def _adopt(self, alerts: Iterable[Alert]) -> None:
        for alert in alerts:
            tracker = self._trackers.get(alert.rule)
            if tracker and tracker.can_have(alert):
                alert.witnesses = {seen for seen in alert.witnesses if seen[1] in tracker.rule.condition_signals}
                tracker.restore(alert.subject, alert.saved_runs)
                alert.runs, alert.saved_runs = tracker.runs.setdefault(alert.key[1:], {}), []
                tracker.alerts[alert.key[1:]] = alert
            else:
                self.drop(alert)

    def _relate(self, alert: Alert, tracker: Tracker, layout: Layout) -> None:
        """Links an alert to its causes, which have had their turn already, and fires it if it is due."""
        causes = [
            cause
            for other in tracker.causes
            for cause in other.alerts.values()
            if cause in alert.causes or (layout.related(cause.subject, alert.subject) and _share_clients(cause, alert))
        ]
        firing = (cause for cause in causes if cause.state == State.FIRING)
        alert.causes = sorted(firing, key=lambda cause: -cause.finding.severity.rank) if causes else []
        if alert.state == State.PENDING and alert.evidence == Evidence.HOLDS:
            is_due = alert.has_waited(tracker.rule) and not any(map(_worth_waiting_for, causes))
            if is_due or tracker.rule.on_event or self._one_shot:
                alert.state, alert.has_fired = State.FIRING, True


def _share_clients(cause: Alert, symptom: Alert) -> bool:
    clients = cause.finding.client, symptom.finding.client
    return None in clients or clients[0] == clients[1]


def _worth_waiting_for(cause: Alert) -> bool:
    """A cause that would not be sent, or that has lost its sensor, must not hold its symptom back."""
    is_sent = cause.finding.severity != Severity.INFO
    return cause.state == State.PENDING and is_sent and cause.evidence != Evidence.UNKNOWN
