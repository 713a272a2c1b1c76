"""The file in which each tick leaves the present state for `watchdogctl`.

It lives in RAM where there is a runtime folder. The state folder says where, so a reader needs no more than that.
"""

import contextlib
import json
import os
import sys
from itertools import chain
from pathlib import Path
from typing import Any

from pydantic_core import PydanticSerializationError, to_json

from llama_watchdog.config.paths import tag_of
from llama_watchdog.store.spare import make_spares, spares_in_use

_NAME, _POINTER = "snapshot.json", "snapshot.path"
_WRITING = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | getattr(os, "O_BINARY", 0)


def _write_whole(path: Path, data: bytes) -> None:
    """A reader sees the old file or the new one, never a part."""
    draft = f"{path}.new"
    descriptor = os.open(draft, _WRITING, 0o600)  # a hot path, where a file object costs more than the write
    try:
        while data:
            data = data[os.write(descriptor, data) :]
    finally:
        os.close(descriptor)
    os.replace(draft, path)  # noqa: PTH105


def _encoded(snapshot: dict[str, Any]) -> bytes:
    try:
        return to_json(snapshot)  # quicker, but it refuses a file name that is not UTF-8
    except PydanticSerializationError:
        return json.dumps(snapshot).encode()


class SnapshotWriter:
    def __init__(self, state_dir: Path, runtime_dir: Path | None) -> None:
        self._state_dir = state_dir
        self._path = state_dir / _NAME
        for stale in _candidates(state_dir):
            with contextlib.suppress(OSError):
                stale.unlink()
        if runtime_dir:
            with contextlib.suppress(OSError):
                runtime_dir.mkdir(mode=0o700, exist_ok=True)
                path = runtime_dir / f"snapshot-{tag_of(state_dir)}.json"
                _write_whole(path, b"null")
                _write_whole(state_dir / _POINTER, bytes(path))
                self._path = path

    def write(self, snapshot: dict[str, Any]) -> None:
        data = _encoded(snapshot)
        try:
            _write_whole(self._path, data)
        except OSError as error:
            # Windows cannot replace a file while it is being read: the next tick does.
            if sys.platform != "win32" or not isinstance(error, PermissionError):
                self._write_elsewhere(data)

    def remove(self) -> None:
        with contextlib.suppress(OSError):
            self._path.unlink()
        for spare in spares_in_use(self._state_dir):
            with contextlib.suppress(OSError):
                spare.rmdir()

    def _write_elsewhere(self, data: bytes) -> None:
        """The runtime folder goes when its user logs out, and a disk fills up."""
        for folder in chain([self._state_dir], make_spares(self._state_dir)):
            with contextlib.suppress(OSError):
                _write_whole(folder / _NAME, data)
                self._path = folder / _NAME
                return
        _write_whole(self._path, data)


def _candidates(state_dir: Path) -> list[Path]:
    found = [folder / _NAME for folder in (state_dir, *spares_in_use(state_dir))]
    with contextlib.suppress(OSError):
        found.append(Path(os.fsdecode((state_dir / _POINTER).read_bytes())))
    return found


def read_snapshot(state_dir: Path) -> dict[str, Any] | None:
    """None until the first tick."""
    snapshots = []
    for path in _candidates(state_dir):
        with contextlib.suppress(OSError, ValueError):
            snapshots.append(json.loads(path.read_bytes()))
    return max((each for each in snapshots if isinstance(each, dict)), key=lambda each: each["time"], default=None)
