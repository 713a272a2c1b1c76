"""Takes the state folder for one daemon, or a spare folder if its disk is full or read-only."""

import contextlib
import errno
import os
import stat
import sys
from collections.abc import Iterator
from pathlib import Path

from llama_watchdog.config import paths
from llama_watchdog.store import lock
from llama_watchdog.store.database import Database, StoreError, UnwritableError

_UNWRITABLE = (errno.EROFS, errno.EACCES, errno.EPERM, errno.ENOSPC, errno.EDQUOT)


def claim(state_dir: Path) -> tuple[Database, str | None]:
    """The database, and the reason if it is in a spare folder. Raises StoreError."""
    try:
        return _open(state_dir, state_dir), None
    except UnwritableError as error:
        cause = str(error)
    for spare in make_spares(state_dir):
        with contextlib.suppress(UnwritableError):
            problem = f"{cause}. Until that is mended and the daemon restarted, state is kept in {spare}."
            return _open(spare, state_dir), problem
    raise StoreError(cause)


def _open(folder: Path, state_dir: Path) -> Database:
    try:
        if not lock.acquire(folder):
            raise StoreError(f"{state_dir}: another llama-watchdog is already running on this state folder")
    except OSError as error:
        kind = UnwritableError if error.errno in _UNWRITABLE else StoreError
        raise kind(f"{folder}: the state folder cannot be used: {error.strerror}") from None
    return Database(folder, is_owner=True)


def make_spares(state_dir: Path) -> Iterator[Path]:
    for folder in paths.spare_dirs(state_dir):
        with contextlib.suppress(OSError):
            folder.mkdir(mode=0o700, parents=folder.parent == paths.runtime_dir(), exist_ok=True)
        if _is_ours(folder):
            yield folder


def spares_in_use(state_dir: Path) -> Iterator[Path]:
    return filter(_is_ours, paths.spare_dirs(state_dir))


def _is_ours(folder: Path) -> bool:
    """Whether this user owns the folder: in a shared place such as /dev/shm, anybody could have made it."""
    try:
        status = folder.lstat()
    except OSError:
        return False
    return stat.S_ISDIR(status.st_mode) and (sys.platform == "win32" or status.st_uid == os.geteuid())
