"""Short phrases made of signals. A phrase with an unknown value is left out."""

import re
from collections.abc import Iterable

from llama_watchdog.model.catalogue import SIGNALS
from llama_watchdog.model.marks import ABOUT, is_estimate
from llama_watchdog.model.points import Request
from llama_watchdog.model.subjects import Values
from llama_watchdog.model.units import format_value

_FIELD = re.compile(r"\{(\w+)\}")


def phrases(prefix: str, values: Values, *patterns: str, separator: str = ", ") -> str:
    """Fills in patterns such as `{power} of {power_limit}|{power}`, where `|` separates fallbacks."""

    def worded(field: re.Match[str]) -> str:
        name = f"{prefix}.{field[1]}"
        return ABOUT * is_estimate(name, values) + format_value(values[name], SIGNALS[name].unit)

    def is_known(option: str) -> bool:
        return all(f"{prefix}.{key}" in values for key in _FIELD.findall(option))

    chosen = (next(filter(is_known, pattern.split("|")), None) for pattern in patterns)
    return separator.join(_FIELD.sub(worded, option) for option in chosen if option)


def oddities(request: Request) -> list[str]:
    """Its kind and how it ended, with the reason, unless it is a finished completion."""
    kind, outcome, failure = (request.values.get(f"request.{key}") for key in ("kind", "outcome", "failure"))
    ending = "probably " * ("outcome" in request.estimated) + str(outcome) + (f": {failure}" if failure else "")
    return [str(kind)] * (kind not in (None, "completion")) + [ending] * (outcome not in (None, "finished"))


def without_zeros(values: Values, *names: str) -> Values:
    """Drops the named signals where they are zero, so that their phrases are left out."""
    return {name: value for name, value in values.items() if value or name not in names}


def joined(parts: Iterable[str]) -> str:
    """The parts that are not empty, as the start of a sentence."""
    text = ", ".join(filter(None, parts))
    return text[:1].upper() + text[1:]
