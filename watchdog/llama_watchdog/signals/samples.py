"""What sources hand on: one frame for each moment, with every subject's readings."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal

from llama_watchdog.signals.units import Value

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


@dataclass(frozen=True, slots=True)
class Point:
    """One finished request, or one event."""

    subject: Subject
    values: Values
    is_request: bool = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "is_request", not next(iter(self.values), "").startswith("event."))


@dataclass(frozen=True)
class PastPoint:
    """One that a log shows to have happened while nobody watched. It is too late to raise an alert for it."""

    time: float
    point: Point
    is_new: bool  # false if it may be in the history already


@dataclass(frozen=True)
class Frame:
    """All that is known at one moment. A subject or signal that it lacks is unknown."""

    time: float  # wall clock, used only as a label
    elapsed: float  # seconds watched since the frame before: timers add these up, so clock steps cannot move them
    values: dict[Subject, Values]
    points: list[Point] = field(default_factory=list)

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
    """One round of all sources: the frame's contents, and the facts around them that are not signals."""

    values: dict[Subject, Values] = field(default_factory=dict)
    points: list[Point] = field(default_factory=list)
    past: list[PastPoint] = field(default_factory=list)
    bookmarks: dict[str, dict[str, Any]] = field(default_factory=dict)  # how far each log has been read
    blind_spots: list[BlindSpot] = field(default_factory=list)
    launches: dict[Subject, Launch] = field(default_factory=dict)
    models: dict[Subject, Any] = field(default_factory=dict)  # a ModelShape, which this layer cannot name
    gpu_use: dict[Subject, GpuUse] = field(default_factory=dict)
    process_use: dict[int, ProcessUse] = field(default_factory=dict)  # over all GPUs, where only that is known
    last_readings: dict[Subject, tuple[float, Values]] = field(default_factory=dict)  # each GPU's, with its time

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
