"""Which alerts a report lists. This is all that differs between the commands that judge."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from llama_watchdog.engine.alerts.alert import Alert, Evidence, State
from llama_watchdog.engine.alerts.notices import take_notices
from llama_watchdog.engine.alerts.repeats import Repeats
from llama_watchdog.engine.rules.rule import Finding, Rule
from llama_watchdog.model.charge import AlertKey
from llama_watchdog.model.observation import Frame
from llama_watchdog.model.report import Episode, FindingReport, LogLine
from llama_watchdog.model.subjects import Severity
from llama_watchdog.model.units import Value

Advise = Callable[[Alert], FindingReport]

_GLANCE = 10.0  # seconds; a watch this short cannot tell a passing reading from a lasting one
_OWNER = {"owner": Severity.WARNING}


class Selection:
    """The alerts that stand now, each having waited for as long as its rule asks. It is the daemon's."""

    fires_at_once = False
    is_chronological = False  # its list keeps the order of time, and not that of cost

    def take(self, active: list[Alert], ended: list[Alert], frame: Frame, advise: Advise) -> None:
        """Called for each frame."""

    def findings(self, active: list[Alert], advise: Advise) -> list[FindingReport]:
        firing = sorted((alert for alert in active if alert.state == State.FIRING), key=lambda alert: alert.since)
        return [advise(alert) for alert in firing]


class Lasting(Selection):
    """For a watch of limited length: what held for as long as its rule asks, or for a third of the watch."""

    fires_at_once = True

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._waits = {rule.id: rule.spec.for_ for rule in rules}
        self._watched = 0.0
        self._ended: dict[AlertKey, tuple[float, FindingReport]] = {}  # with how long they held, in all

    def take(self, active: list[Alert], ended: list[Alert], frame: Frame, advise: Advise) -> None:
        self._watched += frame.elapsed
        for alert in ended:
            self._ended[alert.key] = self._held_for(alert), advise(alert)

    def findings(self, active: list[Alert], advise: Advise) -> list[FindingReport]:
        if self._watched < _GLANCE:
            found = [advise(alert) for alert in active if alert.evidence != Evidence.CLEARING]
        else:
            seen = self._ended | {each.key: (self._held_for(each), advise(each)) for each in active}
            found = [each for held, each in seen.values() if held >= min(self._waits[each.rule], self._watched / 3)]
        return [replace(finding, since=None, seen_now=None, measured=None) for finding in found]

    def _held_for(self, alert: Alert) -> float:
        earlier = self._ended.get(alert.key)
        return alert.held_for + (earlier[0] if earlier else 0.0)


class EverHeld(Selection):
    """For a saved log, whose times may be missing: all that held at any point, in its best wording."""

    fires_at_once = True

    def __init__(self, rules: Sequence[Rule], proof: Callable[[Rule], list[LogLine]]) -> None:
        """`proof` gives the lines behind a rule's condition, as of the present frame."""
        self._rules, self._proof = {rule.id: rule for rule in rules}, proof
        self._kept: dict[AlertKey, tuple[Finding, FindingReport]] = {}
        self._refutable: dict[AlertKey, Value | None] = {}  # with the setup that each was found under

    def take(self, active: list[Alert], ended: list[Alert], frame: Frame, advise: Advise) -> None:
        self._drop_refuted(frame)
        for alert in active:
            if alert.evidence != Evidence.HOLDS:
                continue
            key, rule = alert.key, self._rules[alert.rule]
            if rule.refuted_if:
                self._refutable[key] = frame.values.get(alert.subject, {}).get("server.setup")
            worded, before = self._kept.get(key, (None, None))
            if worded is None or before is None or _is_better(alert.finding, worded, rule):
                worded, report = (
                    alert.finding,
                    replace(advise(alert), since=None, seen_now=None, measured=None, lines=self._proof(rule)),
                )
                self._kept[key] = worded, _with_cause(report, before)
            elif alert.causes and not before.explained_by:
                self._kept[key] = worded, _with_cause(before, advise(alert))

    def findings(self, active: list[Alert], advise: Advise) -> list[FindingReport]:
        causes = {key[:2] for key in self._kept}
        return [
            report if (report.explained_by, report.cause_subject) in causes else _without_cause(report)
            for _, report in self._kept.values()
        ]

    def _drop_refuted(self, frame: Frame) -> None:
        for key, setup in list(self._refutable.items()):
            values, is_refuted = frame.values.get(key[1]), self._rules[key[0]].refuted_if
            if values and values.get("server.setup") == setup and is_refuted and is_refuted(values, ()):
                del self._refutable[key], self._kept[key]


def _without_cause(report: FindingReport) -> FindingReport:
    return replace(report, explained_by=None, cause_subject=None)


def _is_better(new: Finding, old: Finding, rule: Rule) -> bool:
    """A window goes on holding after its cause, so for a rule with one, a later wording must say more to be better.

    A catch-all holds only while the latest requests are slow, and the rest of the report quotes those too.
    """
    new_worth, old_worth = ((finding.severity.rank, len(finding.evidence)) for finding in (new, old))
    return new_worth > old_worth or (
        new_worth == old_worth and (rule.spec.catch_all or not rule.windows) and new != old
    )


def _with_cause(report: FindingReport, other: FindingReport | None) -> FindingReport:
    if other and other.explained_by:
        return replace(report, explained_by=other.explained_by, cause_subject=other.cause_subject)
    return report


class Episodes(Selection):
    """For a backtest: each alert that the daemon would have raised, as worded then, and whether it would be sent."""

    is_chronological = True

    def __init__(self) -> None:
        self._repeats = Repeats()
        self._episodes: dict[Alert, Episode] = {}

    def take(self, active: list[Alert], ended: list[Alert], frame: Frame, advise: Advise) -> None:
        episodes = self._episodes
        self._repeats.take(active, ended, frame)
        for alert in active:
            if alert.state == State.FIRING and alert not in episodes:
                episodes[alert] = Episode(**vars(replace(advise(alert), seen_now=None)))
        for notice in take_notices(active, (), _OWNER):
            episodes[notice.alert] = replace(episodes[notice.alert], sent=True)
        for alert in episodes.keys() & ended:
            episodes[alert] = replace(episodes[alert], ended=frame.time, state=alert.state.value)

    def findings(self, active: list[Alert], advise: Advise) -> list[FindingReport]:
        return list(self._episodes.values())
