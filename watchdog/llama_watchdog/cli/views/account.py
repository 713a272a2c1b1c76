"""An account of time as bars."""

from llama_watchdog.cli.views.page import Page
from llama_watchdog.model.account import PART_NAMES, Account
from llama_watchdog.model.units import SECONDS, format_value

_WIDTH = 30


def print_account(page: Page, account: Account, is_estimate: bool = False) -> None:
    unknown = [PART_NAMES[part] for part, seconds in account._asdict().items() if seconds is None and part != "other"]
    for part, seconds in account._asdict().items():
        if seconds and (share := seconds / account.total) >= 0.005:
            time = "~" * is_estimate + format_value(seconds, SECONDS)
            page.verbatim(f"{PART_NAMES[part]:<22}{time:>12} {share:>4.0%}  {page.bar(share, _WIDTH)}", indent=2)
    if unknown:
        page.line(f"Unknown: {', '.join(unknown)}.", indent=2, style="dim")
