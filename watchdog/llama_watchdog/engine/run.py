"""One rule on one pair of server and GPU: feeds its windows and says what it sees."""

from dataclasses import dataclass
from typing import Any

from llama_watchdog.engine.rule import Finding, Rule
from llama_watchdog.engine.scene import Pair, Scene
from llama_watchdog.engine.windows import Series
from llama_watchdog.signals.catalogue import SIGNALS
from llama_watchdog.signals.samples import HOST, Point, Severity, Side, Subject, Values
from llama_watchdog.signals.units import Value

# A signal that a rule relied on, with the subject that it came from.
Witness = tuple[Subject, str]

_MOST_EXPORTED = 2000  # points of one window


def _truth(value: Value | None) -> bool | None:
    return None if value is None else bool(value)


class Run:
    def __init__(self, rule: Rule, pair: Pair) -> None:
        self.rule = rule
        self.pair = pair
        self.series = [Series(plan) for plan in rule.windows]
        # The windows of `while` must run all the time, or it could never become true.
        self.while_series = [Series(plan) for plan in rule.while_windows]
        self.is_moving = False  # a window of its would change in the next frame, even if no signal did
        self._setup: Value | None = None

    def export(self) -> dict[str, Any]:
        """Its memory, as JSON. Without it, a window would start empty and make a standing fault look cured."""
        windows = {series.plan.key: series.export()[-_MOST_EXPORTED:] for series in self.series}
        return {"pair": list(self.pair), "setup": self._setup, "windows": windows}

    @classmethod
    def restored(cls, rule: Rule, memory: dict[str, Any]) -> "Run":
        run = cls(rule, Pair(*memory["pair"]))
        run._setup = memory["setup"]
        for series in run.series:
            series.restore(memory["windows"].get(series.plan.key, ()))
        return run

    def step(self, scene: Scene) -> "Reading | None":
        """None while the rule's clock stands still."""
        rule, values = self.rule, scene.values(self.pair)
        points, elapsed = scene.points(self.pair.server), scene.frame.elapsed
        if (setup := values.get("server.setup", self._setup)) != self._setup:
            self._change_setup(setup)
        self.is_moving = bool(self.while_series) and _feed(self.while_series, values, points, elapsed)
        is_active = rule.active is None or rule.active(values, self.while_series) is True
        is_asleep = values.get("server.state") == "sleeping" and not rule.sees_sleep
        if self.series and (points or (is_active and not is_asleep)):
            self.is_moving |= _feed(self.series, values, points, elapsed if is_active and not is_asleep else None)
        if not is_active:
            return None
        when = _truth(rule.when(values, self.series))
        clear = _truth(rule.clear(values, self.series)) if rule.clear and when is False else _negated(when)
        return Reading(when, clear, self, values, is_asleep)

    def _change_setup(self, setup: Value | None) -> None:
        """Speeds under other settings say nothing about the new ones. Events stay: a crash still happened."""
        if self._setup is not None:
            self.series = [Series(old.plan) if old.plan.stream in (None, "request") else old for old in self.series]
        self._setup = setup


def _negated(truth: bool | None) -> bool | None:
    return None if truth is None else not truth


def _feed(windows: list[Series], values: Values, points: list[Point], elapsed: float | None) -> bool:
    """With no `elapsed` the clock stands still, but requests and events are taken, as each comes only once."""
    is_moving = False
    for series in windows:
        stream = series.plan.stream
        if stream is None:
            if elapsed is not None:
                series.sample(elapsed, values, windows)
        else:
            series.advance(elapsed or 0.0)
            for point in points:
                if point.is_request if stream == "request" else stream in point.values:
                    series.record(with_point(values, point) if len(points) > 1 else values, windows)
        is_moving = is_moving or series.is_moving
    return is_moving and elapsed is not None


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
    is_asleep: bool

    def severity(self) -> Severity:
        return self.run.rule.severity(self.values, self.run.series)

    def finding(self, subject: Subject) -> Finding:
        return self.run.rule.finding(subject, self.run.pair.server, self.values, self.run.series)

    def witnesses(self) -> set[Witness]:
        """The signals of the condition that are known now."""
        owners = {Side.HOST: HOST, Side.GPU: self.run.pair.gpu, Side.SERVER: self.run.pair.server}
        names = self.run.rule.condition_signals & self.values.keys()
        return {(owner, name) for name in names if (owner := owners[SIGNALS[name].side])}
