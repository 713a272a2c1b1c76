"""Reads a saved log as UTF-8 chunks, whether it is gzipped, UTF-16 or piped in."""

import codecs
import itertools
import zlib
from collections.abc import Callable, Iterator
from typing import BinaryIO

from llama_watchdog.userfiles.encoding import unicode_encoding

CHUNK = 2**18

_OTHER_FORMATS = {
    b"GGUF": "a model file",
    b"PK\x03\x04": "a zip archive; unpack it first",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; pipe it in with zstdcat",
    b"\xfd7zXZ": "compressed with xz; pipe it in with xzcat",
    b"BZh9": "compressed with bzip2; pipe it in with bzcat",
    b"LPKSHHRH": "a journal file; pipe in what journalctl --file prints",
}
_CONTROL_BYTES = bytes(set(range(32)) - set(b"\t\n\r\x1b\x08\x0c"))


class NotTextError(Exception):
    pass


class LogFile:
    def __init__(self, file: BinaryIO, on_read: Callable[[int], None]) -> None:
        self.is_damaged = False
        self._file = file
        self._on_read = on_read

    def chunks(self) -> Iterator[bytes]:
        first, chunks = _peek(self._raw())
        if first.startswith(b"\x1f\x8b"):
            first, chunks = _peek(self._gunzipped(chunks))
        encoding = unicode_encoding(first)
        if encoding == "utf-8-sig":
            _refuse_binary(first)
            yield next(chunks, b"").removeprefix(codecs.BOM_UTF8)
            yield from chunks
        else:
            yield from (text.encode(errors="replace") for text in codecs.iterdecode(chunks, encoding, "replace"))

    def _raw(self) -> Iterator[bytes]:
        while chunk := self._file.read(CHUNK):
            self._on_read(len(chunk))
            yield chunk

    def _gunzipped(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        """Piece by piece, so that a small file which unpacks to a huge one takes no more memory."""
        unpacker = zlib.decompressobj(wbits=31)
        try:
            for chunk in chunks:
                while chunk:
                    if unpacker.eof:  # gzip files may be joined end to end
                        unpacker = zlib.decompressobj(wbits=31)
                    yield unpacker.decompress(chunk, CHUNK)
                    chunk = unpacker.unused_data if unpacker.eof else unpacker.unconsumed_tail
            yield unpacker.flush()
        except zlib.error:
            self.is_damaged = True
        self.is_damaged = self.is_damaged or not unpacker.eof


def _peek(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    first = next(chunks, b"")
    return first, itertools.chain([first], chunks)


def _refuse_binary(first: bytes) -> None:
    for magic, what in _OTHER_FORMATS.items():
        if first.startswith(magic):
            raise NotTextError(f"this is {what}")
    # A log that was truncated under its writer starts with a run of zeros.
    head = first.lstrip(b"\0")[:8192]
    if len(head) - len(head.translate(None, _CONTROL_BYTES)) > 0.05 * len(head) + 8:
        raise NotTextError("this is a binary file, not a log")
