"""Runs the rules over one server's moments, and keeps what held at any point."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from llama_watchdog.engine.alert import Alert, Evidence
from llama_watchdog.engine.engine import Engine
from llama_watchdog.engine.rule import Finding, Rule
from llama_watchdog.llama.log.facts import Facts
from llama_watchdog.llama.log.matcher import Line
from llama_watchdog.signals.samples import Frame

_MOST_LINES = 6
_ENOUGH_TIMES = 100  # that a rule has held; judging it through the rest of a long log would add nothing


@dataclass
class Verdict:
    """A rule that held, as it was best worded."""

    rule: Rule
    finding: Finding
    explained_by: str | None
    proof: tuple[dict[str, tuple[Line, ...]], ...]

    def lines(self) -> list[Line]:
        """The lines behind the signals of its condition. Speed by depth is derived, so the latest timings stand in."""
        signals = sorted(self.rule.condition_signals, key=lambda name: (not name.startswith("event."), name))
        if any(name.startswith("server.deep_") for name in signals):
            signals += ["server.prefill_rate", "server.decode_rate", "request.decode_rate", "request.depth"]
        lines = {line.number: line for name in signals for proof in self.proof for line in proof.get(name, ())}
        return sorted(list(lines.values())[:_MOST_LINES], key=lambda line: line.number)


class Judge:
    def __init__(self, rules: Sequence[Rule]) -> None:
        self.engine = Engine(rules, one_shot=True)
        self.verdicts: dict[tuple[str, str], Verdict] = {}
        self.time: float | None = None
        self._times_held: Counter[str] = Counter()
        self._rules = {rule.id: rule for rule in rules}
        self._proof: dict[str, tuple[Line, ...]] = {}  # of the last requests and events

    def step(self, frame: Frame, facts: Facts, points: Sequence[Facts]) -> None:
        for point in points:
            self._proof = self._proof | point.proof
        self.engine.step(frame)
        for alert in self.engine.alerts:
            if alert.evidence == Evidence.HOLDS and self._times_held[alert.rule] < _ENOUGH_TIMES:
                self._keep(alert, facts)
                self._times_held[alert.rule] += 1
                if self._times_held[alert.rule] == _ENOUGH_TIMES:
                    self.engine.freeze(alert.rule)

    def _keep(self, alert: Alert, facts: Facts) -> None:
        key, finding = (alert.rule, alert.subject), alert.finding
        verdict = Verdict(self._rules[alert.rule], finding, alert.explained_by, (self._proof, facts.proof))
        if before := self.verdicts.get(key):
            verdict.explained_by = before.explained_by or verdict.explained_by
            # A window goes on holding after its cause, so a later wording is better only if it says more.
            if (finding.severity.rank, len(finding.evidence)) <= (
                before.finding.severity.rank,
                len(before.finding.evidence),
            ):
                before.explained_by, verdict = verdict.explained_by, before
        self.verdicts[key] = verdict
