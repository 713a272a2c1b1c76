"""What a probe has measured, and what it has left out."""

from dataclasses import dataclass, field
from enum import StrEnum

from llama_watchdog.model.points import Request
from llama_watchdog.model.subjects import Subject, known

_FEWEST_FOR_A_RATE = 4


class Step(StrEnum):
    WARM_UP = "warm-up"
    SHORT = "short"
    LONG = "long"
    REPEAT = "repeat"
    DEPTH = "depth"
    RECHECK = "recheck"
    SUSTAINED = "sustained"


@dataclass(frozen=True)
class Measurement:
    """One finished request. Counts and the two phases' times are the server's own; the moments are ours."""

    step: Step
    began: float  # monotonic, as are the next two
    first_token: float
    ended: float
    prompt_tokens: int  # without the cached ones
    cached_tokens: int
    generated_tokens: int
    prefill_time: float
    decode_time: float
    prefill_rate: float
    decode_rate: float
    estimated: str | None = None

    @property
    def prompt_length(self) -> int:
        return self.prompt_tokens + self.cached_tokens

    @property
    def depth(self) -> int:
        return self.prompt_length + self.generated_tokens - 1  # as in the log: the last token never enters the context

    def request(self, server: Subject, alone: bool | None) -> Request:
        keys = ("prompt_tokens", "cached_tokens", "generated_tokens", "prefill_time", "decode_time", "prefill_rate")
        duration = self.ended - self.began
        values = {key: getattr(self, key) for key in (*keys, "decode_rate", "depth", "step", "estimated")} | {
            "alone": alone,
            "duration": duration,
            "first_token_time": self.first_token - self.began,
            "overhead": max(0.0, duration - self.prefill_time - self.decode_time),
        }
        if self.generated_tokens < _FEWEST_FOR_A_RATE:  # a front cannot make a model write on
            del values["decode_rate"]
        return Request(server, known({f"request.{key}": value for key, value in values.items()}))


@dataclass
class Outcome:
    measurements: list[Measurement] = field(default_factory=list)
    skipped: dict[Step, str] = field(default_factory=dict)  # why each was left out, or cut short
    cancelled: Step | None = None  # the one that was in flight when the budget ran out
    error: str | None = None
    interrupted: bool = False
