"""The wording of a notification."""

from collections.abc import Sequence

from llama_watchdog.model.report import FindingReport
from llama_watchdog.model.units import SECONDS, format_value
from llama_watchdog.model.wording import moment
from llama_watchdog.notify.confirmation import Trial, Verdict
from llama_watchdog.pipeline.wording import cost_lines, cost_words, fix_lines
from llama_watchdog.store.outbox import Message

_WAIT_FOR_SPEEDS = 20.0  # an owner who tries the fix at once gets one message, with the speeds


def firing_message(finding: FindingReport, symptoms: Sequence[str], host: str, prefix: str = "") -> Message:
    lines = [
        *finding.evidence,
        *cost_lines(finding),
        *(f"It also explains: {title}" for title in symptoms),
        *(line for line, _ in fix_lines(finding)),
        f"({finding.severity} on {host}, since {moment(finding.since or 0)})",
    ]
    return Message(_topic(finding), finding.severity, False, prefix + finding.title, "\n".join(lines))


def waits_line(client: str | None, before: float | None, after: float | None) -> list[str]:
    if not (before and after):
        return []
    was, now = format_value(before, SECONDS), format_value(after, SECONDS)
    return [f"{client or 'Its client'} waited {was} for the first token, and now waits {now}."]


def resolved_message(finding: FindingReport, waits: list[str], trial: Trial | None, host: str, now: float) -> Message:
    lines = [f"This is over, after {format_value(max(0.0, now - (finding.since or now)), SECONDS)}."]
    lines += [f"It cost {cost_words(finding)}."] if finding.time_lost else []
    lines += waits + ([trial.changes()] if trial else [])
    will_compare = bool(trial and trial.phases)
    lines += ["Its speed will be compared once it has served like requests."] if will_compare else []
    body = "\n".join([*lines, f"({finding.rule} on {host})"])
    hold = _WAIT_FOR_SPEEDS if will_compare else 0.0
    return Message(_topic(finding), finding.severity, True, f"Resolved: {finding.title}", body, hold)


def stayed_away_message(finding: FindingReport, away: float, host: str) -> Message:
    body = f"It came and went, and has now stayed away for {format_value(away, SECONDS)}.\n({finding.rule} on {host})"
    return Message(_topic(finding), finding.severity, True, f"Resolved: {finding.title}", body)


def verdict_message(finding: FindingReport, verdict: Verdict, undo: FindingReport | None, host: str) -> Message:
    """`undo` has the fix that takes a restart back, if that made the server slower."""
    lines = (
        [*verdict.lines(), *(line for line, _ in fix_lines(undo))]
        if undo
        else [f"Resolved: {finding.title}", *verdict.lines()]
    )
    lines.append(f"({finding.rule} on {host})")
    return Message(_topic(finding), finding.severity, True, verdict.title(), "\n".join(lines))


def _topic(finding: FindingReport) -> str:
    return f"{finding.rule} {finding.subject}" + (f"\n{finding.client}" if finding.client else "")
