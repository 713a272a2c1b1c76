"""`watchdogctl doctor` for a person: the answer, the findings and a line of counts. `--all` adds the checklist."""

from collections.abc import Sequence

from llama_watchdog.cli.views.page import Page
from llama_watchdog.cli.views.status import describe_expected, print_blind_spots, print_machine
from llama_watchdog.engine.rules.rule import Rule
from llama_watchdog.model.report import FindingReport, Report, causes
from llama_watchdog.model.subjects import Severity
from llama_watchdog.model.wording import plural
from llama_watchdog.pipeline.checklist import by_heading
from llama_watchdog.pipeline.checks import is_out_of_reach
from llama_watchdog.pipeline.wording import check_words, count_checks

_MARKS = {
    "pass": ("pass", "green"),
    "fail": ("FAIL", "bold red"),
    "hint": ("hint", "cyan"),
    "unknown": ("?", "yellow"),
    "skipped": ("-", "dim"),
}


def print_checkup(report: Report) -> None:
    page = Page()
    page.answer(report)
    if not report.servers:
        page.line("Start it, or name one with --url.")
    for server in report.servers:
        if expected := describe_expected(server.values):
            page.line(f"{server.label}: {expected}" if len(report.servers) > 1 else expected, style="dim")
    hints = [finding for finding in causes(report.findings) if finding.severity == Severity.INFO]
    page.findings("Findings", report.findings, hints=False)
    _hints(page, hints)
    page.paragraph(count_checks(report), " All of them: watchdogctl doctor --all", style="dim")
    for fix, rules in _cures(report).items():
        page.line(f"For {plural(len(rules), 'more check')}: ", (fix, "bold"))


def print_whole_checkup(report: Report, rules: Sequence[Rule]) -> None:
    page = Page()
    page.answer(report)
    print_machine(page, report, no_server="None found. Start one, or name it with --url.")
    checks = {check.rule: check for check in report.checks}
    width = max(map(len, checks), default=0)
    for heading, section in by_heading(rules).items():
        page.heading(heading)
        for rule in (rule for rule in section if not is_out_of_reach(checks[rule.id])):
            result, note = check_words(checks[rule.id], report.findings)
            mark, style = _MARKS[result]
            page.labelled([(f"{mark:<6}", style), f"{rule.id:<{width}}  "], note, indent=2)
    if unseen := [check.rule for check in report.checks if is_out_of_reach(check)]:
        page.paragraph(f"Not checked, since nothing here shows them: {', '.join(unseen)}.", style="dim")
    print_blind_spots(page, report, with_rules=False)  # the checklist above has named those rules
    page.findings("Findings", report.findings)
    page.blank()
    page.answer(report)  # again, since the top has scrolled out of sight


def _hints(page: Page, hints: Sequence[FindingReport]) -> None:
    """A line for each rule, however many models it is about."""
    if hints:
        page.blank()
    for rule in dict.fromkeys(hint.rule for hint in hints):
        first, *others = (hint for hint in hints if hint.rule == rule)
        more = f", and so for {len(others)} more" if others else ""
        page.line(("Hint: ", "cyan"), f"{first.title}{more}. ", (f"watchdogctl explain {rule}", "dim"))


def _cures(report: Report) -> dict[str, set[str]]:
    """What the owner can do about the blind spots, with the checks that each would let tell."""
    unknown = {check.rule for check in report.checks if check.result == "unknown"}
    cures: dict[str, set[str]] = {}
    for spot in report.blind_spots:
        if spot.fix and (rules := unknown.intersection(spot.rules)):
            cures.setdefault(spot.fix, set()).update(rules)
    return cures
