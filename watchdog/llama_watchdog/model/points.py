"""What happens at one moment, as against a reading that stands: a finished request, or an event."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import ClassVar, NamedTuple

from llama_watchdog.model.clients import client_of
from llama_watchdog.model.subjects import Subject, Values, name_of
from llama_watchdog.model.units import Value

TOKENS_OF = {"prefill": "request.prompt_tokens", "decode": "request.generated_tokens"}
# The fewest tokens of each phase whose rate says something about speed: over fewer, fixed costs swamp it.
FOR_PLOTS = {"prefill": 64, "decode": 16}
FOR_FIGURES = {"prefill": 256, "decode": 16}
_FOR_COMPARING = {"prefill": 2048, "decode": 16}
BYTES_A_TOKEN = 4  # of English, roughly
TOO_LONG = "its prompt was longer than the context"  # a request.failure


class CacheLoss(StrEnum):
    """Why a prompt was read again."""

    CHANGED = "changed"  # its client changed the text
    UNUSED = "unused"  # the server had the text, and could not use it
    DISPLACED = "displaced"  # another request pushed the chat out
    TOO_LARGE = "too_large"  # the same, since the chat is larger than the prompt cache in RAM
    CONTEXT = "context"  # the context is full, and old messages were dropped


@dataclass(frozen=True, slots=True)
class Point:
    subject: Subject
    values: Values
    is_request: ClassVar[bool] = False


@dataclass(frozen=True, slots=True)
class Event(Point):
    """Its values are event.* signals."""


class Variant(NamedTuple):
    """What a model ran with."""

    build: str | None
    driver: str | None
    flags: tuple[tuple[str, Value], ...]  # signals and their values


class Speed(NamedTuple):
    phase: str
    depth: float  # in the middle of the phase
    rate: float
    tokens: float


@dataclass(frozen=True, slots=True)
class Request(Point):
    """Its values are request.* signals."""

    time: float = 0.0  # when it ended
    model: str | None = None
    variant: Variant | None = None
    id: int | None = None  # its row in the history, or its place in a log or a recording
    setup: str | None = None  # its server's server.setup
    is_request: ClassVar[bool] = True

    def number(self, key: str) -> float:
        """A signal, named without its prefix. Unknown counts as 0."""
        return float(self.values.get(f"request.{key}", 0))

    @property
    def model_or_server(self) -> str:
        return self.model or name_of(self.subject)

    @property
    def client(self) -> str:
        return client_of(self.values)

    @property
    def estimated(self) -> list[str]:
        """The keys of its signals that are estimates."""
        return str(self.values.get("request.estimated", "")).split()

    @property
    def generates(self) -> bool:
        return self.values.get("request.kind", "completion") == "completion"

    def tokens(self, phase: str) -> float:
        return float(self.values.get(TOKENS_OF[phase], 0))

    def rate(self, phase: str, fewest: dict[str, int] = FOR_FIGURES) -> float | None:
        """None if it ran over too few tokens. Where there is no count, the rate was seen over a whole interval."""
        is_long_enough = TOKENS_OF[phase] not in self.values or self.tokens(phase) >= fewest[phase]
        return (self.number(f"{phase}_rate") or None) if is_long_enough else None

    @property
    def rough_depth(self) -> float:
        """Its depth, or a guess from its size. That may be a third off, so it only picks requests that are alike."""
        guess = self.number("size") / BYTES_A_TOKEN + self.tokens("decode") if self.number("size") else 0.0
        return self.number("depth") or guess

    def speeds(self, fewest: dict[str, int], roughly: bool = False) -> Iterator[Speed]:
        """The speed of each phase that is long enough, if the request's depth is known."""
        end = self.rough_depth if roughly else self.number("depth")
        for phase in ("decode", "prefill"):
            if end > 0 and (rate := self.rate(phase, fewest)):
                yield Speed(phase, end - self.tokens(phase) / 2, rate, self.tokens(phase))
            end -= self.tokens(phase)

    def comparable_speeds(self, roughly: bool = False) -> list[Speed]:
        """The speeds that can be held against another request's: counted, long, and with the server to itself.

        `roughly` admits those whose depth is unknown, and a reply's speed that is an estimate.
        """
        speeds = self.speeds(_FOR_COMPARING, roughly) if self.values.get("request.alone") is True else ()
        guessed = [key for key in self.estimated if not (roughly and key == "decode_rate")]
        return [each for each in speeds if each.tokens and each.rate > 0 and f"{each.phase}_rate" not in guessed]

    @property
    def tokens_per_step(self) -> float | None:
        """Each step yields one token of its own, and the drafted ones that it accepts."""
        steps = self.tokens("decode") - self.number("accepted_tokens")
        return round(self.tokens("decode") / steps, 2) if steps > 0 and self.number("drafted_tokens") else None

    @property
    def repeat_time(self) -> float | None:
        """The seconds that went into reading tokens which the server had read before."""
        rate = self.rate("prefill")
        return self.number("repeated_tokens") / rate if rate and "request.repeated_tokens" in self.values else None


@dataclass(frozen=True)
class PastPoint:
    """A point that a log shows to have happened while nobody watched. It is too late to raise an alert for it."""

    time: float
    point: Point
    is_new: bool  # false if it may be in the history already


def point_of(subject: Subject, values: Values) -> Point:
    """An event or a request, by its signals."""
    return (Event if next(iter(values), "").startswith("event.") else Request)(subject, values)
