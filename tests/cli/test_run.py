"""`watchdogctl run` around any program, and the log that it keeps."""

import signal
import sys
from pathlib import Path

import pytest

from llama_watchdog.collect.logs.kept import Keeper, KeptReader
from llama_watchdog.collect.logs.reader import Age
from llama_watchdog.runtimes.llama_server.additions import additions
from tests.support.daemon import watchdogctl
from tests.support.logs import request, start


def run(code, **options):
    return watchdogctl("run", "--", sys.executable, "-c", code, **options)


def test_input_both_outputs_and_the_exit_status_pass_through():
    result = run("import sys; print(input()); sys.stderr.write('no line end'); sys.exit(7)", input="é\n")
    assert (result.returncode, result.stdout, result.stderr) == (7, "é\n", "no line end")


def test_a_signal_ends_it_as_it_would_the_server():
    assert run("import os; os.kill(os.getpid(), 15)").returncode == -signal.SIGTERM


def test_what_cannot_be_started_gets_a_shells_status(tmp_path):
    (tmp_path / "model.gguf").touch()
    missing, no_program = (watchdogctl("run", "--", name) for name in ("no-such-server", tmp_path / "model.gguf"))
    assert (missing.returncode, missing.stderr) == (127, "no-such-server cannot be started: there is no such program\n")
    assert (no_program.returncode, watchdogctl("run").returncode) == (126, 2)


@pytest.mark.parametrize(
    ("flags", "variables", "added"),
    [
        ("", {}, {"METRICS", "SLOTS"}),
        ("--metrics --no-slots", {}, set()),
        ("", {"LLAMA_ARG_ENDPOINT_METRICS": "0"}, {"SLOTS"}),
        ("--host 0.0.0.0", {}, {"METRICS"}),  # an old build's /slots shows prompts
        ("--host 0.0.0.0 --api-key k", {}, {"METRICS", "SLOTS"}),
    ],
)
def test_it_adds_nothing_that_the_owner_has_chosen(tmp_path, flags, variables, added):
    (server := tmp_path / "llama-server").symlink_to(sys.executable)
    found = additions([str(server), "-lv", "1", *flags.split()], variables)
    assert {name.removeprefix("LLAMA_ARG_ENDPOINT_") for name in found} == added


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
