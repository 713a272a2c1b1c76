"""A finding as the JSON that commands print, and as the lines that a person reads."""

from typing import NotRequired, TypedDict

from llama_watchdog.advice.command import shell_line
from llama_watchdog.llama.flags import MASK


class FindingReport(TypedDict):
    rule: str
    severity: str
    subject: str
    title: str
    evidence: list[str]
    fix: list[str]
    command: list[str] | None
    explained_by: str | None
    since: NotRequired[float]
    seen_now: NotRequired[str]
    lines: NotRequired[list[dict[str, int | str]]]  # of the log, as proof


def fix_lines(finding: FindingReport) -> list[tuple[str, bool]]:
    """Each line of the fix, and whether it is a command to copy."""
    lines = [(f"{'Fix' if index == 0 else 'Also'}: {step}", False) for index, step in enumerate(finding["fix"])]
    if command := finding["command"]:
        after = [(f"  {shell_line(command)}", True)]
        if any(MASK in word for word in command):
            after.append((f"  (put your own value in place of {MASK})", False))
        lines[1:1] = after
    return [*lines, (f"More: watchdogctl explain {finding['rule']}", False)]
