"""One daemon per state folder. The system drops the lock when its holder dies, however it dies."""

import os
import sys
import time
from pathlib import Path

FILE_NAME = "daemon.lock"

if sys.platform == "win32":
    import msvcrt

    def _lock(descriptor: int, shared: bool) -> None:
        try:
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        except OSError as error:  # Wine refuses without giving the reason
            raise BlockingIOError from error
else:
    import fcntl

    def _lock(descriptor: int, shared: bool) -> None:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)


def _try_lock(descriptor: int, shared: bool) -> bool:
    try:
        _lock(descriptor, shared)
    except (BlockingIOError, PermissionError):
        return False
    return True


def acquire(state_dir: Path) -> bool:
    """Takes the lock for the life of this process. Raises OSError if the folder is unusable."""
    state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor = os.open(state_dir / FILE_NAME, os.O_CREAT | os.O_RDWR, 0o600)
    # `is_held` takes the lock for an instant, which must not pass for another daemon.
    for _ in range(10):
        if _try_lock(descriptor, shared=False):
            return True
        time.sleep(0.05)
    os.close(descriptor)
    return False


def is_held(state_dir: Path) -> bool:
    """Raises PermissionError if the folder is another user's."""
    try:
        descriptor = os.open(state_dir / FILE_NAME, os.O_RDONLY)
    except (FileNotFoundError, NotADirectoryError):
        return False
    try:
        return not _try_lock(descriptor, shared=True)
    finally:
        os.close(descriptor)
