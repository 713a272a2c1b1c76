"""What `tune` starts from, and what it finds."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from llama_watchdog.model.observation import Launch

Changes = dict[str, str]  # to the owner's settings, by the keys of llama-server's table of flags
Verdict = Literal["faster", "same", "unconfirmed"]


@dataclass(frozen=True)
class Command:
    """All that it takes to start a server again."""

    launch: Launch
    model: str | None = None
    folder: str | None = None
    variables: dict[str, str] = field(default_factory=dict)


class Workload(NamedTuple):
    """The usual request, in tokens."""

    name: str
    prompt: float  # the mean, as is the reply
    reply: float
    read_at_once: float  # the size of the prompt that the usual token is read in
    depth: float  # at which the usual token is written
    is_parallel: bool = False

    def seconds(self, rates: "Rates") -> float:
        return self.prompt / rates.prefill_rate + self.reply / rates.decode_rate


class Rates(NamedTuple):
    prefill_rate: float
    decode_rate: float


@dataclass(frozen=True)
class Trial:
    """One start of a server."""

    settings: Changes
    flags: str  # the same, as this build takes them
    stage: str  # search, final, or offer
    rates: Rates | None
    error: str | None = None
    is_void: bool = False  # heat or other work has spoiled it, so it says nothing of its settings


@dataclass(frozen=True)
class Offer:
    """Faster still, at a cost in quality."""

    command: list[str] | None
    where: str | None
    flags: str
    speedup: float


@dataclass(frozen=True)
class Tuning:
    time: float
    model: str
    verdict: Verdict
    settings: Changes
    flags: str
    command: list[str] | None  # None for a launcher whose owner writes no command
    is_for_a_unit: bool
    where: str | None
    before: Rates | None  # None if it does not start
    after: Rates
    speedup: float | None  # of the workload
    workload: Workload
    trials: list[Trial]
    offer: Offer | None
    stopped: str | None  # why it ended before it was through
    notes: list[str]
    elapsed: float
