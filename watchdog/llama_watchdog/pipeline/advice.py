"""Joins an alert to the command that mends it."""

from collections.abc import Iterable

from llama_watchdog.engine.alerts.alert import Alert, State
from llama_watchdog.engine.rules.rule import Finding
from llama_watchdog.model.observation import Launch
from llama_watchdog.model.report import FindingReport
from llama_watchdog.model.subjects import Severity
from llama_watchdog.runtimes.registry import fixed_command, runtime_named, where_it_goes


def advise(alert: Alert, active: Iterable[Alert], launch: Launch | None) -> FindingReport:
    """`active` has causes before their symptoms."""
    finding = alert.finding
    standing = [other.finding for other in active if other.state == State.FIRING and not other.is_silenced]
    mended = _mended_together(finding, standing) if launch else []
    settings = {key: value for each in mended for key, value in each.settings.items()}
    where = where_it_goes(launch, settings) if launch and settings else None
    steps = _reworded(finding.fix, launch) if launch else finding.fix
    return FindingReport(
        rule=finding.rule,
        severity=finding.severity,
        subject=finding.subject,
        title=finding.title,
        evidence=finding.evidence,
        fix=steps[:1] + ([where] if where else []) + steps[1:],
        where=where,
        command=fixed_command(launch, settings),
        also_mends=[each.rule for each in mended if each is not finding],
        explained_by=alert.explained_by,
        cause_subject=alert.causes[0].subject if alert.causes else None,
        silenced=alert.is_silenced,
        since=alert.since,
        seen_now=alert.evidence.value,
    )


def _reworded(steps: list[str], launch: Launch) -> list[str]:
    """An owner's rule that has only steps for llama-server keeps them: advice in other terms is better than none."""
    runtime = runtime_named(launch.launcher)
    return [reworded for step in steps if (reworded := runtime.reword(launch, step))] or steps


def _mended_together(finding: Finding, standing: Iterable[Finding]) -> list[Finding]:
    """The finding, and its server's other warnings whose settings agree with it, so that one restart will do."""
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
