"""Which findings are the problems, which are their symptoms, and what to say when there are none."""

from collections.abc import Mapping, Sequence
from typing import Any

from llama_watchdog.advice.report import FindingReport
from llama_watchdog.signals.wording import plural


def is_problem(finding: Mapping[str, Any]) -> bool:
    return finding["severity"] != "info" and not finding.get("silenced")


def causes(findings: Sequence[FindingReport]) -> list[FindingReport]:
    return [finding for finding in findings if not any(_explains(other, finding) for other in findings)]


def problems(findings: Sequence[FindingReport]) -> list[FindingReport]:
    """The warnings and worse that are neither silenced nor symptoms of another."""
    return list(filter(is_problem, causes(findings)))


def symptoms(cause: FindingReport, findings: Sequence[FindingReport]) -> list[str]:
    direct = [other for other in findings if _explains(cause, other)]
    return [title for other in direct for title in (other["title"], *symptoms(other, findings))]


def verdict_without_problems(status: Mapping[str, Any]) -> tuple[str, bool]:
    """A headline, and whether it is good news."""
    if not status["servers"]:
        return "No llama-server is running", False
    if unwell := [server["name"] for server in status["servers"] if not server["up"]]:
        return f"No alerts, but nothing is heard from {', '.join(unwell)}", False
    if status["blind_spots"]:
        return f"No problems found, with {plural(len(status['blind_spots']), 'blind spot')}", True
    return "All is well", True


def _explains(cause: FindingReport, symptom: FindingReport) -> bool:
    # A hint never hides a warning.
    return symptom["explained_by"] == cause["rule"] and (is_problem(cause) or not is_problem(symptom))
