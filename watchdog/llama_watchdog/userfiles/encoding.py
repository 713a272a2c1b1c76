"""Reads a small text file, however an editor saved it."""

import math
import re
import stat
from pathlib import Path

from charset_normalizer import from_bytes

from llama_watchdog.userfiles.problems import BadInputError

MAX_FILE_BYTES = 512 * 1024
# What editors write, by rank. A short file reads as several of them, and the library's own choice can garble UTF-8.
_ENCODINGS = {"utf_8": 0, "utf_16": 0, "utf_32": 0, "cp1252": 1, "cp850": 2, "utf_16_le": 3, "utf_16_be": 3}


def read_text(path: Path) -> str:
    matches = from_bytes(_read_bytes(path), cp_isolation=[*_ENCODINGS], threshold=math.inf, preemptive_behaviour=False)
    texts = [str(match) for match in sorted(matches, key=lambda match: _ENCODINGS[match.encoding])]
    text = next((text for text in texts if "\0" not in text), None)
    if text is None:
        raise BadInputError.at(path, "this is not a text file")
    return re.sub(r"\r+\n|\r", "\n", text)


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
