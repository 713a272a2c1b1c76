"""A launcher that is a server itself: clients talk to its front, which starts a runner for each model."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from llama_watchdog.model.evidence import Framing
from llama_watchdog.model.subjects import Values


class Ask(Protocol):
    """Gets a path, or posts a body to it. Returns the reply's JSON, or None unless its status is 200."""

    def __call__(self, path: str, body: object = None) -> Any: ...


@dataclass(frozen=True)
class LoadedModel:
    id: str  # what clients ask for
    name: str
    version: str  # changes when the model is defined anew
    path: str  # as its runner's command line has it
    values: Values
    variables: tuple[str, ...]  # as in a Launch, and so is the next
    features: frozenset[str]

    def is_called(self, name: str) -> bool:
        return bool({name.lower(), f"{name.lower()}:latest"} & {self.id.lower(), self.name.lower()})


@dataclass(frozen=True)
class Timings:
    """The front's own account of a reply."""

    prompt_length: int
    cached_tokens: int | None  # None if it does not say
    generated_tokens: int
    prefill_time: float
    decode_time: float


class FrontApi(ABC):
    """Its methods raise ValueError, LookupError, TypeError or AttributeError on a reply of another shape."""

    completion_path: str
    how_to_load: str
    framing: Framing  # between the front and a runner

    @abstractmethod
    def version(self, ask: Ask) -> str: ...

    @abstractmethod
    def loaded(self, ask: Ask, options: Mapping[str, str] | None, before: Sequence[LoadedModel]) -> list[LoadedModel]:
        """Loads nothing, and keeps nothing loaded. `options` are the front's, if its environment can be read."""

    @abstractmethod
    def is_loading(self, ask_runner: Ask) -> bool: ...

    @abstractmethod
    def load_request(self, model: str) -> dict[str, object]: ...

    @abstractmethod
    def completion_request(self, model: LoadedModel, text: str, tokens: int) -> dict[str, object]:
        """Asks for a stream of JSON lines, and leaves the model loaded as it is."""

    @abstractmethod
    def timings(self, line: Mapping[str, Any]) -> Timings | None:
        """None for all but the last line of a stream."""
