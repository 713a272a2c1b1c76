"""The wording of a notification."""

import time
from collections.abc import Sequence

from llama_watchdog.advice.report import FindingReport, fix_lines
from llama_watchdog.signals.units import SECONDS, format_value
from llama_watchdog.store.outbox import Message


def firing_message(finding: FindingReport, symptoms: Sequence[str], host: str) -> Message:
    since = time.strftime("%H:%M", time.localtime(finding["since"]))
    lines = [
        *finding["evidence"],
        *(f"It also explains: {title}" for title in symptoms),
        *(line for line, _ in fix_lines(finding)),
        f"({finding['severity']} on {host}, since {since})",
    ]
    return Message(_topic(finding), finding["severity"], False, finding["title"], "\n".join(lines))


def resolved_message(finding: FindingReport, host: str, now: float) -> Message:
    lasted = format_value(max(0.0, now - finding["since"]), SECONDS)
    body = f"This is over, after {lasted}.\n({finding['rule']} on {host})"
    return Message(_topic(finding), finding["severity"], True, f"Resolved: {finding['title']}", body)


def _topic(finding: FindingReport) -> str:
    return f"{finding['rule']} {finding['subject']}"
