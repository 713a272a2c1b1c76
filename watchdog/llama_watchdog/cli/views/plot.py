"""Curves in characters. A step without a value stays blank."""

from collections.abc import Sequence

_BLOCKS, _ASCII = " ▁▂▃▄▅▆▇█", " _.-:=+*#"
_LEVELS = len(_BLOCKS) - 1


def plot(values: Sequence[float | None], height: int, has_blocks: bool) -> list[str]:
    """Bars from zero to the highest value, top row first. Zero itself is the thinnest bar, to tell it from a gap."""
    top = max((value for value in values if value is not None), default=0) or 1
    bars = [0 if value is None else max(1, round(value / top * height * _LEVELS)) for value in values]
    signs = _BLOCKS if has_blocks else _ASCII
    return [
        "".join(signs[min(max(bar - row * _LEVELS, 0), _LEVELS)] for bar in bars) for row in reversed(range(height))
    ]
