"""How far each log has been read. The store keeps a position as JSON."""

from typing import TypedDict


class Position(TypedDict, total=False):
    """A file has the first two keys, the journal and Docker the last two, and an HTTP stream none."""

    offset: int
    tail: str  # a digest of the bytes before the offset
    time: float  # the last line's timestamp
    lines: int  # how many lines had that timestamp


class Bookmark(TypedDict):
    time: float  # until when the log was watched
    position: Position
