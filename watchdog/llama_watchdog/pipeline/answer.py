"""Whether the servers are as fast as they should be. That takes a measured speed, and something to hold it against."""

from collections.abc import Sequence

from llama_watchdog.engine.rules.rule import Rule
from llama_watchdog.model.report import Answer, Check, FindingReport, problems


def answer_of(rules: Sequence[Rule], findings: Sequence[FindingReport], checks: Sequence[Check]) -> Answer:
    slowing = {rule.id for rule in rules if rule.spec.slows}
    if cause := next((finding for finding in problems(findings) if finding.rule in slowing), None):
        return Answer("slow", f"Slow: {cause.title}.")
    comparing = {rule.id for rule in rules if "request.decode_baseline" in rule.condition_signals}
    results = {check.result for check in checks if check.rule in comparing}
    if results == {"pass"} and not any(finding.rule in slowing for finding in findings):
        return Answer("ok", "Replies are written at their usual speed.")
    return Answer("unknown", "No speed has been held against a usual one. watchdogctl probe measures it.")
