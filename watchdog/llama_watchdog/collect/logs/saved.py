"""Reads a saved log as UTF-8 chunks, whether it is gzipped, UTF-16 or piped in."""

import codecs
import gzip
import io
import itertools
import json
import re
import zlib
from collections.abc import Callable, Iterator
from typing import BinaryIO, cast

CHUNK = 2**18

_OTHER_FORMATS = {
    b"GGUF": "a model file",
    b"PK\x03\x04": "a zip archive; unpack it first",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; pipe it in with zstdcat",
    b"\xfd7zXZ": "compressed with xz; pipe it in with xzcat",
    b"BZh9": "compressed with bzip2; pipe it in with bzcat",
    b"LPKSHHRH": "a journal file; pipe in what journalctl --file prints",
}
_CONTROL = re.compile(r"[\x00-\x07\x0b\x0e-\x1a\x1c-\x1f]")  # but for white space, backspace and escape
# A log that was truncated under its writer has a run of zeros. Taken in fours, so that UTF-16 keeps its alignment.
_HOLE = re.compile(rb"(?:\0{4}){2,}+")


class NotTextError(Exception):
    pass


class LogFile:
    def __init__(self, file: BinaryIO, on_read: Callable[[int], None]) -> None:
        self.is_damaged = False
        self._file = file
        self._on_read = on_read

    def chunks(self) -> Iterator[bytes]:
        chunks = self._unpacked()
        first = next(chunks, b"")
        head = _HOLE.sub(b"", first)[:8192]
        encoding = json.detect_encoding(head)  # by its first bytes: a log's colour codes mislead statistical detectors
        _refuse_binary(head, encoding)
        for text in codecs.iterdecode(itertools.chain([first], chunks), encoding, "replace"):
            yield text.encode(errors="replace")

    def _unpacked(self) -> Iterator[bytes]:
        raw, reported = io.BufferedReader(cast(io.RawIOBase, self._file)), 0  # a pipe can be peeked at, not rewound
        with gzip.open(raw) if raw.peek().startswith(b"\x1f\x8b") else raw as file:
            try:
                while chunk := file.read1(CHUNK):  # `read` would drop what it had unpacked before the damage
                    position = raw.tell() if raw.seekable() else 0
                    self._on_read(position - reported)
                    reported = position
                    yield chunk
            except (EOFError, gzip.BadGzipFile, zlib.error):
                self.is_damaged = True


def _refuse_binary(head: bytes, encoding: str) -> None:
    for magic, what in _OTHER_FORMATS.items():
        if head.startswith(magic):
            raise NotTextError(f"this is {what}")
    text = head.decode(encoding, "replace")
    if len(_CONTROL.findall(text)) > 0.05 * len(text) + 8:
        raise NotTextError("this is a binary file, not a log in UTF-8 or UTF-16")
