"""The file in which each tick leaves the present state for `watchdogctl`.

It lives in RAM where there is a runtime folder. The state folder says where, so a reader needs no more than that.
"""

import contextlib
import hashlib
import json
import os
import sys
from pathlib import Path
from typing import Any

_POINTER = "snapshot.path"


def _write_whole(path: Path, data: bytes) -> None:
    """A reader sees the old file or the new one, never a part."""
    draft = path.with_name(path.name + ".new")
    with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(data)
    draft.replace(path)


class SnapshotWriter:
    def __init__(self, state_dir: Path, runtime_dir: Path | None) -> None:
        self._state_dir = state_dir
        self._path = state_dir / "snapshot.json"
        self._path.unlink(missing_ok=True)
        if runtime_dir:
            with contextlib.suppress(OSError):
                runtime_dir.mkdir(mode=0o700, exist_ok=True)
                self._move_to(runtime_dir / f"snapshot-{hashlib.sha256(bytes(state_dir)).hexdigest()[:12]}.json")
        self._move_to(self._path)

    def write(self, snapshot: dict[str, Any]) -> None:
        data = json.dumps(snapshot).encode()
        try:
            _write_whole(self._path, data)
        except FileNotFoundError:
            # The runtime folder goes when its user logs out.
            self._move_to(self._state_dir / "snapshot.json")
            _write_whole(self._path, data)
        except PermissionError:
            if sys.platform != "win32":  # which cannot replace a file while it is being read: the next tick does
                raise

    def remove(self) -> None:
        with contextlib.suppress(OSError):
            self._path.unlink()

    def _move_to(self, path: Path) -> None:
        _write_whole(path, b"null")
        _write_whole(self._state_dir / _POINTER, bytes(path))
        self._path = path


def read_snapshot(state_dir: Path) -> dict[str, Any] | None:
    """None until the first tick."""
    try:
        snapshot = json.loads(Path(os.fsdecode((state_dir / _POINTER).read_bytes())).read_bytes())
    except (OSError, ValueError):
        return None
    return snapshot if isinstance(snapshot, dict) else None
