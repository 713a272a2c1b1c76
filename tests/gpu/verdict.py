"""One line of the report."""

from typing import NamedTuple

OK, FAILED, UNCHECKED = "ok", "FAILED", "unchecked"


class Verdict(NamedTuple):
    result: str
    what: str
    detail: str


def verdict(holds, what, detail):
    return Verdict(OK if holds else FAILED, what, detail)


def shown(value):
    if value is None:
        return "unknown"
    return str(value) if isinstance(value, str | bool) else f"{value:.6g}"
