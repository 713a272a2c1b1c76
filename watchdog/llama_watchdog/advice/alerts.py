"""Joins alerts to the commands that mend them."""

from collections.abc import Iterable, Mapping, Sequence

from llama_watchdog.advice.report import FindingReport
from llama_watchdog.engine.alert import Alert, State
from llama_watchdog.engine.rule import Finding
from llama_watchdog.runtimes.registry import fixed_command, where_it_goes
from llama_watchdog.signals.samples import Launch, Severity, Subject


def report_alert(alert: Alert, active: Iterable[Alert], launches: Mapping[Subject, Launch]) -> FindingReport:
    """`active` has causes before their symptoms."""
    standing = [other.finding for other in active if other.state == State.FIRING and not other.is_silenced]
    report = report_finding(alert.finding, alert.explained_by, launches.get(alert.finding.server or ""), standing)
    report["since"], report["seen_now"] = alert.since, alert.evidence.value
    report["silenced"] = alert.is_silenced
    return report


def report_finding(
    finding: Finding, explained_by: str | None, launch: Launch | None, standing: Sequence[Finding] = ()
) -> FindingReport:
    mended = _mended_together(finding, standing) if launch else []
    settings = {key: value for each in mended for key, value in each.settings.items()}
    where = where_it_goes(launch, settings) if launch and settings else None
    return {
        "rule": finding.rule,
        "severity": finding.severity.value,
        "subject": finding.subject,
        "title": finding.title,
        "evidence": finding.evidence,
        "fix": finding.fix[:1] + ([where] if where else []) + finding.fix[1:],
        "where": where,
        "command": fixed_command(launch, settings),
        "also_mends": [each.rule for each in mended if each is not finding],
        "explained_by": explained_by,
    }


def _mended_together(finding: Finding, standing: Sequence[Finding]) -> list[Finding]:
    """It, and the server's warnings whose settings do not contradict it or each other, so that one restart will do."""
    if not finding.settings:
        return []
    chosen, settings = [finding], dict(finding.settings)
    for other in standing:
        is_wanted = other.server == finding.server and other.severity != Severity.INFO and other.settings
        agrees = all(settings.get(key, value) == value for key, value in other.settings.items())
        if other is not finding and is_wanted and agrees:
            chosen.append(other)
            settings |= other.settings
    # In one order for all, so that they print the same line.
    return sorted(chosen, key=lambda each: each.rule)
