"""Plays a rule test through the real engine."""

from collections.abc import Iterator, Sequence

from llama_watchdog.engine.alerts.alert import Alert, State
from llama_watchdog.engine.alerts.notices import take_notices
from llama_watchdog.engine.engine import Engine
from llama_watchdog.engine.rules.rule import Finding, Rule
from llama_watchdog.engine.testing.format import TICK, Assignment, Step, StepSpec, Timeline
from llama_watchdog.model.observation import Frame
from llama_watchdog.model.points import Event, Point, Request
from llama_watchdog.model.subjects import Severity, Subject, Values
from llama_watchdog.model.units import Value
from llama_watchdog.userfiles.problems import Problem

_TARGETS = {"owner": Severity.WARNING}


def play(timeline: Timeline, rules: Sequence[Rule]) -> Problem | None:
    """The first expectation that fails, if one does."""
    return next(_Player(timeline.rule, rules).play(timeline.steps), None)


class _Player:
    def __init__(self, rule_id: str, rules: Sequence[Rule]) -> None:
        self._rule_id = rule_id
        self._engine = Engine(rules)
        self._values: dict[Subject, Values] = {}
        self._time = 0.0
        self._messages = 0
        self._seen: list[Alert] = []  # every alert that has fired, once for each tick in which it stood or ended

    def play(self, steps: Sequence[Step]) -> Iterator[Problem]:
        for step in steps:
            start = len(self._seen)
            self._run(step)
            for _ in range(step.spec.repeat):
                yield from self.play(step.inner)
            for failure in self._failures(step.spec, self._seen[start:]):
                yield Problem(step.place, f"after {self._time:g} s, {failure}")

    def _run(self, step: Step) -> None:
        for subject in step.spec.gone:
            self._values.pop(subject, None)
        states = [item for item in step.assignments if not item.signal.startswith(("request.", "event."))]
        self._assign(states, 0.0)
        for tick in range(step.ticks):
            self._assign(states, tick / max(1, step.ticks - 1))
            self._tick(_points(step, tick))

    def _assign(self, assignments: list[Assignment], progress: float) -> None:
        for assignment in assignments:
            values = self._values.setdefault(assignment.subject, {})
            if (value := _value_at(assignment, progress)) is None:
                values.pop(assignment.signal, None)
            else:
                values[assignment.signal] = value

    def _tick(self, points: list[Point]) -> None:
        self._time += TICK
        for point in points:
            self._values.setdefault(point.subject, {})
        over = self._engine.step(Frame(self._time, TICK, self._values, points))
        notices = take_notices(self._engine.alerts, over, _TARGETS)
        self._messages += sum(notice.alert.rule == self._rule_id for notice in notices)
        self._seen += [alert for alert in self._engine.alerts if alert.state == State.FIRING]
        self._seen += [alert for alert in over if alert.has_fired]

    def _failures(self, spec: StepSpec, seen: list[Alert]) -> Iterator[str]:
        expected = spec.others | ({self._rule_id: spec.expect} if spec.expect else {})
        for rule_id, outcome in expected.items():
            found = self._outcome(rule_id, seen)
            if found != outcome and (found, outcome) != ("pending", "quiet"):
                yield f"{rule_id} should be {outcome}, but is {found}"
        if spec.messages not in (None, self._messages):
            yield f"the messages sent should number {spec.messages}, but number {self._messages}"
        if spec.says or spec.never_says or spec.severity or spec.sets is not None:
            findings = [alert.finding for alert in seen if alert.rule == self._rule_id]
            yield from _wording_failures(spec, findings[-1]) if findings else ["the rule says nothing"]

    def _outcome(self, rule_id: str, seen: list[Alert]) -> str:
        active = [alert for alert in self._engine.alerts if alert.rule == rule_id]
        if firing := [alert for alert in active if alert.state == State.FIRING]:
            return "explained" if all(alert.causes for alert in firing) else "firing"
        if fired := [alert for alert in seen if alert.rule == rule_id]:
            # The alert of an event ends without a verdict, as one that expires does.
            return "resolved" if fired[-1].state == State.RESOLVED else "expired"
        return "pending" if active else "quiet"


def _value_at(assignment: Assignment, progress: float) -> Value | None:
    first, last = assignment.first, assignment.last
    if isinstance(first, float) and isinstance(last, float):
        return first + (last - first) * progress
    return first


def _points(step: Step, tick: int) -> list[Point]:
    """A step's requests are spread evenly over it, and its events come with its first sample."""
    count = step.spec.requests
    done = (tick + 1) * count // step.ticks
    is_due = done > tick * count // step.ticks
    requests: dict[Subject, Values] = {}
    events = []
    for assignment in step.assignments:
        value = _value_at(assignment, (done - 1) / max(1, count - 1))
        if assignment.signal.startswith("request.") and is_due:
            requests.setdefault(assignment.subject, {}).update({} if value is None else {assignment.signal: value})
        elif assignment.signal.startswith("event.") and tick == 0 and assignment.first is not None:
            events.append(Event(assignment.subject, {assignment.signal: assignment.first}))
    return events + [Request(subject, values) for subject, values in requests.items()]


def _wording_failures(spec: StepSpec, finding: Finding) -> Iterator[str]:
    text = " | ".join([finding.title, *finding.evidence, *finding.fix])
    yield from (f"it should say '{words}', but says: {text}" for words in spec.says if words not in text)
    yield from (f"it should not say '{words}', but says: {text}" for words in spec.never_says if words in text)
    if spec.severity not in (None, finding.severity):
        yield f"the severity should be {spec.severity}, but is {finding.severity}"
    if spec.sets not in (None, finding.settings):
        yield f"the fix should set {spec.sets}, but sets {finding.settings}"
