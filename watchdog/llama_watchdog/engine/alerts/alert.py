"""The whole life cycle of an alert: pending, firing, and how it ends."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from llama_watchdog.derive.settings import is_other_file
from llama_watchdog.engine.layout import Pair
from llama_watchdog.engine.rules.rule import Finding, Rule
from llama_watchdog.engine.run import Reading, Run, SavedRun, Witness
from llama_watchdog.engine.scene import Scene
from llama_watchdog.model.charge import AlertId, AlertKey
from llama_watchdog.model.subjects import Subject, Values

# Timers are sums of floats, which can fall a hair short of the round figure in a rule.
_EPSILON = 1e-6


class State(StrEnum):
    PENDING = "pending"
    FIRING = "firing"
    RESOLVED = "resolved"  # seen to be over: the one ending that is announced
    EXPIRED = "expired"  # no evidence either way for too long
    ENDED = "ended"  # the alert never fired, or its event is past, or its rule or its model is gone


class Evidence(StrEnum):
    """What the last frame showed."""

    HOLDS = "holds"
    LINGERS = "lingers"  # `when` is false, but `clear` is not yet true
    CLEARING = "clearing"
    PAUSED = "paused"  # `while` is not true, or the subject sleeps or is gone
    UNKNOWN = "unknown"


@dataclass
class Repeat:
    """Limits how often an alert is sent. The next alert with the same key inherits it."""

    said_ago: float = 0.0
    times: int = 0  # how often the alert was sent while it kept coming and going
    hold: float = 0.0  # how long the alert must stay away before its end is sent
    model: str | None = None
    ended_by: list[str] = field(default_factory=list)  # the setups under which it has gone away in this spell


@dataclass(eq=False)
class Alert:
    finding: Finding
    since: float
    state: State = State.PENDING
    evidence: Evidence = Evidence.HOLDS
    has_fired: bool = False
    worded_at: float | None = None  # when its finding was, if later than `since`
    held_for: float = 0.0
    clear_for: float | None = None
    blind_for: float = 0.0
    witnesses: set[Witness] = field(default_factory=set)
    told: set[str] = field(default_factory=set)  # the targets that it was sent to
    repeat: Repeat | None = None  # None until it has fired
    is_silenced: bool = False
    wait: float | None = None  # its client's usual wait for the first token, in the requests that it cost time
    runs: dict[Pair, Run] = field(default_factory=dict)
    saved_runs: list[SavedRun] = field(default_factory=list)  # from the store, until an engine adopts the alert
    causes: list["Alert"] = field(default_factory=list)  # firing alerts that explain it, gravest first

    @classmethod
    def begin(cls, subject: Subject, holding: Sequence[Reading], now: float, runs: dict[Pair, Run]) -> "Alert":
        return cls(_gravest(holding).finding(subject), now, witnesses=_witnesses(holding), runs=runs)

    @property
    def rule(self) -> str:
        return self.finding.rule

    @property
    def subject(self) -> Subject:
        return self.finding.subject

    @property
    def key(self) -> AlertKey:
        return self.finding.key

    @property
    def id(self) -> AlertId:
        return *self.key, self.since

    @property
    def is_active(self) -> bool:
        return self.state in (State.PENDING, State.FIRING)

    @property
    def explained_by(self) -> str | None:
        return self.causes[0].rule if self.causes else None

    @property
    def seen_now(self) -> Evidence:
        """A fault that was gone when the work ended is not taken to be there while the server rests."""
        return Evidence.CLEARING if self.evidence == Evidence.PAUSED and self.clear_for is not None else self.evidence

    @property
    def is_changing(self) -> bool:
        """The alert is on its way to firing or to being resolved."""
        return self.evidence == (Evidence.HOLDS if self.state == State.PENDING else Evidence.CLEARING)

    def is_of_another_model(self, server: Values) -> bool:
        """Within one start, a name may change as more becomes known."""
        old = self.finding.model
        if not old or server.get("server.started") in (None, old.get("server.started")):
            return False
        is_renamed = "model.name" in old and server.get("model.name") not in (None, old["model.name"])
        return is_renamed or is_other_file(old, server)

    def has_waited(self, rule: Rule) -> bool:
        return self.held_for + _EPSILON >= rule.spec.for_

    def observe(self, rule: Rule, readings: Sequence[Reading], scene: Scene) -> None:
        """Moves on by one frame. There is a reading for each pair whose `while` is true."""
        elapsed = scene.frame.elapsed
        # A sleeping server frees its memory, which is no cure. But a bad setting that still shows must not expire.
        if any(reading.is_asleep and reading.when for reading in readings):
            self.blind_for = 0.0
        readings = [reading for reading in readings if not reading.is_asleep]
        holding = [reading for reading in readings if reading.when]
        self.evidence = Evidence.HOLDS if holding else self._weigh(readings, scene)
        if rule.on_event and not holding and any(reading.is_cured for reading in readings):
            self.evidence, self.state = Evidence.CLEARING, State.RESOLVED if self.state == State.FIRING else State.ENDED
            return
        if self.evidence == Evidence.LINGERS:  # which shows neither the fault nor its end, so it puts off no expiry
            self.clear_for = None
            return
        if self.evidence in (Evidence.PAUSED, Evidence.UNKNOWN):
            self.blind_for += elapsed
            if self.blind_for > rule.spec.expire_after:
                self.state = State.EXPIRED if self.state == State.FIRING else State.ENDED
            return

        self.blind_for = 0.0
        if holding:
            self.held_for += elapsed
            self.clear_for = None
            if not scene.has_lost(self.subject):  # an event outlives its server, whose name would read "unknown"
                self.finding, self.worded_at = _gravest(holding).finding(self.subject), scene.frame.time
            self.witnesses = _witnesses(holding) if self.state == State.PENDING else self.witnesses
        elif self.state == State.PENDING or rule.on_event:
            self.state = State.ENDED
        else:
            self.clear_for = 0.0 if self.clear_for is None else self.clear_for + elapsed
            if self.clear_for + _EPSILON >= rule.spec.clear_for:
                self.state = State.RESOLVED

    def _weigh(self, readings: Sequence[Reading], scene: Scene) -> Evidence:
        if not readings:
            return Evidence.PAUSED
        if any(reading.when is None for reading in readings):
            return Evidence.UNKNOWN
        if self.state == State.PENDING or readings[0].run.rule.on_event:
            return Evidence.CLEARING
        if any(reading.is_starting for reading in readings):
            return Evidence.PAUSED
        # `default()` and `and` can make a condition false without a signal. A lost sensor is still no cure.
        if not all(scene.knows(subject, signal) for subject, signal in self.witnesses):
            return Evidence.UNKNOWN
        if any(reading.clear is None for reading in readings):
            return Evidence.UNKNOWN
        return Evidence.CLEARING if all(reading.clear for reading in readings) else Evidence.LINGERS


def _gravest(holding: Sequence[Reading]) -> Reading:
    return max(holding, key=lambda reading: reading.severity().rank)


def _witnesses(holding: Sequence[Reading]) -> set[Witness]:
    return set().union(*(reading.witnesses() for reading in holding))
