"""The file in which each tick leaves the present state for `watchdogctl`.

It lives in RAM if there is a runtime folder. A pointer file in the state folder tells readers where.
"""

import contextlib
import json
import os
import sys
from itertools import chain
from pathlib import Path

from llama_watchdog.config.paths import tag_of
from llama_watchdog.model.export import Json, status_from_json, to_json
from llama_watchdog.model.report import Status
from llama_watchdog.store.folder import make_spares, spares_in_use

_NAME, _POINTER = "snapshot.json", "snapshot.path"


def _write_whole(path: Path, data: bytes) -> None:
    """A reader sees the old file or the new one, never a part."""
    draft = Path(f"{path}.new")
    draft.touch(0o600)
    draft.write_bytes(data)
    draft.replace(path)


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

    def write(self, status: Status) -> None:
        data = json.dumps(to_json(status)).encode()
        try:
            _write_whole(self._path, data)
            if self._path.name != _NAME and not (self._state_dir / _POINTER).exists():  # somebody has deleted it
                _write_whole(self._state_dir / _POINTER, bytes(self._path))
        except OSError as error:
            # Windows cannot replace a file while it is being read. The next tick tries again.
            if sys.platform != "win32" or not isinstance(error, PermissionError):
                self._write_elsewhere(data)

    def remove(self) -> None:
        with contextlib.suppress(OSError):
            self._path.unlink()
        for spare in spares_in_use(self._state_dir):
            with contextlib.suppress(OSError):
                spare.rmdir()

    def _write_elsewhere(self, data: bytes) -> None:
        """Moves the snapshot, since a runtime folder is removed when its user logs out, and a disk can fill up."""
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


def read_snapshot(state_dir: Path) -> Status | None:
    """None until the first tick, and if another release wrote it."""
    try:
        return status_from_json(latest) if (latest := _latest(state_dir)) else None
    except (KeyError, TypeError):
        return None


def has_snapshot(state_dir: Path) -> bool:
    return _latest(state_dir) is not None


def _latest(state_dir: Path) -> Json | None:
    snapshots = []
    for path in _candidates(state_dir):
        with contextlib.suppress(OSError, ValueError):
            snapshots.append(json.loads(path.read_bytes()))
    return max((each for each in snapshots if isinstance(each, dict)), key=lambda each: each["time"], default=None)
