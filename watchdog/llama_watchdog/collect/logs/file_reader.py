"""Follows a log file through rotation and truncation, and resumes from a bookmark."""

import contextlib
import hashlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from llama_watchdog.collect.logs.reader import Age, Reader
from llama_watchdog.model.bookmarks import Position

_CHUNK = 2**18
_TAIL = 512  # bytes before the position, by which a file is recognised under any name

# Reading all of a long log would push the model out of the page cache. Only its last start and its end matter.
_READ_WHOLE = 2**22
_LOOK_BACK = 2**26
_START_MARK = b"loading model"
_BEFORE_START, _AFTER_START = 2**16, 2**20


def _read_at(file: BinaryIO, start: int, length: int) -> bytes:
    file.seek(start)
    return file.read(length)


def _position(file: BinaryIO, offset: int) -> Position:
    start = max(0, offset - _TAIL)
    return {"offset": offset, "tail": hashlib.sha256(_read_at(file, start, offset - start)).hexdigest()[:16]}


def _holds(file: BinaryIO, position: Position) -> bool:
    return _position(file, position["offset"]) == position


def _chunks(file: BinaryIO, start: int, end: int, age: Age) -> Iterator[tuple[Age, bytes]]:
    while start < end and (data := _read_at(file, start, min(_CHUNK, end - start))):
        start += len(data)
        yield age, data


def _size(file: BinaryIO) -> int:
    return os.fstat(file.fileno()).st_size


def _open(path: Path) -> BinaryIO:
    if not stat.S_ISREG(path.stat().st_mode):
        raise OSError(0, "not a regular file")
    return path.open("rb", buffering=0)


def _gist(file: BinaryIO, end: int, age: Age) -> Iterator[tuple[Age, bytes]]:
    """The file up to `end`, leaving out the middle of a long one."""
    recent = end - _READ_WHOLE // 2
    if end > _READ_WHOLE:
        starts = range(recent - _CHUNK, max(0, recent - _LOOK_BACK), len(_START_MARK) - _CHUNK)
        found = ((start, _read_at(file, start, _CHUNK).rfind(_START_MARK)) for start in starts)
        mark = next((start + index for start, index in found if index >= 0), 0)
        yield from _chunks(file, max(0, mark - _BEFORE_START), min(mark + _AFTER_START, recent), age)
        if mark + _AFTER_START < recent:
            yield age, b"\nall slots are idle\n"  # ends the requests whose lines are left out
    yield from _chunks(file, recent if end > _READ_WHOLE else 0, end, age)


class FileReader(Reader):
    def __init__(self, path: Path, name: Path, bookmark: Position | None) -> None:
        """`path` may be a link under /proc. Rotated copies lie beside `name`."""
        self.position = bookmark
        self._path, self._name = path, name
        self._file: BinaryIO | None = None
        self._was_missing = False

    def read(self) -> Iterator[tuple[Age, bytes]]:
        try:
            yield from self._follow(self._file) if self._file else self._catch_up()
            self.problem = None
        except OSError as error:
            self._was_missing = isinstance(error, FileNotFoundError)
            self.problem = f"{self._name} cannot be read: {error.strerror}"

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _catch_up(self) -> Iterator[tuple[Age, bytes]]:
        file = self._file = _open(self._path)
        size, age = _size(file), Age.LIVE if self._was_missing else Age.BACKLOG
        self.written_at = os.fstat(file.fileno()).st_mtime
        if self.position is None:
            yield from _gist(file, size, age)
        elif _holds(file, self.position):
            yield from _gist(file, self.position["offset"], Age.SEEN)
            yield from _chunks(file, self.position["offset"], size, age)
        else:
            yield from self._rest_of_rotated(self.position, age, with_seen=True)
            yield from _chunks(file, _first_data(file), size, age)
        self.position = _position(file, size)

    def _follow(self, file: BinaryIO) -> Iterator[tuple[Age, bytes]]:
        position, status = self.position or _position(file, 0), os.fstat(file.fileno())
        self.written_at = status.st_mtime
        offset, size = position["offset"], status.st_size
        if not _holds(file, position):  # truncated, and perhaps grown again since
            yield from self._rest_of_rotated(position, Age.LIVE, with_seen=False)
            offset = _first_data(file)
        if size != offset or offset != position["offset"]:
            yield from _chunks(file, offset, size, Age.LIVE)
            self.position = _position(file, size)
        # A writer stays with its renamed file until it starts again, so the new file counts once it has lines.
        with contextlib.suppress(OSError):
            named = self._path.stat()
            if named.st_size and not os.path.samestat(named, status):
                self._file = _open(self._path)
                self.position = _position(self._file, 0)
                with file:
                    yield from _chunks(file, size, _size(file), Age.LIVE)
                yield from self._follow(self._file)

    def _rest_of_rotated(self, position: Position, age: Age, with_seen: bool) -> Iterator[tuple[Age, bytes]]:
        """The lines that went into a rotated copy before they were read."""
        with contextlib.suppress(OSError):
            siblings = (path for path in self._name.parent.iterdir() if path.name.startswith(self._name.stem))
            for path in siblings if position["offset"] else ():
                with contextlib.suppress(OSError), _open(path) as copy:
                    if _holds(copy, position):
                        yield from _gist(copy, position["offset"], Age.SEEN) if with_seen else ()
                        yield from _chunks(copy, position["offset"], _size(copy), age)
                        return
        yield age, b"\n"


def _first_data(file: BinaryIO) -> int:
    """A writer that does not append goes on at its old offset after a truncation, and leaves a hole."""
    try:
        return file.seek(0, getattr(os, "SEEK_DATA", os.SEEK_SET))
    except OSError:
        return 0
