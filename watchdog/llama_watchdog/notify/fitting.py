"""Cuts a message down to a service's size limit. The fix is the last thing to be cut."""

import re
from collections.abc import Callable, Sequence

from llama_watchdog.model.wording import shortened

_CUT = "(shortened; watchdogctl status has it all)"
_LONG_LINE = 240


def _worth(line: str) -> int:
    if re.match(r"Fix: |\d+\. ", line):  # or the title of one of several alerts
        return 5
    if line.startswith(("  ", "How: ")):  # a command, a note on it, or where it goes
        return 4
    if line.startswith("Also: "):
        return 1
    return 0 if line.startswith(("More: ", "(")) or not line else 2


def fitted(lines: Sequence[str], fits: Callable[[list[str]], bool]) -> list[str]:
    if fits(list(lines)):
        return list(lines)
    # A command is left out rather than cut, since half a command may still run.
    kept = [line if _worth(line) >= 4 else shortened(line, _LONG_LINE) for line in lines]
    while len(kept) > 1 and not fits([*kept, _CUT]):
        if fits(kept) and min(map(_worth, kept)) >= 4:
            return kept
        del kept[min(reversed(range(len(kept))), key=lambda index: _worth(kept[index]))]
    if fits([*kept, _CUT]):
        return [*kept, _CUT]
    while kept and len(kept[0]) > 4 and not fits(kept):
        kept = [shortened(kept[0], len(kept[0]) * 9 // 10)]
    return kept
