"""A finding as the JSON that commands print, and as the lines that a person reads."""

from collections.abc import Container
from typing import NotRequired, TypedDict

from llama_watchdog.llama.flags import MASK
from llama_watchdog.runtimes.shell import shell_line

SAME_COMMAND = "  (the command above does this too)"


class FindingReport(TypedDict):
    rule: str
    severity: str
    subject: str
    title: str
    evidence: list[str]
    fix: list[str]
    command: list[str] | None
    where: NotRequired[str | None]  # the step of the fix that says where its settings go
    also_mends: list[str]  # the rules whose settings are in the same command
    explained_by: str | None
    since: NotRequired[float]
    seen_now: NotRequired[str]
    silenced: NotRequired[bool]
    lines: NotRequired[list[dict[str, int | str]]]  # of the log, as proof


def fix_lines(finding: FindingReport, shown: Container[str] = ()) -> list[tuple[str, bool]]:
    """Each line of the fix, and whether it is a command to copy. A command that has been `shown` is not repeated."""
    labels = ["Fix", *("How" if step == finding.get("where") else "Also" for step in finding["fix"][1:])]
    lines = [(f"{label}: {step}", False) for label, step in zip(labels, finding["fix"], strict=False)]
    if command := finding["command"]:
        after = [(f"  {shell_line(command)}", True)]
        if any(MASK in word for word in command):
            after.append((f"  (put your own value in place of {MASK})", False))
        if finding["also_mends"]:
            after.append((f"  (this also mends {', '.join(finding['also_mends'])})", False))
        lines[1:1] = [(SAME_COMMAND, False)] if after[0][0] in shown else after
    return [*lines, (f"More: watchdogctl explain {finding['rule']}", False)]
