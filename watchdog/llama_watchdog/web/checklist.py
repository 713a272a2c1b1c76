"""Every rule under its heading, with what the daemon's snapshot says of it."""

from collections.abc import Sequence
from typing import Any

from llama_watchdog.advice.checklist import by_heading
from llama_watchdog.engine.rule import Rule
from llama_watchdog.insight.baseline import needs_baseline
from llama_watchdog.signals.samples import Side

Data = dict[str, Any]


class Checklist:
    def __init__(self, rules: Sequence[Rule]) -> None:
        self._sections = by_heading(rules)

    def results(self, status: Data | None) -> list[Data]:
        return [
            {"heading": heading, "checks": [_check(rule, status) for rule in rules]}
            for heading, rules in self._sections.items()
        ]


def _check(rule: Rule, status: Data | None) -> Data:
    if status is None:
        result, note = "unknown", "Start llama-watchdog."
    elif finding := next((each for each in status["findings"] if each["rule"] == rule.id), None):
        result, note = "hint" if finding["severity"] == "info" else "fail", finding["title"]
    else:
        note = _hindrance(rule, status)
        result = "unknown" if note else "pass"
    return {"rule": rule.id, "result": result, "note": note}


def _hindrance(rule: Rule, status: Data) -> str:
    """Why it cannot tell. Having been decided once is not enough: its subject may have gone since."""
    if Side.SERVER in rule.sides and not any(server["up"] for server in status["servers"]):
        return "No llama-server answers."
    if rule.about == Side.GPU and not status["gpus"]:
        return "No GPU is seen."
    for spot in status["blind_spots"]:
        if rule.id in spot["rules"]:
            return str(spot["fix"] or spot["problem"])
    if rule.id in status["daemon"].get("decided", ()):
        return ""
    if needs_baseline(rule.deciding_signals):
        return "It needs a baseline."
    return "What it needs has not been seen yet."
