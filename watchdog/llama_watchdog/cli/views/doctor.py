"""`watchdogctl doctor` for a person: the verdict, the machine, each check under its heading, then the fixes."""

from collections import Counter
from collections.abc import Sequence

from llama_watchdog.cli.views.page import Page, verdict
from llama_watchdog.cli.views.status import print_blind_spots, print_machine
from llama_watchdog.engine.rules.rule import Rule
from llama_watchdog.model.report import Report, problems
from llama_watchdog.pipeline.checklist import by_heading
from llama_watchdog.pipeline.wording import check_words, has_no_model, silent_servers

_MARKS = {
    "pass": ("pass", "green"),
    "fail": ("FAIL", "bold red"),
    "hint": ("hint", "cyan"),
    "unknown": ("?", "yellow"),
    "skipped": ("-", "dim"),
}


def print_checkup(report: Report, rules: Sequence[Rule]) -> None:
    page = Page()
    page.line(_verdict(report))
    print_machine(page, report, no_server="None found.")
    checks = {check.rule: check for check in report.checks}
    width = max(map(len, checks), default=0)
    for heading, section in by_heading(rules).items():
        page.heading(heading)
        for rule in section:
            result, note = check_words(checks[rule.id], report.findings)
            mark, style = _MARKS[result]
            page.labelled([(f"{mark:<6}", style), f"{rule.id:<{width}}  "], note, indent=2)
    print_blind_spots(page, report, with_rules=False)  # the checklist above has named those rules
    page.findings("Findings", report.findings)
    page.paragraph(_verdict(report))  # again, since the top has scrolled out of sight


def _verdict(report: Report) -> tuple[str, str]:
    if found := problems(report.findings):
        return verdict(found)
    if not report.servers:
        return "No llama-server is running. Start it, or name one with --url.", "bold"
    if silent := silent_servers(report):
        return f"Nothing is heard from {', '.join(silent)}.", "bold yellow"
    if has_no_model(report):
        return "No model is loaded. Send a prompt, and run doctor during the reply.", "bold"
    results = Counter(check.result for check in report.checks)
    text = f"No problem found: {results['pass']} checks pass, and {results['unknown']} cannot tell."
    if not any(server.values.get("server.busy") for server in report.servers):
        return f"{text} Run this again during a long reply.", "bold"
    return text, "bold green"
