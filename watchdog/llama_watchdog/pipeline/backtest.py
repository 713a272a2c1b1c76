"""What rules would have said over the stored history."""

import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass, field

from llama_watchdog.engine.rules.rule import Rule
from llama_watchdog.engine.rules.symptoms import symptoms_of
from llama_watchdog.model.observation import Frame
from llama_watchdog.model.report import Check, Episode
from llama_watchdog.pipeline.feeds.history import stored_observations
from llama_watchdog.pipeline.monitor import Monitor
from llama_watchdog.pipeline.selection import Episodes


@dataclass
class Backtest:
    first: float | None = None
    last: float | None = None
    watched: float = 0.0
    episodes: list[Episode] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)

    def note_time(self, frame: Frame) -> None:
        self.first, self.last, self.watched = self.first or frame.time, frame.time, self.watched + frame.elapsed


def backtest(connection: sqlite3.Connection, wanted: set[str], rules: Sequence[Rule], since: float) -> Backtest:
    """`wanted` has the ids of the rules to report on."""
    running, result = _with_causes(wanted, rules), Backtest()
    report = Monitor(running, Episodes()).step(stored_observations(connection, running, since), result.note_time)
    result.episodes = [each for each in report.findings if isinstance(each, Episode) and each.rule in wanted]
    result.checks = [check for check in report.checks if check.rule in wanted]
    return result


def _with_causes(wanted: set[str], rules: Sequence[Rule]) -> list[Rule]:
    """A rule's causes run beside it, since they may hold it back."""
    ids, symptoms = set(wanted), symptoms_of([rule.spec for rule in rules])
    while causes := {rule.id for rule in rules if rule.id not in ids and ids & symptoms[rule.id]}:
        ids |= causes
    return [rule for rule in rules if rule.id in ids]
