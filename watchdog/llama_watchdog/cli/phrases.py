"""Short phrases made of exported signals. One with an unknown value is left out."""

import re
from collections.abc import Mapping
from typing import Any

from llama_watchdog.signals.catalogue import SIGNALS
from llama_watchdog.signals.units import format_value

_FIELD = re.compile(r"\{(\w+)\}")


def phrases(prefix: str, data: Mapping[str, Any], *patterns: str, separator: str = ", ") -> str:
    """Fills in patterns such as `{power} of {power_limit}|{power}`, where `|` separates fallbacks."""
    filled = []
    for pattern in patterns:
        for option in pattern.split("|"):
            if all(data.get(key) is not None for key in _FIELD.findall(option)):
                filled.append(
                    _FIELD.sub(lambda key: format_value(data[key[1]], SIGNALS[f"{prefix}.{key[1]}"].unit), option)
                )
                break
    return separator.join(filled)
