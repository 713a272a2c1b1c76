"""Joins an alert to the command that mends it."""

from collections.abc import Iterable
from dataclasses import replace

from llama_watchdog.engine.alerts.alert import Alert, Evidence, State
from llama_watchdog.engine.rules.rule import Finding
from llama_watchdog.model.observation import Launch
from llama_watchdog.model.report import FindingReport
from llama_watchdog.model.subjects import Severity
from llama_watchdog.runtimes.llama_server.command import accepted
from llama_watchdog.runtimes.llama_server.invocation import server_position
from llama_watchdog.runtimes.registry import fixed_command, runtime_named, where_it_goes

_TUNE = "watchdogctl tune"


def advise(alert: Alert, active: Iterable[Alert], launch: Launch | None) -> FindingReport:
    """`active` has causes before their symptoms."""
    firing = [other.finding for other in active if other.state == State.FIRING and not other.is_silenced]
    finding = reconciled(alert.finding, firing)
    standing = [finding if other is alert.finding else reconciled(other, firing) for other in firing]
    mended = _mended_together(finding, standing) if launch else []
    settings = {key: value for each in mended for key, value in each.settings.items()}
    settings = accepted(launch, settings) if launch else settings
    where = where_it_goes(launch, settings) if launch and settings else None
    steps = reworded(finding.fix, launch) if launch else finding.fix
    if not steps:  # an owner's rule may have only steps for llama-server, and those are better than none
        steps, where = [where] if where else finding.fix, None
    return FindingReport(
        rule=finding.rule,
        severity=finding.severity,
        subject=finding.subject,
        title=finding.title,
        evidence=finding.evidence,
        fix=steps[:1] + ([where] if where else []) + steps[1:],
        where=where,
        command=fixed_command(launch, settings),
        is_for_a_unit=bool(launch and launch.home and launch.home.kind != "container"),
        also_mends=[each.rule for each in mended if each is not finding],
        explained_by=alert.explained_by,
        cause_subject=alert.causes[0].subject if alert.causes else None,
        silenced=alert.is_silenced,
        since=alert.since,
        seen_now=alert.seen_now.value,
        measured=None if alert.evidence == Evidence.HOLDS else alert.worded_at or alert.since,
        client=finding.client or None,
        time_lost=finding.cost[0] if finding.cost else None,
        estimated=["time_lost"] * bool(finding.cost and finding.cost[1]),
    )


def reworded(steps: list[str], launch: Launch) -> list[str]:
    runtime = runtime_named(launch.launcher)
    can_tune = server_position(launch.argv) is not None if launch.argv else not runtime.is_launcher
    can_tune = can_tune and not (launch.home and launch.home.kind == "container")
    return [text for step in steps if (can_tune or _TUNE not in step) and (text := runtime.reword(launch, step))]


def reconciled(finding: Finding, standing: Iterable[Finding]) -> Finding:
    """Without the steps that pull against another finding's. The graver wins, or else the one that lowers."""
    related = (
        other
        for other in (standing if finding.moves else ())
        if other is not finding
        and (other.subject == finding.subject or (other.server and other.server == finding.server))
    )
    barred = {
        (name, -way): other
        for other in related
        for moves in other.moves.values()
        for name, way in moves.items()
        if (other.severity.rank, -way) > (finding.severity.rank, way)
    }
    dropped = {step: moves for step, moves in finding.moves.items() if moves.items() & barred.keys()}
    if not dropped:
        return finding
    first = next(barred[move] for moves in dropped.values() for move in moves.items() if move in barred)
    steps = [step for step in finding.fix if step not in dropped] or [f"Mend this first: {first.title}."]
    is_set = any(finding.settings.keys() & moves.keys() for moves in dropped.values())
    return replace(finding, fix=steps, settings={} if is_set else finding.settings)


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
