"""The log that `watchdogctl run` keeps: the parser's own words, in a ring of fixed size that any program may read.

The file is an index and its blocks. The index has the number that each block got when it was begun, or 0.
"""

import contextlib
import os
import struct
import sys
import tempfile
from collections import deque
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

import psutil

from llama_watchdog.collect.logs.reader import Age, Reader
from llama_watchdog.model.bookmarks import Position
from llama_watchdog.runtimes.log.lines import LineSplitter
from llama_watchdog.runtimes.log.matcher import Line, Matcher

NAME = "llama-watchdog-run"
_BLOCKS, _BLOCK = 64, 2**16
_INDEX = struct.Struct(f"<{_BLOCKS}Q")
_OF_A_LOAD = frozenset(["build", "loading", "buffer", "ready", "listening"])


def create_file() -> tuple[BinaryIO, str]:
    """The file, and its path for a process that inherits it. On Linux it is in memory, and ends with its last user."""
    if sys.platform == "linux" and hasattr(os, "memfd_create"):
        descriptor = os.memfd_create(NAME, 0)
        os.fchmod(descriptor, 0o600)
        return os.fdopen(descriptor, "r+b", buffering=0), f"/proc/self/fd/{descriptor}"
    _remove_leftovers()
    descriptor, path = tempfile.mkstemp(prefix=f"{NAME}.{os.getpid()}.")
    return os.fdopen(descriptor, "r+b", buffering=0), path


def _remove_leftovers() -> None:
    """Of runs that were killed, or whose file Windows would not delete while the daemon had it open."""
    for path in Path(tempfile.gettempdir()).glob(f"{NAME}.*.*"):
        with contextlib.suppress(OSError, ValueError):
            if not psutil.pid_exists(int(path.name.split(".")[1])):
                path.unlink()


class Keeper:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._splitter, self._matcher = LineSplitter(), Matcher()
        self._numbers = [0] * _BLOCKS
        self._loads: deque[int] = deque(maxlen=_BLOCKS // 2)  # the blocks that outlast the others, as the first does
        self._block, self._used = 0, 0
        self._has_started = False
        self._begin(0)

    def take(self, output: bytes) -> bool:
        """Returns whether the server has got through its start."""
        now = f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S.%f}"
        for line in self._matcher.match(self._splitter.feed(output)):
            text = f"{now} {_matched_words(line)}\n".encode()
            if self._used + len(text) > _BLOCK:
                spare = (block for block in range(1, _BLOCKS) if block not in self._loads)
                self._begin(min(spare, key=self._numbers.__getitem__))
            if line.kind in _OF_A_LOAD and self._block not in self._loads:
                self._loads.append(self._block)
            self._write(_INDEX.size + self._block * _BLOCK + self._used, text)
            self._used += len(text)
            self._has_started = self._has_started or line.kind in ("ready", "listening")
        return self._has_started

    def _begin(self, block: int) -> None:
        """The block has no number while it is wiped, so that no reader takes it for the old one or the new."""
        number, self._numbers[block] = max(self._numbers) + 1, 0
        self._write(0, _INDEX.pack(*self._numbers))
        self._write(_INDEX.size + block * _BLOCK, bytes(_BLOCK))
        self._numbers[block], self._block, self._used = number, block, 0
        self._write(0, _INDEX.pack(*self._numbers))

    def _write(self, start: int, data: bytes) -> None:
        self._file.seek(start)
        self._file.write(data)


def _matched_words(line: Line) -> str:
    """Nothing else of a line is kept but a router's tag, since at debug level anything else may be a prompt."""
    wrapper = line.wrapper
    port = line.match.string[wrapper.stream] if wrapper.stream and wrapper.runtime else None
    return f"[{port}] {line.match[0]}" if port else line.match[0]


class KeptReader(Reader):
    def __init__(self, path: Path, bookmark: Position | None, of_unit: Reader | None = None) -> None:
        """`of_unit` gives systemd's lines, which alone tell that an idle server was killed."""
        self.position = bookmark
        self._path, self._of_unit = path, of_unit
        self._file: BinaryIO | None = None
        self._offset = 0  # as if no block had ever been used again

    def read(self) -> Iterator[tuple[Age, bytes]]:
        try:
            yield from self._follow(self._file) if self._file else self._catch_up()
            self.position, self.problem = {"offset": self._offset}, None
        except (OSError, struct.error):
            self.problem = "what `watchdogctl run` keeps of it cannot be read"
        if self._of_unit:
            yield from ((age, line) for age, line in self._of_unit.read() if age == Age.LIVE)

    def close(self) -> None:
        for each in (self._file, self._of_unit):
            if each:
                each.close()

    def _catch_up(self) -> Iterator[tuple[Age, bytes]]:
        file = self._file = self._path.open("rb", buffering=0)
        bookmark = self.position.get("offset", 0) if self.position else 0
        for start, data in self._new_lines(file):
            seen, self.written_at = max(0, bookmark - start), _written_at(data)
            yield from ((age, part) for age, part in ((Age.SEEN, data[:seen]), (Age.BACKLOG, data[seen:])) if part)

    def _follow(self, file: BinaryIO) -> Iterator[tuple[Age, bytes]]:
        for _, data in self._new_lines(file):
            self.written_at = _written_at(data)
            yield Age.LIVE, data

    def _new_lines(self, file: BinaryIO) -> Iterator[tuple[int, bytes]]:
        first = max(1, self._offset // _BLOCK)
        for number, block in sorted((number, block) for block, number in enumerate(_index(file)) if number >= first):
            used = max(0, self._offset - number * _BLOCK)
            file.seek(_INDEX.size + block * _BLOCK + used)
            data = file.read(_BLOCK - used).partition(b"\0")[0]
            data = data[: data.rfind(b"\n") + 1]
            if data and _index(file)[block] == number:
                self._offset = number * _BLOCK + used + len(data)
                yield self._offset - len(data), data


def _written_at(lines: bytes) -> float | None:
    stamp = b" ".join(lines[lines.rfind(b"\n", 0, -1) + 1 :].split(b" ", 2)[:2])
    with contextlib.suppress(ValueError):
        return datetime.fromisoformat(stamp.decode()).replace(tzinfo=UTC).timestamp()
    return None


def _index(file: BinaryIO) -> tuple[int, ...]:
    file.seek(0)
    return _INDEX.unpack(file.read(_INDEX.size))
