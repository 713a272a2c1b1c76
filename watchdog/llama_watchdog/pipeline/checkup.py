"""A short watch, judged together with what the daemon knows of the same servers."""

from collections.abc import Sequence
from dataclasses import replace

from llama_watchdog.engine.rules.rule import Rule
from llama_watchdog.model.observation import Observation
from llama_watchdog.model.report import Check, FindingReport, Report
from llama_watchdog.pipeline.experience import Experience
from llama_watchdog.pipeline.feeds.history import leading_up_to, stored_observations
from llama_watchdog.pipeline.monitor import Monitor
from llama_watchdog.pipeline.selection import Lasting, Selection
from llama_watchdog.store.database import Database

_RECALLED = 3600.0


def check_up(
    rules: Sequence[Rule], watched: Sequence[Observation], database: Database | None, daemons: Report | None
) -> Report:
    """The daemon has watched for longer, and has seen the servers at work. `daemons` is its report, if it runs."""
    experience, present = Experience(database), watched[-1]
    earlier, monitor = Monitor(rules, Selection(), experience), Monitor(rules, Lasting(rules), experience)
    history = []
    if database:
        with database.transaction() as connection:
            history = list(leading_up_to(present, stored_observations(connection, rules, present.time - _RECALLED)))
    recalled = earlier.step(history)
    monitor.coverage.inherit(earlier.coverage, earlier.engine.decided)
    report = monitor.step(watched)
    # What a stopped daemon saw last still stands, unless it has just been seen to be over.
    left = [finding for finding in recalled.findings if finding.rule not in monitor.engine.decided]
    standing = [each for each in (daemons.findings if daemons else left) if each.subject in monitor.frame.values]
    report = _with_findings(report, standing, rules)
    if not report.requests:  # the history lags, so the daemon's last requests may be newer
        stored = list(recalled.requests)
        last = [server.last_request for server in daemons.servers if server.last_request] if daemons else []
        last = [each for each in last if not any(each.time <= other.time for other in stored[-1:])]
        monitor.speeds.take(monitor.frame, [*stored, *last])
        report = replace(report, servers=monitor.servers())
    findings = monitor.in_order(report.findings)
    return replace(report, findings=findings, answer=monitor.answer(findings))


def _with_findings(report: Report, others: Sequence[FindingReport], rules: Sequence[Rule]) -> Report:
    ids, found = {rule.id for rule in rules}, {finding.key for finding in report.findings}
    news = [finding for finding in others if finding.rule in ids and finding.key not in found]
    bills = {each.key: each for each in others if each.time_lost}  # which cover more time
    own = [_with_bill(each, bills.get(each.key, each)) for each in report.findings]
    findings, failed = [*own, *news], {finding.rule for finding in news}
    checks = [Check(check.rule, "fail") if check.rule in failed else check for check in report.checks]
    return replace(report, findings=findings, checks=checks)


def _with_bill(finding: FindingReport, billed: FindingReport) -> FindingReport:
    keys = ("time_lost", "estimated", "at_least", "speedup", "speedup_of")
    return replace(finding, **{key: getattr(billed, key) for key in keys})
