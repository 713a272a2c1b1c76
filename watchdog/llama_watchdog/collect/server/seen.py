"""What polls have shown of a server, and what every kind of poller has in common."""

from abc import ABC, abstractmethod
from collections import deque
from dataclasses import dataclass, field, replace
from enum import Enum

from llama_watchdog.collect.server.connections import Connections
from llama_watchdog.collect.server.http import Endpoint
from llama_watchdog.model.evidence import CounterSample, SlotSample
from llama_watchdog.model.subjects import Values
from llama_watchdog.runtimes.front import LoadedModel
from llama_watchdog.runtimes.llama_server.endpoints import Props

BUSY_SHARE = 0.05  # of a core, where CPU time is all there is to go by
_MOST_WAITING = 1000


class Access(Enum):
    UNTRIED = "untried"
    OPEN = "open"
    OFF = "off"


@dataclass(frozen=True)
class Seen:
    """It is replaced whole, so that other threads can read it."""

    state: str | None = None
    up: bool | None = None
    connect_error: str | None = None
    foreign_reply: str | None = None
    key_refused_at: float | None = None
    unanswered_since: float | None = None
    props: Props | None = None
    model: Values = field(default_factory=dict)
    slots: Access = Access.UNTRIED
    metrics: Access = Access.UNTRIED
    live: Values = field(default_factory=dict)
    live_at: float = 0.0
    progress_at: float = 0.0


@dataclass(frozen=True)
class Listing:
    """A front's loaded models."""

    models: list[LoadedModel]
    asked_at: float


class BasePoller(ABC):
    """`poll` runs on one thread, so at most one request is ever in flight."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.interval = 2.0
        self.opted_in = self.log_gives_requests = False
        self.connections: Connections | None = None
        self.seen = Seen()
        self.worked_at = 0.0  # when it was last seen to have worked
        # For another thread to take:
        self.events: deque[Values] = deque(maxlen=_MOST_WAITING)
        self.slot_samples: deque[SlotSample] = deque(maxlen=_MOST_WAITING)
        self.counter_samples: deque[CounterSample] = deque(maxlen=_MOST_WAITING)

    @property
    def has_news(self) -> bool:
        return bool(self.events or self.slot_samples or (self.connections and self.connections.has_news))

    def wants_to_poll(self, connections: Connections) -> bool:
        """Between ticks, for what the connections have just shown. Their thread asks."""
        return False

    @abstractmethod
    def poll(self) -> None: ...

    @abstractmethod
    def is_at_rest(self) -> bool:
        """Whether another poll would show nothing new. Call it only between polls."""

    def set_key(self, api_key: str | None) -> None:
        if api_key != self.endpoint.api_key:
            self.endpoint.api_key = api_key
            self.seen = replace(self.seen, key_refused_at=None)
