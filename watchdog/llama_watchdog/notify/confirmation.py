"""After a restart that ends an alert: what was changed, and whether it helped."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from llama_watchdog.derive.restarts import Comparison, Restart, Restarts
from llama_watchdog.engine.alerts.alert import Alert
from llama_watchdog.engine.rules.rule import Rule
from llama_watchdog.model.labels import label_of
from llama_watchdog.model.marks import ABOUT
from llama_watchdog.model.report import FindingReport
from llama_watchdog.model.subjects import Subject
from llama_watchdog.model.units import TOKEN_RATE, TOKENS, format_value
from llama_watchdog.model.wording import about

_HELPED = 1.1  # a smaller speed-up is within what two runs differ by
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
    comparisons: Sequence[Comparison]

    def title(self) -> str:
        best = max(self.comparisons, key=lambda each: each.after / each.before)
        name = label_of(self.trial.server, self.trial.restart.after.server)
        if best.after < _HELPED * best.before:
            return f"The restart did not help: {name} is no faster"
        return f"Fixed: {best.phase} on {name} went from {' to '.join(self._rates(best))}"

    def lines(self) -> list[str]:
        return [self.trial.changes(), *map(self._speeds, self.comparisons), *self._promise()]

    def _promise(self) -> list[str]:
        phase, promised = self.trial.promised
        real = [each.after / each.before for each in self.comparisons if each.phase == phase]
        if not (phase and real and promised):
            return []
        mark = ABOUT * any(self._estimates(phase))
        return [f"That is {mark}{about(real[0])} times as fast; {about(promised)} was promised."]

    def _estimates(self, phase: str) -> list[bool]:
        """Whether there were any, before the restart and after it."""
        starts = self.trial.restart.before, self.trial.restart.after
        return [any(f"{phase}_rate" in request.estimated for request in start.requests) for start in starts]

    def _rates(self, each: Comparison) -> list[str]:
        rates = zip(self._estimates(each.phase), (each.before, each.after), strict=True)
        return [ABOUT * is_estimate + format_value(rate, TOKEN_RATE) for is_estimate, rate in rates]

    def _speeds(self, each: Comparison) -> str:
        depth = "an unknown depth" if each.depth is None else f"a depth of about {format_value(each.depth, TOKENS)}"
        return f"{each.phase.capitalize()} was {' and is '.join(self._rates(each))}, at {depth}."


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
        phases = tuple(filter(restart.before.speeds, rule.spec.slows))
        trial = Trial(resolved, server, restart, phases, (finding.speedup_of, finding.speedup))
        # One restart may end several alerts, and has one verdict.
        twin = next((other for other in self._open if other.restart.after is restart.after), None)
        if twin:
            both, promised = tuple(dict.fromkeys(twin.phases + phases)), (twin if twin.promised[1] else trial).promised
            self._open[self._open.index(twin)] = replace(twin, phases=both, promised=promised)
        elif trial.phases:
            self._open.append(trial)
        return trial

    def take_verdicts(self, now: float) -> list[Verdict]:
        """A verdict for each trial that now has requests to compare. Another restart, or a day, ends a trial."""
        verdicts, waiting = [], []
        for trial in self._open:
            after = trial.restart.after
            if comparisons := [each for phase in trial.phases if (each := trial.restart.compare(phase))]:
                verdicts.append(Verdict(trial, comparisons))
            elif self.restarts.is_present(trial.server, after) and now - after.seen_from < _PATIENCE:
                waiting.append(trial)
        self._open = waiting
        return verdicts
