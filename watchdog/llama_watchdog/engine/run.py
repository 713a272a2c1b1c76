"""One rule on one pair of server and GPU: feeds its windows and says what it sees."""

from dataclasses import dataclass

from llama_watchdog.engine.rule import Finding, Rule
from llama_watchdog.engine.scene import Pair, Scene
from llama_watchdog.engine.windows import Series
from llama_watchdog.signals.catalogue import SIGNALS
from llama_watchdog.signals.samples import HOST, Point, Severity, Side, Subject, Values
from llama_watchdog.signals.units import Value

# A signal that a rule relied on, with the subject that it came from.
Witness = tuple[Subject, str]


def _truth(value: Value | None) -> bool | None:
    return None if value is None else bool(value)


class Run:
    def __init__(self, rule: Rule, pair: Pair) -> None:
        self.rule = rule
        self.pair = pair
        self.series = [Series(plan) for plan in rule.windows]
        # The windows of `while` must run all the time, or it could never become true.
        self.while_series = [Series(plan) for plan in rule.while_windows]
        self.absent_for = 0.0

    def forget_setup(self) -> None:
        """Speeds under other settings say nothing about the new ones. Events stay: a crash still happened."""
        self.series = [old if old.plan.stream not in (None, "request") else Series(old.plan) for old in self.series]

    def step(self, scene: Scene) -> "Reading | None":
        """None while the rule's clock stands still."""
        rule, values = self.rule, scene.values(self.pair)
        points, elapsed = scene.points(self.pair.server), scene.frame.elapsed
        _feed(self.while_series, values, points, elapsed)
        active = not self._asleep(values) and (rule.active is None or rule.active(values, self.while_series) is True)
        if active or points:
            _feed(self.series, values, points, elapsed if active else None)
        if not active:
            return None
        when = _truth(rule.when(values, self.series))
        if rule.clear and when is False:
            return Reading(when, _truth(rule.clear(values, self.series)), self, values)
        return Reading(when, None if when is None else not when, self, values)

    def _asleep(self, values: Values) -> bool:
        """A sleeping server frees its memory, which would look like a cure. A rule on its state still runs."""
        if values.get("server.state") != "sleeping":
            return False
        return not (self.rule.on_event or "server.state" in self.rule.deciding_signals)


def _feed(windows: list[Series], values: Values, points: list[Point], elapsed: float | None) -> None:
    """With no `elapsed` the clock stands still, but requests and events are taken, as each comes only once."""
    for series in windows:
        stream = series.plan.stream
        if stream is None:
            if elapsed is not None:
                series.sample(elapsed, values, windows)
            continue
        series.advance(elapsed or 0.0)
        for point in points:
            if stream in point.values or (stream == "request" and point.is_request):
                series.record(with_point(values, point) if len(points) > 1 else values, windows)


def with_point(values: Values, point: Point) -> Values:
    """A request replaces the one before it whole, so that it cannot inherit a value that it lacks."""
    if point.is_request:
        values = {name: value for name, value in values.items() if not name.startswith("request.")}
    return values | point.values


@dataclass(slots=True)
class Reading:
    when: bool | None
    clear: bool | None
    run: Run
    values: Values

    def severity(self) -> Severity:
        return self.run.rule.severity(self.values, self.run.series)

    def finding(self, subject: Subject) -> Finding:
        return self.run.rule.finding(subject, self.run.pair.server, self.values, self.run.series)

    def witnesses(self) -> set[Witness]:
        """The signals of the condition that are known now."""
        owners = {Side.HOST: HOST, Side.GPU: self.run.pair.gpu, Side.SERVER: self.run.pair.server}
        names = self.run.rule.condition_signals & self.values.keys()
        return {(owner, name) for name in names if (owner := owners[SIGNALS[name].side])}
