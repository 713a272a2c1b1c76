"""The words that all layers share: subjects, their readings, and severities."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import ClassVar, Literal, NamedTuple

from llama_watchdog.gguf.sizing import ModelShape
from llama_watchdog.model.bookmarks import Bookmark
from llama_watchdog.model.units import Value

# Signal name to value. A signal that is unknown is left out.
Values = dict[str, Value]
# "host", "gpu:UUID" or "server:NAME".
Subject = str

HOST: Subject = "host"


class Side(StrEnum):
    HOST = "host"
    GPU = "gpu"
    SERVER = "server"


class Severity(StrEnum):
    INFO = "info"
    WARNING = "warning"
    CRITICAL = "critical"

    @property
    def rank(self) -> int:
        return _SEVERITY_RANKS[self]


_SEVERITY_RANKS = {severity: rank for rank, severity in enumerate(Severity)}


def subject_of(side: Side, name: str) -> Subject:
    return HOST if side == Side.HOST else f"{side}:{name}"


def name_of(subject: Subject) -> str:
    return subject.partition(":")[2] or subject


def known(values: Mapping[str, Value | None]) -> Values:
    return {name: value for name, value in values.items() if value is not None}


def digest(*parts: object) -> str:
    """A short name for a set of values, such as server.setup."""
    return hashlib.blake2s(repr(parts).encode(), digest_size=6).hexdigest()


TOKENS_OF = {"prefill": "request.prompt_tokens", "decode": "request.generated_tokens"}
# The fewest tokens of each phase whose rate says something about speed: over fewer, fixed costs swamp it.
FOR_PLOTS = {"prefill": 64, "decode": 16}
FOR_FIGURES = {"prefill": 256, "decode": 16}
_FOR_COMPARING = {"prefill": 2048, "decode": 16}


@dataclass(frozen=True, slots=True)
class Point:
    subject: Subject
    values: Values
    is_request: ClassVar[bool] = False


@dataclass(frozen=True, slots=True)
class Event(Point):
    """Its values are event.* signals."""


class Speed(NamedTuple):
    phase: str
    depth: float  # in the middle of the phase
    rate: float
    tokens: float


@dataclass(frozen=True, slots=True)
class Request(Point):
    """Its values are request.* signals."""

    # Sources leave these two out. The pipeline and the history fill them in.
    time: float = 0.0
    model: str | None = None
    is_request: ClassVar[bool] = True

    def number(self, key: str) -> float:
        """A signal, named without its prefix. Unknown counts as 0."""
        return float(self.values.get(f"request.{key}", 0))

    def tokens(self, phase: str) -> float:
        return float(self.values.get(TOKENS_OF[phase], 0))

    def rate(self, phase: str, fewest: dict[str, int] = FOR_FIGURES) -> float | None:
        """None if it ran over too few tokens. Where there is no count, the rate was seen over a whole interval."""
        is_long_enough = TOKENS_OF[phase] not in self.values or self.tokens(phase) >= fewest[phase]
        return (self.number(f"{phase}_rate") or None) if is_long_enough else None

    def speeds(self, fewest: dict[str, int]) -> Iterator[Speed]:
        """The speed of each phase that is long enough, if the request's depth is known."""
        end = self.number("depth")
        for phase in ("decode", "prefill"):
            if end > 0 and (rate := self.rate(phase, fewest)):
                yield Speed(phase, end - self.tokens(phase) / 2, rate, self.tokens(phase))
            end -= self.tokens(phase)

    def comparable_speeds(self) -> list[Speed]:
        """The speeds that can be held against another request's: counted, long, and with the server to itself."""
        speeds = self.speeds(_FOR_COMPARING) if self.values.get("request.alone") is True else ()
        return [speed for speed in speeds if speed.tokens and speed.rate > 0]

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


@dataclass(frozen=True)
class Frame:
    """All that is known at one moment. A subject or signal that it lacks is unknown."""

    time: float  # wall clock, used only as a label
    elapsed: float  # seconds watched since the frame before: timers add these up, so clock steps cannot move them
    values: dict[Subject, Values]
    points: list[Point] = field(default_factory=list)

    @property
    def requests(self) -> list[Request]:
        return [point for point in self.points if isinstance(point, Request)]

    def subjects(self, side: Side) -> list[Subject]:
        return [subject for subject in self.values if subject.startswith(side)]


@dataclass(frozen=True)
class BlindSpot:
    """Something that cannot be seen, and how the owner can make it visible."""

    subject: Subject
    problem: str
    fix: str
    signals: tuple[str, ...] = ()  # names, or prefixes that end in a dot
    used_to_work: bool | None = None  # given where a source fails, and not where it is merely absent


@dataclass(frozen=True)
class Home:
    """Where a server's command line is written down."""

    kind: Literal["user unit", "system unit", "container"]
    name: str


@dataclass(frozen=True)
class Launch:
    """How a server was started, for wording a fix as a command."""

    argv: tuple[str, ...]  # secrets are masked
    features: frozenset[str] | None = None  # what its build accepts; None until it has answered
    launcher: str = "direct"
    home: Home | None = None
    slots: int = 1
    variables: tuple[str, ...] = ()  # the names of those that it takes settings from


@dataclass(frozen=True)
class ProcessUse:
    """What one process takes of a GPU, as far as its driver tells."""

    name: str
    vram: float | None
    shared: float | None = None  # host memory that it has mapped for the GPU
    spill: float | None = None  # what it wants in VRAM and has elsewhere
    utilization: float | None = None
    backend: str | None = None


@dataclass(frozen=True)
class GpuUse:
    processes: dict[int, ProcessUse]
    is_complete: bool  # false if the GPU may hold processes that it does not list, or lists under other pids
    taken_for: frozenset[int]  # the servers that had loaded when the list was made


@dataclass
class Observation:
    """What a feed saw at one moment: plain data, before anything is derived from it."""

    values: dict[Subject, Values] = field(default_factory=dict)
    points: list[Point] = field(default_factory=list)
    past: list[PastPoint] = field(default_factory=list)
    bookmarks: dict[str, Bookmark] = field(default_factory=dict)  # how far each log has been read
    blind_spots: list[BlindSpot] = field(default_factory=list)
    launches: dict[Subject, Launch] = field(default_factory=dict)
    models: dict[Subject, ModelShape] = field(default_factory=dict)
    gpu_use: dict[Subject, GpuUse] = field(default_factory=dict)
    process_use: dict[int, ProcessUse] = field(default_factory=dict)  # over all GPUs, where only that is known
    last_readings: dict[Subject, tuple[float, Values]] = field(default_factory=dict)  # each GPU's, with its time
    former_setups: dict[Subject, str] = field(default_factory=dict)  # server.setup as database schema 4 had it
    time: float = 0.0  # this and the next are as in a frame
    elapsed: float = 0.0
    is_derived: bool = False  # the history keeps frames, whose derived signals must not be derived again

    def add(self, other: "Observation") -> None:
        for subject, values in other.values.items():
            self.values.setdefault(subject, {}).update(values)
        self.points += other.points
        self.past += other.past
        self.bookmarks |= other.bookmarks
        self.blind_spots += other.blind_spots
        self.launches |= other.launches
        self.models |= other.models
        self.gpu_use |= other.gpu_use
        self.process_use |= other.process_use
        self.last_readings |= other.last_readings
        self.former_setups |= other.former_setups
