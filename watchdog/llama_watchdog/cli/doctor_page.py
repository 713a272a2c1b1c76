"""`watchdogctl doctor` for a person: the verdict, the machine, each check under its heading, then the fixes."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from llama_watchdog.advice.checklist import by_heading
from llama_watchdog.advice.verdict import problems
from llama_watchdog.cli.page import Page, verdict
from llama_watchdog.cli.status_page import print_blind_spots, print_machine
from llama_watchdog.engine.rule import Rule

Data = dict[str, Any]

_MARKS = {"pass": ("pass", "green"), "fail": ("FAIL", "bold red"), "unknown": ("?", "yellow"), "skipped": ("-", "dim")}


def print_checkup(report: Data, rules: Sequence[Rule]) -> None:
    page = Page()
    page.line(_verdict(report))
    print_machine(page, report, no_server="None found.")
    checks = {check["rule"]: check for check in report["checks"]}
    width = max(map(len, checks), default=0)
    for heading, section in by_heading(rules).items():
        page.heading(heading)
        for rule in section:
            _check(page, checks[rule.id], report["findings"], width)
    print_blind_spots(page, [spot | {"rules": []} for spot in report["blind_spots"]])  # the checks have named them
    if report["findings"]:
        page.heading("Findings")
        page.findings(report["findings"])
    page.blank()
    page.line(_verdict(report))  # the first has scrolled out of sight by now


def _verdict(report: Data) -> tuple[str, str]:
    if found := problems(report["findings"]):
        return verdict(found)
    if not report["servers"]:
        return "No llama-server is running. Start it, or name one with --url.", "bold"
    if silent := [server["name"] for server in report["servers"] if not server["up"]]:
        return f"Nothing is heard from {', '.join(silent)}.", "bold yellow"
    results = Counter(check["result"] for check in report["checks"])
    text = f"No problem found: {results['pass']} checks pass, and {results['unknown']} cannot tell."
    if not any(server["busy"] for server in report["servers"]):
        return f"{text} Run this again during a long reply.", "bold"
    return text, "bold green"


def _check(page: Page, check: Data, findings: list[Data], width: int) -> None:
    mark, style = _MARKS[check["result"]]
    note = check["needs"] or ("There is no GPU." if check["result"] == "skipped" else "")
    if finding := next((finding for finding in findings if finding["rule"] == check["rule"]), None):
        note = finding["title"]
        mark, style = ("hint", "cyan") if finding["severity"] == "info" else (mark, style)
    page.labelled([(f"{mark:<6}", style), f"{check['rule']:<{width}}  "], note, indent=2)
