"""`watchdogctl run` around any program, and the log that it keeps."""

import re
import signal
import sys
from pathlib import Path

import pytest

from llama_watchdog.collect.logs.kept import Keeper, KeptReader
from llama_watchdog.collect.logs.reader import Age
from tests.support.daemon import watchdogctl
from tests.support.logs import request, start


def run(code, **options):
    return watchdogctl("run", "--", sys.executable, "-c", code, **options)


def test_input_both_outputs_and_the_exit_status_pass_through():
    result = run("import sys; print(input()); sys.stderr.write('no line end'); sys.exit(7)", input="é\n")
    notice, _, passed_on = result.stderr.partition("\n")
    assert (result.returncode, result.stdout, passed_on) == (7, "é\n", "no line end")
    assert "adds nothing" in notice


def test_a_signal_ends_it_as_it_would_the_server():
    assert run("import os; os.kill(os.getpid(), 15)").returncode == -signal.SIGTERM


def test_what_cannot_be_started_gets_a_shells_status(tmp_path):
    (tmp_path / "model.gguf").touch()
    missing, no_program = (watchdogctl("run", "--", name) for name in ("no-such-server", tmp_path / "model.gguf"))
    assert (missing.returncode, missing.stderr) == (127, "no-such-server cannot be started: there is no such program\n")
    assert (no_program.returncode, watchdogctl("run").returncode) == (126, 2)


def test_a_script_is_started_once_with_nothing_added_and_that_is_said(tmp_path):
    (script := tmp_path / "llama-server").write_text(f"#!/bin/sh\nenv >> {tmp_path}/starts\n")
    script.chmod(0o755)
    result = watchdogctl("run", "--", script, "-m", "m.gguf")
    variables = re.findall(r"(?m)^(LLAMA_\w+)=", (tmp_path / "starts").read_text())
    assert sorted(variables) == ["LLAMA_WATCHDOG_RUN", "LLAMA_WATCHDOG_RUN_LOG"]
    assert (result.returncode, "adds nothing" in result.stderr, "is a script" in result.stderr) == (0, True, True)


@pytest.fixture
def kept(tmp_path):
    with (tmp_path / "kept").open("w+b", buffering=0) as file:
        yield Keeper(file), tmp_path / "kept"


def read(path, position=None):
    reader = KeptReader(path, position)
    parts = list(reader.read())
    reader.close()
    return {age: b"".join(data for each, data in parts if each == age) for age in Age}, reader.position


def test_a_reader_goes_on_from_its_bookmark(kept):
    keeper, path = kept
    keeper.take((start() + request(generated=11)).encode())
    _, position = read(path)
    keeper.take(request(generated=12).encode())
    text, _ = read(path, position)
    assert (b" 11 tokens" in text[Age.SEEN], b" 12 tokens" in text[Age.SEEN]) == (True, False)
    assert (b" 11 tokens" in text[Age.BACKLOG], b" 12 tokens" in text[Age.BACKLOG]) == (False, True)


def test_the_file_stays_small_and_keeps_the_start(kept, monkeypatch):
    monkeypatch.setattr("llama_watchdog.collect.logs.kept._BLOCK", 2048)
    keeper, path = kept
    keeper.take(start(on_gpu=20).encode())
    for task in range(1000, 1600):
        keeper.take(request(task=task).encode())
    text = read(path)[0][Age.BACKLOG]
    assert Path(path).stat().st_size < 65 * 2048
    assert [words in text for words in (b"offloaded 20/", b"task 1100", b"task 1599")] == [True, False, True]
