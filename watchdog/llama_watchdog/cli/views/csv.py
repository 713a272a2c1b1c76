"""CSV that a spreadsheet can open without running anything."""

import csv
import re
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime

from llama_watchdog.model.units import Value
from llama_watchdog.model.wording import printable


def print_csv(headers: Sequence[str], rows: Iterable[Sequence[Value | None]]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(headers)
    writer.writerows([_cell(value) for value in row] for row in rows)


def iso_time(time: float | None) -> str | None:
    return None if time is None else datetime.fromtimestamp(time).astimezone().isoformat(timespec="seconds")


def _cell(value: Value | None) -> Value | None:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        # Some locales' spreadsheets begin a cell at a semicolon too.
        return re.sub(r"(^|;)(?=[\s\"]*[-=+@])", r"\1'", printable(value))
    return int(value) if value is not None and float(value).is_integer() else value
