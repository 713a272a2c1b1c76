"""`watchdogctl rules backtest` for a person."""

from llama_watchdog.cli.views.page import Page
from llama_watchdog.model.units import SECONDS, format_value
from llama_watchdog.model.wording import moment, plural
from llama_watchdog.pipeline.backtest import Backtest


def print_backtest(result: Backtest) -> None:
    page = Page()
    if result.first is None or result.last is None:
        page.line("The history has no samples from that time. They are kept for two days.")
        return
    sent = plural(sum(episode.sent for episode in result.episodes), "message")
    page.line(
        f"Over {format_value(result.watched, SECONDS)} of history, from {moment(result.first)} to "
        f"{moment(result.last)}: {plural(len(result.episodes), 'alert')} and {sent}.",
        style="bold",
    )
    for each in result.episodes:
        ending = f"{each.state} at {moment(each.ended)}" if each.ended else "still firing"
        under = f", explained by {each.explained_by}" if each.explained_by else ""
        page.paragraph((moment(each.since or 0), "bold"), f"  {each.rule} ({each.severity}{under}), {ending}")
        for line in (each.title, *each.evidence):
            page.line(line, indent=2)
    if blind := [check.rule for check in result.checks if check.result == "unknown"]:
        page.paragraph(f"The history never had what these need: {', '.join(blind)}", style="dim")
