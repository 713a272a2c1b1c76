"""One rule on one pair of server and GPU: feeds the rule's windows and evaluates its condition."""

from dataclasses import dataclass
from typing import NotRequired, TypedDict

from llama_watchdog.engine.expr.windows import AgedPoint, Series, feed
from llama_watchdog.engine.layout import Pair
from llama_watchdog.engine.rules.rule import Finding, Rule
from llama_watchdog.engine.scene import View
from llama_watchdog.model.catalogue import SIGNALS
from llama_watchdog.model.marks import is_estimate
from llama_watchdog.model.subjects import HOST, Severity, Side, Subject, Values
from llama_watchdog.model.units import Value

# A signal that a rule relied on, with the subject that it came from.
Witness = tuple[Subject, str]

_FOR_A_CURE = 3  # requests
_MOST_EXPORTED = 2000  # points saved for each window


class SavedRun(TypedDict):
    """A run as the store keeps it, in JSON."""

    pair: list[str | None]
    setup: Value | None
    windows: dict[str, list[AgedPoint]]  # by WindowPlan.key
    lacking: NotRequired[int]


class Run:
    def __init__(self, rule: Rule, pair: Pair) -> None:
        self.rule = rule
        self.pair = pair
        self.series = [Series(plan) for plan in rule.windows]
        # The windows of `while` must run all the time, or it could never become true.
        self.while_series = [Series(plan) for plan in rule.while_windows]
        self.is_moving = False  # one of its windows would change in the next frame, even if no signal did
        self.setup: Value | None = None
        self.lacking = 0  # the requests that its windows still need, since they were emptied

    def export(self) -> SavedRun:
        """Without this, windows would start empty after a restart, and make a standing fault look cured."""
        windows = {series.plan.key: series.export()[-_MOST_EXPORTED:] for series in self.series}
        return {"pair": list(self.pair), "setup": self.setup, "windows": windows, "lacking": self.lacking}

    @classmethod
    def restored(cls, rule: Rule, saved: SavedRun) -> "Run":
        run = cls(rule, Pair(*saved["pair"]))
        run.setup, run.lacking = saved["setup"], saved.get("lacking", 0)
        for series in run.series:
            series.restore(saved["windows"].get(series.plan.key, ()))
        if any(series.plan.key not in saved["windows"] for series in run.series):  # an upgrade or an edit changed it
            run.lacking = _FOR_A_CURE
        return run

    def step(self, view: View, elapsed: float) -> "Reading | None":
        """Takes one frame. Returns None while the rule's `while` is not true."""
        rule, values = self.rule, view.values
        if view.setup != self.setup and view.setup is not None:
            self._change_setup(view.setup)
        if self.lacking:
            self.lacking = max(0, self.lacking - len(view.arrivals.get("request", ())))
        self.is_moving = feed(self.while_series, values, view.arrivals, elapsed)
        is_active = rule.active is None or rule.active(values, self.while_series) is True
        is_asleep = view.is_sleeping and not rule.sees_sleep
        if is_active and not is_asleep:
            self.is_moving |= feed(self.series, values, view.arrivals, elapsed)
        elif view.arrivals:
            feed(self.series, values, view.arrivals, None)
        if not is_active:
            return None
        when = rule.when(values, self.series)
        return Reading(None if when is None else bool(when), self, values, is_asleep)

    def _change_setup(self, setup: Value) -> None:
        """Speeds under other settings say nothing about the new ones. Events stay: a crash still happened."""
        if self.setup is not None:
            self.series = [Series(old.plan) if old.plan.stream in (None, "request") else old for old in self.series]
            self.lacking = _FOR_A_CURE
        self.setup = setup


@dataclass(slots=True)
class Reading:
    when: bool | None
    run: Run
    values: Values
    is_asleep: bool

    @property
    def clear(self) -> bool | None:
        """Evaluated on demand, since only a firing alert asks."""
        clear = self.run.rule.clear
        if self.when is False and clear:
            value = clear(self.values, self.run.series)
            return None if value is None else bool(value)
        if self.when is None or (self.run.lacking and self._rests_on_counts):
            return None
        return not self.when

    @property
    def _rests_on_counts(self) -> bool:
        """A count or a sum is low while its window is still empty, whatever the server does."""
        series = [each.unknown() if each.plan.in_requests and each.plan.is_total else each for each in self.run.series]
        return self.run.rule.when(self.values, series) is None

    @property
    def is_cured(self) -> bool:
        """For a rule on events, which can be seen to be over only by its own `clear`."""
        return bool(self.run.rule.clear and self.run.rule.clear(self.values, self.run.series))

    @property
    def is_starting(self) -> bool:
        """The server is loading: its new flags show already, but the load may yet fail with them."""
        state = self.values.get("server.state", "loading" if "server.started" in self.values else None)
        return state == "loading" and "server.pid" in self.values and not self.run.rule.sees_sleep

    def severity(self) -> Severity:
        return self.run.rule.severity(self.values, self.run.series)

    def finding(self, subject: Subject) -> Finding:
        return self.run.rule.finding(subject, self.run.pair.server, self.values, self.run.series)

    def witnesses(self) -> set[Witness]:
        """The signals of the condition that are known now. An estimate does not count, since it comes and goes."""
        owners = {Side.HOST: HOST, Side.GPU: self.run.pair.gpu, Side.SERVER: self.run.pair.server}
        known = self.run.rule.condition_signals & self.values.keys()
        names = (name for name in known if not (name.startswith("request.") and is_estimate(name, self.values)))
        return {(owner, name) for name in names if (owner := owners[SIGNALS[name].side])}
