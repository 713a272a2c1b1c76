"""Reading a model's headers from its file, and from its other shards."""

import contextlib
import errno
import os
import re
import stat
from pathlib import Path

import psutil

from llama_watchdog.gguf.header import MOST_TENSORS, DamagedModelError, Header, read_header
from llama_watchdog.gguf.sizing import ModelShape

_SHARD = re.compile(r"(.*)-[0-9]{5}-of-([0-9]{5})\.gguf", re.DOTALL)


def read_model(path: Path) -> ModelShape:
    """Raises OSError if the file is absent, unreadable or no regular file, and DamagedModelError if it is damaged."""
    header = _read(path)
    count = header.metadata.get("split.count")
    return ModelShape.of(_read_shards(path, count) if isinstance(count, int) and count > 1 else [header])


def read_running_model(pid: int, name: str) -> ModelShape | str | None:
    """The shape of a server's model, or what is wrong with the file. None if the file cannot be read."""
    try:
        path = Path(name) if Path(name).is_absolute() else Path(psutil.Process(pid).cwd()) / name
        inside = Path(f"/proc/{pid}/root{path}")  # the server may run in a container
        with contextlib.suppress(OSError):
            path = inside if psutil.LINUX and inside.exists() else path
        return read_model(path)
    except DamagedModelError as error:
        return str(error)
    except (OSError, psutil.Error):
        return None


def _read_shards(path: Path, count: int) -> list[Header]:
    # Links are not resolved, as in llama.cpp: in a download cache each shard links to a file named by its hash.
    match = _SHARD.fullmatch(path.name)
    if not match or int(match[2]) != count:
        raise DamagedModelError(
            f"The model file is one of {count} shards, but its name does not end like -00001-of-{count:05}.gguf, "
            "so the others cannot be found."
        )
    headers, tensors = [], 0
    for number in range(1, count + 1):
        headers.append(_read_shard(path.with_name(f"{match[1]}-{number:05}-of-{count:05}.gguf"), number, count))
        tensors += len(headers[-1].tensors)
        if tensors > MOST_TENSORS:
            raise DamagedModelError(f"The model's shards are corrupt: they claim over {MOST_TENSORS:,} tensors.")
    if headers[0].metadata.get("split.tensors.count", tensors) != tensors:
        raise DamagedModelError("The model's shards do not belong together: their tensors do not add up.")
    return headers


def _read_shard(path: Path, number: int, count: int) -> Header:
    try:
        header = _read(path)
    except FileNotFoundError:
        raise DamagedModelError(f"Shard {number} of the model's {count} is missing: {path.name}.") from None
    except DamagedModelError as error:
        raise DamagedModelError(f"{str(error).removesuffix('.')} (shard {number} of {count}).") from None
    if header.metadata.get("split.no") != number - 1:
        raise DamagedModelError(f"The model's shards are mixed up: {path.name} is not shard {number}.")
    return header if number == 1 else Header({}, header.tensors)


def _read(path: Path) -> Header:
    _require_regular(path.stat(), path)  # merely opening a device can act on it
    with open(path, "rb", opener=_open_without_waiting) as file:
        _require_regular(os.fstat(file.fileno()), path)  # it may have been replaced meanwhile
        return read_header(file)


def _open_without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags | getattr(os, "O_NONBLOCK", 0))


def _require_regular(status: os.stat_result, path: Path) -> None:
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "Not a regular file", str(path))
