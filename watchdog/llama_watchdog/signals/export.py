"""Signals as JSON: every key present, base units, and null for unknown."""

from functools import cache

from llama_watchdog.signals.catalogue import SIGNALS
from llama_watchdog.signals.samples import Values
from llama_watchdog.signals.units import Value


@cache
def _keys(prefix: str) -> list[tuple[str, str]]:
    return [(name.partition(".")[2], name) for name in SIGNALS if name.startswith(f"{prefix}.")]


def export(prefix: str, values: Values) -> dict[str, Value | None]:
    """The signals under a prefix such as `gpu`, keyed without it."""
    return {
        key: int(value) if type(value := values.get(name)) is float and value.is_integer() else value
        for key, name in _keys(prefix)
    }
