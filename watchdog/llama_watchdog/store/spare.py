"""The spare folders, for state that its own folder cannot take."""

import contextlib
import os
import stat
import sys
from collections.abc import Iterator
from pathlib import Path

from llama_watchdog.config import paths


def make_spares(state_dir: Path) -> Iterator[Path]:
    for folder in paths.spare_dirs(state_dir):
        with contextlib.suppress(OSError):
            folder.mkdir(mode=0o700, parents=folder.parent == paths.runtime_dir(), exist_ok=True)
        if _is_ours(folder):
            yield folder


def spares_in_use(state_dir: Path) -> Iterator[Path]:
    return filter(_is_ours, paths.spare_dirs(state_dir))


def _is_ours(folder: Path) -> bool:
    """Anybody can make a folder of that name in a shared place."""
    try:
        status = folder.lstat()
    except OSError:
        return False
    return stat.S_ISDIR(status.st_mode) and (sys.platform == "win32" or status.st_uid == os.geteuid())
