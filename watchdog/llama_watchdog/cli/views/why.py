"""`watchdogctl why` for a person."""

from llama_watchdog.cli.views.account import print_account
from llama_watchdog.cli.views.page import Page
from llama_watchdog.model.marks import Marks
from llama_watchdog.pipeline.why import Why
from llama_watchdog.pipeline.why_wording import circumstances, headline


def print_why(why: Why) -> None:
    page = Page()
    page.line(headline(why), style="bold")
    page.blank()
    print_account(page, why.account, Marks(estimated=why.marks.estimated))
    page.blank()
    for line in circumstances(why):
        page.line(line)
    page.findings("Findings, with what each cost this request", why.findings)
    if not why.findings:
        page.paragraph("No finding applies to it.", style="dim")
