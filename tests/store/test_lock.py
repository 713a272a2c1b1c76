"""The lock is `flock` on daemon.lock, so that daemons of every version exclude each other."""

import fcntl

import pytest

from llama_watchdog.store import lock


def test_a_plain_flock_counts_as_a_daemon(tmp_path):
    with (tmp_path / "daemon.lock").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        assert (lock.is_held(tmp_path), lock.acquire(tmp_path)) == (True, False)
    assert (lock.is_held(tmp_path), lock.acquire(tmp_path), lock.is_held(tmp_path)) == (False, True, True)
    with (tmp_path / "daemon.lock").open() as file, pytest.raises(BlockingIOError):
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)


def test_a_reader_changes_no_file_and_is_not_taken_for_a_daemon(tmp_path):
    assert (lock.is_held(tmp_path), list(tmp_path.iterdir())) == (False, [])
    path = tmp_path / "daemon.lock"
    path.write_text("kept")
    path.chmod(0o400)
    with path.open() as other_reader:
        fcntl.flock(other_reader, fcntl.LOCK_SH)
        assert not lock.is_held(tmp_path)
    assert path.read_text() == "kept"
