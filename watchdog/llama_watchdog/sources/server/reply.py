"""One HTTP reply, read from a socket. httptools does the parsing, for a fraction of the CPU that http.client takes."""

import socket
from collections.abc import Iterator

from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

from llama_watchdog.llama.endpoints import ForeignReplyError

_CHUNK = 2**16
_MOST_HEAD_BYTES = 2**18


class Reply:
    """Raises OSError if the other side falls silent or hangs up halfway. The parser calls the `on_` methods."""

    def __init__(self, link: socket.socket) -> None:
        self.status = 0
        self._link = link
        self._parser = HttpResponseParser(self)
        self._is_whole = self._tells_its_end = False
        self._chunks: list[bytes] = []

    def wait_for_head(self) -> None:
        received = 0
        while not self.status:
            if received > _MOST_HEAD_BYTES:
                raise ForeignReplyError("the reply does not end")
            received += self._receive()

    def body(self) -> Iterator[bytes]:
        """What has come with each read, even if that is nothing, so that the caller can keep time."""
        while True:
            chunks, self._chunks = self._chunks, []
            yield b"".join(chunks)
            if self._is_whole:
                return
            self._receive()

    def close(self) -> None:
        del self._parser  # it refers back to this, and the two would wait for the garbage collector

    def on_message_begin(self) -> None:
        if self._is_whole:
            raise ValueError("there is more after the reply")

    def on_header(self, name: bytes, value: bytes) -> None:
        self._tells_its_end |= name.lower() in (b"content-length", b"transfer-encoding")

    def on_headers_complete(self) -> None:
        status = self._parser.get_status_code()
        self.status = status if status >= 200 else 0  # the real reply follows an interim one

    def on_body(self, chunk: bytes) -> None:
        self._chunks.append(chunk)

    def on_message_complete(self) -> None:
        self._is_whole = bool(self.status)

    def _receive(self) -> int:
        data = self._link.recv(_CHUNK)
        if not data:
            if self._tells_its_end or not self.status:
                raise ConnectionResetError
            self._is_whole = True
        try:
            self._parser.feed_data(data)
        except (HttpParserError, HttpParserUpgrade):
            if not self._is_whole:
                raise ForeignReplyError("the reply is not HTTP") from None
        return len(data)
