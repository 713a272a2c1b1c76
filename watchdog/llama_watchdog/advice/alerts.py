"""Joins an alert to the command that mends it."""

from collections.abc import Mapping

from llama_watchdog.advice.command import fixed_command
from llama_watchdog.advice.report import FindingReport
from llama_watchdog.engine.alert import Alert
from llama_watchdog.engine.rule import Finding
from llama_watchdog.signals.samples import Launch, Subject

_WHERE_FLAGS_GO = {
    "router": "The flags go on the router's command line, or in this model's preset.",
    "llama-swap": "The flags go in this model's `cmd` in llama-swap's configuration.",
}


def report_alert(alert: Alert, launches: Mapping[Subject, Launch]) -> FindingReport:
    report = report_finding(alert.finding, alert.explained_by, launches.get(alert.finding.server or ""))
    report["since"], report["seen_now"] = alert.since, alert.evidence.value
    return report


def report_finding(finding: Finding, explained_by: str | None, launch: Launch | None) -> FindingReport:
    where = _WHERE_FLAGS_GO.get(launch.launcher) if launch and finding.settings else None
    return {
        "rule": finding.rule,
        "severity": finding.severity.value,
        "subject": finding.subject,
        "title": finding.title,
        "evidence": finding.evidence,
        "fix": finding.fix + ([where] if where else []),
        "command": fixed_command(launch, finding.settings),
        "explained_by": explained_by,
    }
