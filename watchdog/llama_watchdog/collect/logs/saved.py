"""Reads a saved log as UTF-8 chunks, whether it is gzipped, UTF-16 or piped in."""

import codecs
import gzip
import io
import itertools
import re
import zlib
from collections.abc import Callable, Iterator
from typing import BinaryIO, cast

from charset_normalizer import from_bytes

CHUNK = 2**18

# Latin-1 stands for any log of single bytes, which is passed on as it is, since its UTF-8 may be broken in places.
_ENCODINGS = ["latin_1", "utf_16", "utf_16_le", "utf_16_be", "utf_32"]

_OTHER_FORMATS = {
    b"GGUF": "a model file",
    b"PK\x03\x04": "a zip archive; unpack it first",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; pipe it in with zstdcat",
    b"\xfd7zXZ": "compressed with xz; pipe it in with xzcat",
    b"BZh9": "compressed with bzip2; pipe it in with bzcat",
    b"LPKSHHRH": "a journal file; pipe in what journalctl --file prints",
}
_CONTROL_BYTES = bytes(set(range(32)) - set(b"\t\n\r\x1b\x08\x0c"))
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
        match = from_bytes(head[:1024], cp_isolation=_ENCODINGS, threshold=1, preemptive_behaviour=False).best()
        if match and match.encoding != "latin_1":
            texts = codecs.iterdecode(itertools.chain([first], chunks), match.encoding, "replace")
            yield from (text.encode(errors="replace") for text in texts)
        else:
            _refuse_binary(head)
            yield first.removeprefix(codecs.BOM_UTF8)
            yield from chunks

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


def _refuse_binary(head: bytes) -> None:
    for magic, what in _OTHER_FORMATS.items():
        if head.startswith(magic):
            raise NotTextError(f"this is {what}")
    if len(head) - len(head.translate(None, _CONTROL_BYTES)) > 0.05 * len(head) + 8:
        raise NotTextError("this is a binary file, not a log")
