"""Reports for the tests of views."""

from llama_watchdog.model.report import Answer, DaemonHealth, FindingReport, Report, Status
from llama_watchdog.model.subjects import Severity


def report(**parts):
    empty = {"findings": [], "checks": [], "servers": [], "gpus": [], "host": {}, "blind_spots": []}
    return Report(time=0, **empty | {"answer": Answer("unknown", "")} | parts)


def status(**parts):
    return Status(report(**parts), [], DaemonHealth(1, 2, []))


def finding(rule, severity="warning", subject="server:main", **keys):
    return FindingReport(
        rule, Severity(severity), subject, **{"title": rule.title(), "evidence": [], "fix": ["Rest."]} | keys
    )
