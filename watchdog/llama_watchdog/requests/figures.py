"""A request's figures, each with its source and its error. Here alone is a figure called exact, about, or unknown."""

from typing import NamedTuple

from llama_watchdog.model.sources import Source, sources_text
from llama_watchdog.model.subjects import Values
from llama_watchdog.model.units import Value

# The greatest errors, as shares. The docs promise 10% and 25%, which leaves room for what the errors overlook.
_EXACT, _ABOUT = 0.07, 0.22
ROUGHLY = 0.15  # the error of a figure that is never the server's own, however well it was seen
JITTER = 0.012  # seconds by which a time may be off: the kernel's clock ticks in up to 10 ms
_MEASURED = ("_tokens", "_rate", "_time", "depth", "duration", "outcome")
_UNNOTICED = 0.05  # seconds; no wait is called an estimate for less


class Figure(NamedTuple):
    value: Value
    source: Source
    error: float = 0.0  # as a share of the value


class Figures(dict[str, Figure]):
    """Keys are those of the request.* signals, without that prefix."""

    def offer(self, key: str, value: Value | None, source: Source, error: float = 0.0) -> None:
        """Keeps the value with the least error, or of two alike the first. One that is too rough stays unknown."""
        if value is not None and error <= _ABOUT and (key not in self or error < self[key].error):
            self[key] = Figure(value, source, error)

    def offer_time(self, key: str, seconds: float, source: Source, give_or_take: float) -> None:
        seconds = max(0.0, seconds)
        shortest = max(seconds - give_or_take, 1e-9)  # an error is a share of the true figure
        self.offer(key, seconds, source, 0.0 if give_or_take <= _UNNOTICED else give_or_take / shortest)

    def number(self, key: str) -> float | None:
        return float(self[key].value) if key in self else None

    def margin(self, key: str) -> float:
        """Its error in its own unit. 0 if it is unknown."""
        return self[key].error * float(self[key].value) if key in self else 0.0

    def signals(self) -> Values:
        values: Values = {f"request.{key}": figure.value for key, figure in self.items() if key != "time"}
        measured = sorted(key for key in self if key.endswith(_MEASURED))
        values["request.sources"] = sources_text({key: self[key].source for key in measured})
        if estimated := sorted(key for key, figure in self.items() if figure.error > _EXACT):
            values["request.estimated"] = " ".join(estimated)
        return values
