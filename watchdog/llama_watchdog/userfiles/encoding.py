"""Reads a small text file, however an editor saved it."""

import re
import stat
from contextlib import suppress
from pathlib import Path

import chardet

from llama_watchdog.userfiles.problems import BadInputError

MAX_FILE_BYTES = 512 * 1024
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


def read_text(path: Path) -> str:
    data = _read_bytes(path)
    found = chardet.detect(data, max_bytes=MAX_FILE_BYTES, include_encodings=_ENCODINGS, no_match_encoding=None)
    with suppress(UnicodeDecodeError):  # a file may be cut short, or not be what its first bytes say
        if found["encoding"]:
            return re.sub(r"\r+\n|\r", "\n", data.decode(found["encoding"]))
    raise BadInputError.at(path, "this is not a text file, or its encoding cannot be told; save it as UTF-8")


def _read_bytes(path: Path) -> bytes:
    try:
        # Opening a pipe that nobody writes to would block for ever.
        if stat.S_ISFIFO(path.stat().st_mode):
            raise BadInputError.at(path, "this is a pipe, not a file")
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise BadInputError.at(path, f"cannot be read: {error.strerror}") from None
    if len(data) > MAX_FILE_BYTES:
        raise BadInputError.at(path, f"the file is larger than the limit of {MAX_FILE_BYTES // 1024} KiB")
    return data
