"""Drives the real engine with rules written in a test."""

from llama_watchdog.engine.alerts.alert import State
from llama_watchdog.engine.alerts.notices import take_notices
from llama_watchdog.engine.alerts.repeats import Repeats
from llama_watchdog.engine.engine import Engine
from llama_watchdog.engine.rules.loader import load_rules
from llama_watchdog.model.catalogue import SIGNALS
from llama_watchdog.model.observation import Frame
from llama_watchdog.model.points import point_of
from llama_watchdog.model.subjects import Severity, subject_of


def own_rules(folder, text):
    """The rules of one file, without the shipped ones."""
    path = folder / "mine.yaml"
    path.write_text(text)
    return [rule for rule in load_rules([path]) if rule.section == "mine"]


def by_subject(signals):
    """{"gpu.clock@b": 1} as {"gpu:b": {"gpu.clock": 1}}. None keeps the subject and leaves out the value."""
    subjects = {}
    for key, value in signals.items():
        name, _, owner = key.partition("@")
        values = subjects.setdefault(subject_of(SIGNALS[name].side, owner or "main"), {})
        if value is not None:
            values[name] = value
    return subjects


class Clockwork:
    def __init__(self, rules, targets=None, alerts=()):
        self.engine = Engine(rules, alerts)
        self.repeats = Repeats()
        self.targets = targets or {"owner": Severity.WARNING}
        self.time = 0
        self.sent = []
        self.over = []

    def run(self, seconds, signals=None, points=()):
        """One frame a second, with the points in the first."""
        for second in range(seconds):
            self.time += 1
            made = [point_of(*item) for point in points for item in by_subject(point).items()] if second == 0 else []
            frame = Frame(self.time, 1, by_subject(signals or {}), made)
            over = self.engine.step(frame)
            settled = self.repeats.take(self.engine.alerts, over, frame)
            self.over += over
            for notice in take_notices(self.engine.alerts, settled, self.targets):
                target = "" if notice.target == "owner" else f" to {notice.target}"
                self.sent.append(f"{notice.alert.rule}{' resolved' if notice.resolved else ''}{target}")
        return self

    @property
    def firing(self):
        return sorted(f"{a.rule} {a.subject}" for a in self.engine.alerts if a.state == State.FIRING)

    @property
    def finding(self):
        (alert,) = self.engine.alerts
        return alert.finding
