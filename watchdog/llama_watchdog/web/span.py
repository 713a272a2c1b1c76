"""The span of time that a request asks for."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from llama_watchdog.model.units import parse_duration
from llama_watchdog.model.wording import shortened, unknown_name
from llama_watchdog.store.retention import RECORDS_KEPT

_PARAMETERS = ("range", "until")
_SHORTEST = 60.0
_LATEST = 1e11  # a larger Unix time is surely in milliseconds


class BadParameterError(Exception):
    """Its text is for the user."""


@dataclass(frozen=True)
class Span:
    since: float
    until: float

    @classmethod
    def parse(cls, query: Mapping[str, str], now: float) -> "Span":
        for name in query:
            if name not in _PARAMETERS:
                raise BadParameterError(unknown_name("parameter", name, _PARAMETERS))
        until = _time(query["until"]) if "until" in query else now
        return cls(until - _length(query.get("range", "1h")), until)


def _length(text: str) -> float:
    try:
        seconds = parse_duration(text)
    except ValueError as error:
        raise BadParameterError(f"range: {error}") from None
    if not _SHORTEST <= seconds <= RECORDS_KEPT:
        raise BadParameterError(f"range: '{shortened(text)}' is not between 1m and {RECORDS_KEPT / 86400:.0f}d")
    return seconds


def _time(text: str) -> float:
    with suppress(ValueError):
        if 0 <= (seconds := float(text)) < _LATEST:
            return seconds
    raise BadParameterError(f"until: '{shortened(text)}' is not a Unix time in seconds")
