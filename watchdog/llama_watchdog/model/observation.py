"""What a feed yields, and the frame that rules judge once its signals have been derived."""

from dataclasses import dataclass, field
from typing import Literal

from llama_watchdog.gguf.sizing import ModelShape
from llama_watchdog.model.bookmarks import Bookmark
from llama_watchdog.model.evidence import Evidence, Relayed
from llama_watchdog.model.points import PastPoint, Point, Request
from llama_watchdog.model.subjects import Side, Subject, Values

_KEPT_WHEN_GONE = ("server.name", "server.url", "server.configured", "server.local", "server.launcher", "server.gpus")


def when_gone(server: Values) -> Values:
    """What stands for a server that has ended, beside its last requests and events."""
    return {name: server[name] for name in _KEPT_WHEN_GONE if name in server} | {"server.state": "down"}


@dataclass(frozen=True)
class Frame:
    """All that is known at one moment. A subject or signal that it lacks is unknown."""

    time: float  # wall clock, used only as a label
    elapsed: float  # seconds watched since the frame before: timers add these up, so clock steps cannot move them
    values: dict[Subject, Values]
    points: list[Point] = field(default_factory=list)
    past: list[PastPoint] = field(default_factory=list)  # which no rule sees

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
    evidence: list[Evidence] = field(default_factory=list)  # of requests, which the join adds to the points
    relayed: list[Relayed] = field(default_factory=list)  # more of that, from `trace`
    baselines: list[Request] = field(default_factory=list)  # a recording's: what its requests were held against
    bookmarks: dict[str, Bookmark] = field(default_factory=dict)  # how far each log has been read
    blind_spots: list[BlindSpot] = field(default_factory=list)
    launches: dict[Subject, Launch] = field(default_factory=dict)
    models: dict[Subject, ModelShape] = field(default_factory=dict)
    gpu_use: dict[Subject, GpuUse] = field(default_factory=dict)
    process_use: dict[int, ProcessUse] = field(default_factory=dict)  # Windows's, over all NVIDIA cards
    last_readings: dict[Subject, tuple[float, Values]] = field(default_factory=dict)  # each GPU's, with its time
    former_setups: dict[Subject, str] = field(default_factory=dict)  # server.setup as database schema 4 had it
    bandwidths: dict[str, float] = field(default_factory=dict)  # the owner's figures, by the name of a card or `cpu`
    time: float = 0.0  # this and the next are as in a frame
    elapsed: float = 0.0
    clock: float = 0.0  # the same moment, as the evidence counts time
    is_last: bool = False  # nothing more will come
    is_derived: bool = False  # the history keeps frames, whose derived signals must not be derived again

    @property
    def gpus(self) -> dict[Subject, Values]:
        return {subject: values for subject, values in self.values.items() if subject.startswith(Side.GPU)}

    def add(self, other: "Observation") -> None:
        for subject, values in other.values.items():
            self.values.setdefault(subject, {}).update(values)
        self.points += other.points
        self.past += other.past
        self.evidence += other.evidence
        self.bookmarks |= other.bookmarks
        self.blind_spots += other.blind_spots
        self.launches |= other.launches
        self.models |= other.models
        self.gpu_use |= other.gpu_use
        self.process_use |= other.process_use
        self.last_readings |= other.last_readings
        self.former_setups |= other.former_setups
