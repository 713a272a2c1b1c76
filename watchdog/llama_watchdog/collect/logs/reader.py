"""What the readers of a growing log have in common."""

from collections.abc import Iterator
from enum import Enum
from typing import Protocol

from llama_watchdog.model.bookmarks import Position


class Age(Enum):
    SEEN = "before the bookmark"
    BACKLOG = "written before reading began"
    LIVE = "written since"


class Reader(Protocol):
    position: Position | None  # how far the log has been read, to resume from
    problem: str | None
    written_at: float | None  # when the last line read was written, if not just now

    def read(self) -> Iterator[tuple[Age, bytes]]:
        """What is new since the last call."""

    def close(self) -> None: ...
