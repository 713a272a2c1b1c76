"""The requests of a log, packed: a long one has hundreds of thousands."""

import math
from array import array
from collections.abc import Iterator

from llama_watchdog.signals.catalogue import SIGNALS
from llama_watchdog.signals.samples import Point, Subject, Values
from llama_watchdog.signals.units import BOOLEAN, TEXT

_NAMES = [name for name in SIGNALS if name.startswith("request.") and SIGNALS[name].unit != TEXT]


class RequestTable:
    def __init__(self) -> None:
        self._subjects: list[Subject] = []
        self._shared: dict[Subject, Subject] = {}  # one copy of each name
        self._numbers = array("d")

    def __len__(self) -> int:
        return len(self._subjects)

    def append(self, request: Point) -> None:
        self._subjects.append(self._shared.setdefault(request.subject, request.subject))
        self._numbers.extend([float(request.values.get(name, math.nan)) for name in _NAMES])

    def __iter__(self) -> Iterator[tuple[Subject, Values]]:
        truths = [name for name in _NAMES if SIGNALS[name].unit == BOOLEAN]
        for index, subject in enumerate(self._subjects):
            row = self._numbers[index * len(_NAMES) : (index + 1) * len(_NAMES)]
            values: Values = {name: number for name, number in zip(_NAMES, row, strict=True) if not math.isnan(number)}
            yield subject, values | {name: bool(values[name]) for name in truths if name in values}
