"""Finds the table's row for each line. Logs repeat a few hundred shapes, and the table is searched once for each."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

from llama_watchdog.model.wording import printable, shortened
from llama_watchdog.runtimes.log import wrappers
from llama_watchdog.runtimes.log.index import index_of
from llama_watchdog.runtimes.log.lines import KEPT_OF_A_LINE
from llama_watchdog.runtimes.log.patterns import ECHO_ENDS, OTHER, Pattern, all_patterns
from llama_watchdog.runtimes.log.wrappers import Wrapper

_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"000000000")
_MOST_SHAPES = 8192
# Each request lists the whole prompt cache, whose addresses would make for new shapes without end.
_CACHED_PROMPT = b":    - prompt "
_LONGEST_ECHO = 5000  # lines, in case its end is never logged
_DECIMAL_COMMA = re.compile(r"(?<=\d),(?=\d)")


@dataclass(slots=True)
class Line:
    number: int
    kind: str
    match: re.Match[str]
    fields: dict[str, str | None]
    wrapper: Wrapper
    pattern: Pattern

    def text(self, group: str) -> str | None:
        return self.fields.get(group)

    def words(self, group: str) -> str:
        """A group's text with single spaces. Empty if the line lacks the group."""
        return " ".join((self.text(group) or "").split())

    def value(self, group: str) -> float | None:
        text = self.text(group)
        if text is None or "n" in text:  # nan and inf
            return None
        number = float(text.replace(",", "."))
        return number if math.isfinite(number) else None

    def count(self, group: str) -> float:
        """A whole number that the row always has."""
        return float(self.match[group])

    @property
    def quote(self) -> str:
        """The matched words alone, in one spelling however the log was saved."""
        words = " ".join(self.match[0].split()).partition(" | tid=")[0]
        if self.kind == "command":
            return "starting llama server"  # its command line could hold a key
        return printable(shortened(_DECIMAL_COMMA.sub(".", words), 200))


@dataclass(frozen=True, slots=True)
class _Shape:
    pattern: Pattern | None = None
    start: int = 0
    wrapper: Wrapper | None = None
    json_start: int | None = None


@dataclass(slots=True)
class _Echo:
    """A client's text, which the server prints back."""

    end: bytes
    tag: bytes  # of that server's lines, in a log that several share
    lines_left: int = _LONGEST_ECHO


_NOTHING = _Shape()
_OTHER = _Shape(OTHER)  # llama.cpp's own, and of no interest


class Matcher:
    def __init__(self) -> None:
        self.lines_read = 0
        self.is_llama_log = False
        self._shapes: dict[bytes, _Shape] = {}
        self._patterns = all_patterns()
        self._index = index_of(tuple(pattern.text for pattern in self._patterns))
        self._in_text = False
        self._echo: _Echo | None = None

    def match(self, lines: list[bytes]) -> Iterator[Line]:
        shapes, number = self._shapes, self.lines_read
        self.lines_read += len(lines)
        for raw in lines:
            number += 1
            if self._echo and self._is_echoed(raw, self._echo):
                continue
            if raw.find(_CACHED_PROMPT) > 0:  # `in` would first try it as a byte's value
                continue
            key = raw.translate(_DIGITS_TO_ZERO)
            shape = shapes.get(key) or self._learn(key)
            if shape is _OTHER:
                self._in_text = False
            elif shape is not _NOTHING and (line := self._line(number, raw, shape)):
                yield line

    def _is_echoed(self, raw: bytes, echo: _Echo) -> bool:
        is_its_own = echo.tag in raw
        echo.lines_left -= 1
        if not echo.lines_left or (is_its_own and echo.end in raw):
            self._echo = None
        return is_its_own

    def _line(self, number: int, raw: bytes, shape: _Shape) -> Line | None:
        while shape.json_start is not None:
            raw = raw[: shape.json_start] + wrappers.json_as_text(raw[shape.json_start :])
            key = raw.translate(_DIGITS_TO_ZERO)
            shape = self._shapes.get(key) or self._learn(key)
        if shape.pattern is None or shape.wrapper is None:
            self._in_text = self._in_text and shape is not _OTHER
            return None
        kind = shape.pattern.row.kind
        if kind in ECHO_ENDS:
            self._echo = _Echo(ECHO_ENDS[kind], raw[shape.wrapper.stream] if shape.wrapper.stream else b"")
            return None
        if self._in_text and shape.pattern.row.generic and not shape.wrapper.uptime:
            return None
        self._in_text = kind == "text_begins"
        if self._in_text:
            return None
        match = shape.pattern.regex.match(raw[:KEPT_OF_A_LINE].decode(errors="replace"), shape.start)
        return Line(number, kind, match, match.groupdict(), shape.wrapper, shape.pattern) if match else None

    def _learn(self, key: bytes) -> _Shape:
        shape = self._classify(key)
        if shape.pattern and not shape.pattern.row.generic and shape.pattern.row.kind != "text_begins":
            self.is_llama_log = True
        if len(key) <= KEPT_OF_A_LINE and shape is not _NOTHING:  # other programs' lines have shapes without end
            if len(self._shapes) >= _MOST_SHAPES:
                self._shapes.clear()
            self._shapes[key] = shape
        return shape

    def _classify(self, key: bytes) -> _Shape:
        if (start := wrappers.json_record_start(key)) is not None:
            return _Shape(json_start=start)
        if not (candidates := self._index.candidates(key[:KEPT_OF_A_LINE])):
            return _NOTHING
        text = key[:KEPT_OF_A_LINE].decode(errors="replace")
        for pattern in map(self._patterns.__getitem__, candidates):
            if (match := pattern.regex.search(text)) and (wrapper := wrappers.read_wrapper(text, match.start())):
                return _OTHER if pattern is OTHER else _Shape(pattern, match.start(), wrapper)
        return _NOTHING
