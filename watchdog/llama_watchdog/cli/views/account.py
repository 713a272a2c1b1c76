"""An account of time as bars."""

from llama_watchdog.cli.views.page import Page
from llama_watchdog.model.account import PART_KEYS, PART_NAMES, TOLD_PARTS, Account
from llama_watchdog.model.marks import Marks
from llama_watchdog.model.units import SECONDS, format_value

_NAMES = max(map(len, PART_NAMES.values()))
_TIME, _WIDTH = 12, 40  # the columns of a time, and of that with its bar


def total_words(account: Account, marks: Marks) -> str:
    return marks.mark("duration") + format_value(account.total, SECONDS)


def print_account(page: Page, account: Account, marks: Marks) -> None:
    shown = {part: each for part, each in account._asdict().items() if each and each / account.total >= 0.005}
    times = {part: marks.mark(PART_KEYS[part], "~") + format_value(each, SECONDS) for part, each in shown.items()}
    width = max([_TIME, *map(len, times.values())])
    for part, time in times.items():
        share = shown[part] / account.total
        bar = page.bar(share, _WIDTH - width)
        page.verbatim(f"{PART_NAMES[part]:<{_NAMES}} {time:>{width}} {share:>4.0%}  {bar}", indent=2)
    notes = ["~ means about."] * any("~" in time for time in times.values())
    if unknown := [PART_NAMES[part] for part in TOLD_PARTS if getattr(account, part) is None]:
        notes.insert(0, f"Unknown: {', '.join(unknown)}.")
    if notes:
        page.line(" ".join(notes), indent=2, style="dim")
