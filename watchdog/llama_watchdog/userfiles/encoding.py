"""Reads a small text file, however an editor saved it."""

import codecs
import re
import stat
from pathlib import Path

from llama_watchdog.userfiles.problems import BadInputError, Place, Problem

MAX_FILE_BYTES = 512 * 1024


def unicode_encoding(start: bytes) -> str:
    """The codec for text that begins with these bytes. Notepad and PowerShell write UTF-16."""
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    head = start[:64]
    for zeros, letters, encoding in ((head[1::2], head[::2], "utf-16-le"), (head[::2], head[1::2], "utf-16-be")):
        if len(head) >= 4 and zeros.count(0) >= 0.8 * len(zeros) and 0 not in letters:
            return encoding
    return "utf-8-sig"


def read_text(path: Path) -> str:
    data = _read_bytes(path)
    try:
        text = data.decode(unicode_encoding(data))
    except UnicodeDecodeError:
        text = data.decode("cp1252", errors="replace")  # what Windows editors call ANSI
    if "\0" in text:
        raise _refusal(path, "this is not a text file")
    return re.sub(r"\r+\n|\r", "\n", text)


def _read_bytes(path: Path) -> bytes:
    try:
        # Opening a pipe that nobody writes to would block for ever.
        if stat.S_ISFIFO(path.stat().st_mode):
            raise _refusal(path, "this is a pipe, not a file")
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise _refusal(path, f"cannot be read: {error.strerror}") from None
    if len(data) > MAX_FILE_BYTES:
        raise _refusal(path, f"the file is larger than the limit of {MAX_FILE_BYTES // 1024} KiB")
    return data


def _refusal(path: Path, message: str) -> BadInputError:
    return BadInputError(Problem(Place(str(path)), message))
