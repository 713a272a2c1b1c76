"""`watchdogctl rules backtest` for a person."""

from typing import Any

from llama_watchdog.cli.page import Page
from llama_watchdog.signals.units import SECONDS, format_value
from llama_watchdog.signals.wording import moment, plural


def print_backtest(report: dict[str, Any]) -> None:
    page, findings = Page(), report["findings"]
    if report["from"] is None:
        page.line("The history has no samples from that time. They are kept for two days.")
        return
    sent = plural(sum(finding["sent"] for finding in findings), "message")
    page.line(
        f"Over {format_value(report['watched'], SECONDS)} of history, from {moment(report['from'])} to "
        f"{moment(report['to'])}: {plural(len(findings), 'alert')} and {sent}.",
        style="bold",
    )
    for finding in findings:
        ending = f"{finding['state']} at {moment(finding['ended'])}" if finding["ended"] else "still firing"
        under = f", explained by {finding['explained_by']}" if finding["explained_by"] else ""
        page.blank()
        page.line((moment(finding["since"]), "bold"), f"  {finding['rule']} ({finding['severity']}{under}), {ending}")
        for line in (finding["title"], *finding["evidence"]):
            page.line(line, indent=2)
    if blind := [check["rule"] for check in report["checks"] if check["result"] == "unknown"]:
        page.blank()
        page.line(f"The history never had what these need: {', '.join(blind)}", style="dim")
