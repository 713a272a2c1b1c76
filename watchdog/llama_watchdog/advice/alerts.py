"""Joins an alert to the command that mends it."""

from collections.abc import Mapping

from llama_watchdog.advice.command import fixed_command
from llama_watchdog.advice.report import FindingReport
from llama_watchdog.engine.alert import Alert
from llama_watchdog.signals.samples import Launch, Subject


def report_alert(alert: Alert, launches: Mapping[Subject, Launch]) -> FindingReport:
    finding = alert.finding
    return {
        "rule": finding.rule,
        "severity": finding.severity.value,
        "subject": finding.subject,
        "title": finding.title,
        "evidence": finding.evidence,
        "fix": finding.fix,
        "command": fixed_command(launches.get(finding.server or ""), finding.settings),
        "explained_by": alert.explained_by,
        "since": alert.since,
        "seen_now": alert.evidence.value,
    }
