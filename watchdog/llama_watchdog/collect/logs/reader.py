"""What the readers of a growing log have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from enum import Enum

from llama_watchdog.model.bookmarks import Position


class Age(Enum):
    SEEN = "before the bookmark"
    BACKLOG = "written before reading began"
    LIVE = "written since"


class Reader(ABC):
    position: Position | None  # how far the log has been read, to resume from
    problem: str | None = None
    written_at: float | None = None  # when the last line read was written, if that is known

    @abstractmethod
    def read(self) -> Iterator[tuple[Age, bytes]]:
        """What is new since the last call."""

    @abstractmethod
    def close(self) -> None: ...
