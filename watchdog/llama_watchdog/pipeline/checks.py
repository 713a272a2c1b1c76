"""What each rule could tell. A rule passes only on evidence, and else says what it lacks."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import cache

from llama_watchdog.derive.baseline import needs_baseline
from llama_watchdog.derive.placement import surely_has_no_gpu
from llama_watchdog.engine.alerts.alert import Alert, Evidence
from llama_watchdog.engine.rules.rule import Rule
from llama_watchdog.model.catalogue import SIGNALS
from llama_watchdog.model.observation import BlindSpot, Frame, Observation
from llama_watchdog.model.report import BlindSpotReport, Check, FindingReport
from llama_watchdog.model.subjects import Side
from llama_watchdog.model.units import SECONDS, format_value
from llama_watchdog.runtimes.llama_server.direct import DESPITE_RUN, THROUGH_RUN
from llama_watchdog.runtimes.llama_server.flags import RUN_VARIABLE

SIGNS_OF_A_SERVER = ("server.up", "server.log", "server.pid", "server.busy")
_MOST_NAMED = 3
_WITNESSES = ("event.", "request.", "gpu.", "host.")  # what can show an event's cause without a log
_NOT_NOW = "It does not apply just now."
_REPORTERS = {Side.HOST: "a system", Side.GPU: "a card and driver", Side.SERVER: "a server"}


class Coverage:
    """What has been in sight: signals since the monitor began, and servers and GPUs since the report began."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._known: set[str] = set()
        self._decided_earlier: set[str] = set()
        self._ruled_out: set[str] = set()  # events that were looked for, and did not happen
        self._saw_work = self._saw_server = self._saw_gpu = self._has_no_gpu = False
        self._blind_spots: list[BlindSpot] = []
        self.set_rules(rules)

    def set_rules(self, rules: Sequence[Rule]) -> None:
        self.rules = rules
        self._hindered = cache(lambda signals: [rule.id for rule in rules if rule.depends_on(signals)])

    def begin_report(self) -> None:
        self._saw_server = self._saw_gpu = False

    def inherit(self, earlier: "Coverage", decided: Iterable[str]) -> None:
        """Counts what another monitor has seen of the same servers."""
        self._known |= earlier._known
        self._saw_work |= earlier._saw_work
        self._decided_earlier.update(decided)

    def take(self, observation: Observation, frame: Frame) -> None:
        for values in frame.values.values():
            self._known.update(values)
            self._saw_work |= bool(values.get("server.busy"))
            self._saw_server |= any(map(values.get, SIGNS_OF_A_SERVER))
        for point in frame.points:
            self._known.update(point.values)
        if observation.models:  # a header was read whole
            self._ruled_out.add("event.damaged_model")
        self._saw_gpu |= bool(frame.subjects(Side.GPU))
        is_remote = any(values.get("server.local") is False for values in frame.values.values())
        self._has_no_gpu = not (self._saw_gpu or is_remote) and surely_has_no_gpu(observation)
        self._blind_spots = [_heeding_run(spot, observation) for spot in observation.blind_spots]

    def blind_spots(self) -> list[BlindSpotReport]:
        return [
            BlindSpotReport(spot.subject, spot.problem, spot.fix, self._hindered(spot.signals))
            for spot in self._blind_spots
        ]

    def checks(
        self, findings: Sequence[FindingReport], active: Sequence[Alert], decided: Collection[str]
    ) -> list[Check]:
        failed = {finding.rule for finding in findings}
        holding = {alert.rule for alert in active if alert.evidence == Evidence.HOLDS}
        cures = {rule: spot.fix or spot.problem for spot in reversed(self.blind_spots()) for rule in spot.rules}
        checks = []
        for rule in self.rules:
            if rule.id in failed:
                checks.append(Check(rule.id, "fail"))
            elif rule.id in holding:
                wait = format_value(rule.spec.for_, SECONDS)
                needs = f"It holds now, and is a fault if that lasts {wait}: run watchdogctl status then."
                checks.append(Check(rule.id, "unknown", needs))
            else:
                was_decided = rule.id in decided or rule.id in self._decided_earlier
                checks.append(self._check(rule, was_decided, cures.get(rule.id)))
        return checks

    def _check(self, rule: Rule, was_decided: bool, cure: str | None) -> Check:
        lacks_server = Side.SERVER in rule.sides and not self._saw_server
        # A rule that waits for an error is also false where no error could have been seen.
        has_evidence = cure is None or any(
            not name.startswith("config.") for name in rule.condition_signals & self._known
        )
        if rule.on_event and "server.log" not in self._known:
            has_evidence &= any(name.startswith(_WITNESSES) for name in rule.condition_signals & self._known)
        passes = was_decided and has_evidence and not lacks_server
        if self._has_no_gpu and (rule.about == Side.GPU or (rule.spec.needs_gpu and not lacks_server)):
            return Check(rule.id, "skipped")
        if passes or (rule.on_event and rule.deciding_signals <= self._ruled_out):
            return Check(rule.id, "pass")
        return Check(rule.id, "unknown", "Start llama-server." if lacks_server else self._needs(rule, cure))

    def _needs(self, rule: Rule, cure: str | None) -> str:
        """What would let a rule tell, or else why it cannot."""
        if "host.failing_targets" in rule.deciding_signals:
            return "Run watchdogctl notify test."
        if "host.storage_failing" in rule.deciding_signals:
            return "Start llama-watchdog."
        if "server.busy" in rule.deciding_signals and not self._saw_work:
            return "Send a prompt while it watches, or run watchdogctl probe."
        missing = sorted(rule.deciding_signals - self._known, key=lambda name: (not name.startswith(rule.about), name))
        if cure and missing:
            return cure
        if needs_baseline(missing):
            return "It needs a baseline: run watchdogctl probe, or leave it to the daemon."
        if any(name.startswith("request.") for name in missing):
            return "It needs a reply to end while it watches: run watchdogctl probe."
        return _not_reported(missing) if missing else _NOT_NOW


def is_out_of_reach(check: Check) -> bool:
    """Whether it cannot tell, and nothing that the owner could type would change that."""
    withheld = tuple(f"It needs {reporter} " for reporter in _REPORTERS.values())
    return (check.needs or "").startswith((_NOT_NOW, *withheld))


def _heeding_run(spot: BlindSpot, observation: Observation) -> BlindSpot:
    launch = observation.launches.get(spot.subject)
    is_done = spot.fix == THROUGH_RUN and launch and RUN_VARIABLE in launch.variables
    return replace(spot, fix=DESPITE_RUN) if is_done else spot


def _not_reported(missing: list[str]) -> str:
    """No setting would show these signals, so this says who withholds them."""
    side = SIGNALS[missing[0]].side
    names = [name for name in missing if SIGNALS[name].side == side][:_MOST_NAMED]
    return f"It needs {_REPORTERS[side]} that reports {', '.join(names)}."
