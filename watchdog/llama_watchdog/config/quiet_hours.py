"""The hours in which only critical alerts are sent."""

import re
import time

_TIME = r"([01]?\d|2[0-4])(?::([0-5]\d))?"


def _bounds(text: str) -> tuple[int, int]:
    """The start and the end, in minutes after midnight."""
    match = re.fullmatch(rf"\s*{_TIME}\s*(?:-|\u2013|to)\s*{_TIME}\s*", text)
    if not match:
        raise ValueError("quiet hours look like 22:00-07:00, on the 24-hour clock")
    start, end = ((int(match[group]) * 60 + int(match[group + 1] or 0)) % 1440 for group in (1, 3))
    if start == end:
        raise ValueError("quiet hours must begin and end at different times; for all day, use min_severity: critical")
    return start, end


def checked_quiet_hours(text: str) -> str:
    _bounds(text)
    return text


def is_quiet(hours: str | None, now: float) -> bool:
    if not hours:
        return False
    (start, end), local = _bounds(hours), time.localtime(now)
    return (local.tm_hour * 60 + local.tm_min - start) % 1440 < (end - start) % 1440
