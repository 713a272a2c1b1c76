"""After a restart that ends an alert: what was changed, and whether it helped."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from llama_watchdog.derive.comparison import Difference, timings_of
from llama_watchdog.derive.restarts import Restart, Restarts
from llama_watchdog.derive.settings import undoing
from llama_watchdog.engine.alerts.alert import Alert
from llama_watchdog.engine.rules.rule import Rule
from llama_watchdog.model.labels import label_of
from llama_watchdog.model.marks import ABOUT
from llama_watchdog.model.report import FindingReport
from llama_watchdog.model.subjects import Subject
from llama_watchdog.model.units import TOKENS, format_value
from llama_watchdog.model.wording import about

_HELPED = 1.1  # a smaller speed-up is no cure
_PATIENCE = 86400.0


@dataclass(frozen=True)
class Trial:
    """An alert that a restart has ended, and the speeds that it had been costing."""

    alert: Alert
    server: Subject
    restart: Restart
    phases: tuple[str, ...]  # the phases that the alert slows, and that were measured before the restart
    promised: tuple[str | None, float | None] = (None, None)  # a phase, and the factor that its fix should give

    def changes(self) -> str:
        changes = self.restart.changes()
        return f"With the restart, {', '.join(changes)}." if changes else "It was restarted with the same settings."


@dataclass(frozen=True)
class Verdict:
    trial: Trial
    differences: Mapping[str, Difference]  # by phase

    @property
    def undo(self) -> dict[str, str] | None:
        """The settings that take the restart back, if it made a phase slower and none faster."""
        found = self.differences.values()
        if not any(each.is_worth_undoing for each in found) or any(map(_is_faster, found)):
            return None
        return undoing(self.trial.restart.before.variant, self.trial.restart.after.variant)

    def title(self) -> str:
        name = label_of(self.trial.server, self.trial.restart.after.server)
        sure = {phase: each for phase, each in self.differences.items() if each.exceeds_noise}
        phase = (max if self.undo is None else min)(sure, key=lambda phase: sure[phase].ratio, default="")
        if self.undo is None and not (phase and _is_faster(sure[phase])):
            return f"The restart did not help: {name} is no faster"
        word = "Slower" if self.undo is not None else "Fixed" if sure[phase].ratio >= _HELPED else "A little faster"
        return f"{word}: {phase} on {name} went from {' to '.join(sure[phase].rates)}"

    def lines(self) -> list[str]:
        speeds = (_speeds(phase, each) for phase, each in self.differences.items())
        return [self.trial.changes(), *speeds, *self._promise()]

    def _promise(self) -> list[str]:
        phase, promised = self.trial.promised
        if not (promised and (found := self.differences.get(phase or ""))):
            return []
        real = ABOUT * bool(found.estimated) + about(found.ratio)
        return [f"That is {real} times as fast; {about(promised)} was promised."]


def _is_faster(found: Difference) -> bool:
    return bool(found.exceeds_noise) and found.ratio > 1


def _speeds(phase: str, found: Difference) -> str:
    depth = "an unknown depth" if found.depth is None else f"a depth of about {format_value(found.depth, TOKENS)}"
    return f"{phase.capitalize()} was {' and is '.join(found.rates)}, at {depth}."


class Confirmations:
    def __init__(self) -> None:
        self.restarts = Restarts()
        self._rules: dict[str, Rule] = {}
        self._open: list[Trial] = []

    def set_rules(self, rules: Iterable[Rule]) -> None:
        self._rules = {rule.id: rule for rule in rules}

    def begin(self, resolved: Alert, finding: FindingReport) -> Trial | None:
        server, rule = resolved.finding.server, self._rules.get(resolved.rule)
        restart = self.restarts.since(server, resolved.since) if server else None
        if not (server and rule and restart and (rule.spec.slows or restart.changes())):
            return None
        slowed = rule.spec.slows if restart.is_of_one_model else ()
        phases = tuple(phase for phase in slowed if timings_of(restart.before.requests, phase))
        trial = Trial(resolved, server, restart, phases, (finding.speedup_of, finding.speedup))
        # One restart may end several alerts, and has one verdict.
        twin = next((other for other in self._open if other.restart.after is restart.after), None)
        if twin:
            both, promised = tuple(dict.fromkeys(twin.phases + phases)), (twin if twin.promised[1] else trial).promised
            self._open[self._open.index(twin)] = replace(twin, phases=both, promised=promised)
        elif trial.phases:
            self._open.append(trial)
        return trial

    def forget(self, firing: Iterable[Alert]) -> None:
        """An alert that is back was not cured."""
        back = {alert.key for alert in firing}
        self._open = [trial for trial in self._open if trial.alert.key not in back]

    def take_verdicts(self, now: float) -> list[Verdict]:
        """A verdict for each trial that now has requests to compare. Another restart, or a day, ends a trial."""
        verdicts, waiting = [], []
        for trial in self._open:
            after = trial.restart.after
            if found := {
                phase: each for phase in trial.phases if (each := trial.restart.compare(phase, trial.alert.since))
            }:
                verdicts.append(Verdict(trial, found))
            elif self.restarts.is_present(trial.server, after) and now - after.seen_from < _PATIENCE:
                waiting.append(trial)
        self._open = waiting
        return verdicts
