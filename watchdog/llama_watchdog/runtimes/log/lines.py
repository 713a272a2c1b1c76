"""Cuts a stream of bytes into clean lines, in bounded memory."""

import re

KEPT_OF_A_LINE = 2000  # every pattern fits in this; what is longer is a prompt or a template
HUGE_LINE = 2**20

# Colours, also as they look once a terminal, a journal or a paste has spelt out the escape.
_COLOUR = re.compile(rb"\x1b\[[0-9;?]*[A-Za-z]|(?:\^\[|\\x1b|\\033|#033|\xe2\x90\x9b|\xe2\x86\x90)\[[0-9;]*m")
_SPELT_OUT = (b"\x1b", b"0m")
_LINE_ENDS = re.compile(rb"\r+\n?")


class LineSplitter:
    def __init__(self) -> None:
        self.huge_lines = 0
        self._rest = b""
        self._rest_length = 0
        self._after_return = False

    def feed(self, data: bytes) -> list[bytes]:
        """The lines that this chunk completes."""
        if self._after_return:
            data = data.lstrip(b"\r")
            self._after_return = not data
            data = data.removeprefix(b"\n")
        if b"\r" in data:
            self._after_return = data.endswith(b"\r")
            data = _LINE_ENDS.sub(b"\n", data)
        # A file that was truncated under its writer starts with a hole of zeros.
        whole, newline, rest = data.replace(b"\0", b"").rpartition(b"\n")
        lines = []
        if newline:
            self._count_huge(len(whole.partition(b"\n")[0]))
            lines = _cleaned(self._rest + whole).split(b"\n")
            self._rest, self._rest_length = b"", 0
        self._count_huge(len(rest))
        self._rest = (self._rest + rest[: 2 * KEPT_OF_A_LINE])[: 2 * KEPT_OF_A_LINE]
        return lines

    def finish(self) -> bytes:
        """The last line, if it has no end."""
        rest, self._rest, self._rest_length = self._rest, b"", 0
        return _cleaned(rest)

    def _count_huge(self, more: int) -> None:
        self.huge_lines += self._rest_length <= HUGE_LINE < self._rest_length + more
        self._rest_length += more


def _cleaned(text: bytes) -> bytes:
    if any(mark in text for mark in _SPELT_OUT):
        text = _COLOUR.sub(b"", text)
    return text.replace(b"\xc2\xa0", b" ")  # a paste from a web page
