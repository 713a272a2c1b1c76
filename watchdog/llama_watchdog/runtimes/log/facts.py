"""Values read from a log, each with the lines that prove it."""

from dataclasses import dataclass, field

from llama_watchdog.model.subjects import Values
from llama_watchdog.model.units import Value
from llama_watchdog.runtimes.log.matcher import Line


@dataclass
class Facts:
    values: Values = field(default_factory=dict)
    proof: dict[str, tuple[Line, ...]] = field(default_factory=dict)

    def set(self, name: str, value: Value | None, *lines: Line | None) -> None:
        if value is not None:
            self.values[name] = value
            self.proof[name] = tuple(line for line in lines if line)

    def add(self, name: str, amount: float, line: Line) -> None:
        self.set(name, (self.number(name) or 0.0) + amount, *self.proof.get(name, ())[:1], line)

    def number(self, name: str) -> float | None:
        value = self.values.get(name)
        return None if value is None else float(value)

    def lines(self, *names: str) -> list[Line]:
        return [line for name in names for line in self.proof.get(name, ())]

    def without(self, *prefixes: str) -> "Facts":
        kept = [name for name in self.values if not name.startswith(prefixes)]
        return Facts({name: self.values[name] for name in kept}, {name: self.proof.get(name, ()) for name in kept})

    def __or__(self, other: "Facts") -> "Facts":
        return Facts(self.values | other.values, self.proof | other.proof)


def event(name: str, value: Value, *lines: Line | None) -> Facts:
    facts = Facts()
    facts.set(f"event.{name}", value, *lines)
    return facts
