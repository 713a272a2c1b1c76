"""Which figures are not exact. A figure that is computed from others takes on their marks."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from llama_watchdog.model.subjects import Values

ABOUT, AT_LEAST = "about ", "at least "
COUNT = "requests"  # while the count of requests is a lower bound, so is every sum over them


@dataclass(frozen=True, kw_only=True)
class Marks:
    """Stands alone, or is the base of a class whose figures it describes."""

    estimated: list[str] = field(default_factory=list)  # the keys that rest on an estimate
    at_least: list[str] = field(default_factory=list)  # those of which a part is unknown

    def mark(self, key: str, about: str = ABOUT) -> str:
        """The words that go before the figure."""
        return AT_LEAST * (key in self.at_least) + about * (key in self.estimated)

    def of(self, sums: Collection[str] = (), others: Collection[str] = ()) -> "Marks":
        """For some figures of many requests. Only a sum is a lower bound for want of a part; a median is not."""
        return Marks(
            estimated=[key for key in (*sums, *others) if key in self.estimated],
            at_least=[key for key in sums if key in self.at_least or COUNT in self.at_least],
        )


def merged(marks: Iterable[Marks]) -> Marks:
    estimated, at_least = set[str](), set[str]()
    for each in marks:
        estimated.update(each.estimated)
        at_least.update(each.at_least)
    return Marks(estimated=sorted(estimated), at_least=sorted(at_least))


@dataclass(frozen=True, kw_only=True)
class Cost(Marks):
    time_lost: float | None = None

    def plus(self, other: "Cost") -> "Cost":
        parts = [each for each in (self.time_lost, other.time_lost) if each is not None]
        marks = merged((self, other))
        return Cost(time_lost=sum(parts) if parts else None, estimated=marks.estimated, at_least=marks.at_least)

    def told(self) -> "Cost":
        """That it cost at least nothing is no figure."""
        return self if self.time_lost or not self.at_least else Cost()


def is_estimate(name: str, values: Values) -> bool:
    """Whether a signal, such as request.depth, is listed in its group's `estimated`."""
    group, _, key = name.partition(".")
    return key in str(values.get(f"{group}.estimated", "")).split()
