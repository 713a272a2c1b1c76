"""Whether a process that ended without a word was killed, on a system that does not tell how it ended."""

import os
import pty
import subprocess
from unittest import mock

import pytest

from llama_watchdog.collect.exit_status import ExitStatus


@pytest.mark.parametrize(
    ("has_terminal", "kills_for_memory", "was_killed"), [(True, 7, False), (True, 8, True), (False, 7, True)]
)
def test_one_in_a_terminal_may_have_been_stopped_by_its_owner(has_terminal, kills_for_memory, was_killed):
    terminal, screen = pty.openpty()
    start = (lambda: os.login_tty(screen)) if has_terminal else os.setsid
    counts = [{"oom_kill": 7}, {"oom_kill": kills_for_memory}]
    with (
        subprocess.Popen(["sleep", "600"], preexec_fn=start) as process,
        mock.patch("llama_watchdog.collect.exit_status.read_fields", side_effect=counts),
        mock.patch.object(ExitStatus, "status", return_value=None),
    ):
        ending = ExitStatus(process.pid)
        process.kill()
        process.wait()
        found = ending.was_killed()
    ending.close()
    os.close(terminal)
    os.close(screen)
    assert found is was_killed
