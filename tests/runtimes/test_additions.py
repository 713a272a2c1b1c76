"""Which server a command starts, what `run` adds for it, and what it then takes out of its output."""

import re
import shlex
import subprocess
import sys
from unittest import mock

import pytest

from llama_watchdog.runtimes.llama_server.additions import LogStyle, additions, style_of
from llama_watchdog.runtimes.llama_server.invocation import UnclearCommandError, understand
from llama_watchdog.runtimes.llama_server.trace_lines import TraceFilter
from tests.support import needs

STATES_ITS_LEVEL = b"verbosity = 3 (adjust with the `-lv N` CLI arg)\n"
REDUCED = STATES_ITS_LEVEL + b"system_info: n_threads = 2\n"
METRICS, LEVEL = {"LLAMA_ARG_ENDPOINT_METRICS"}, {"LLAMA_LOG_VERBOSITY", "LLAMA_ARG_LOG_VERBOSITY"}


@pytest.fixture
def read(tmp_path):
    for folder in ("usual", "other"):
        (tmp_path / folder).mkdir()
        for name in ("llama-server", "llama"):
            (tmp_path / folder / name).symlink_to(sys.executable)
    (tmp_path / "llama-server.sh").write_text("#!/bin/sh\n")
    (tmp_path / "llama-server.sh").chmod(0o755)
    usual = {"PATH": str(tmp_path / "usual"), "XDG_CONFIG_HOME": str(tmp_path)}
    return lambda line, **variables: understand(shlex.split(line), usual | variables, str(tmp_path))


def test_the_server_is_looked_for_as_the_command_would(read, tmp_path):
    assert read("llama serve -c 1").server == (str(tmp_path / "usual/llama"), "serve")
    assert read("other/llama-server").server == (str(tmp_path / "other/llama-server"),)
    assert read("env LLAMA_ARG_MODEL=m.gguf stdbuf -o L llama-server").environment["LLAMA_ARG_MODEL"] == "m.gguf"
    found = read(f"nice -n 5 env -u A PATH={tmp_path}/other B=/llama-server taskset -c 0-3 llama-server -c 1", A="1")
    assert (found.server, found.arguments) == ((str(tmp_path / "other/llama-server"),), ("-c", "1"))
    assert found.wrappers == ("nice", "-n", "5", "taskset", "-c", "0-3")
    assert (found.environment["B"], "A" in found.environment) == ("/llama-server", False)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("./start.sh", "names no llama-server"),
        ("./llama-server.sh", "is a script"),
        ("sudo llama-server", "what sudo does"),
        ("sh -c llama-server", "what sh does"),
        ("docker run image llama-server", "what docker does"),
        ("env -i llama-server", "what -i does"),
        ("env -C /tmp llama-server", "what -C does"),
        ("nice conda run llama-server", "what conda does"),
        ("nice KEY=zebra llama-server", "what KEY does"),
        ("env PATH=/none llama-server", "no such program"),
    ],
)
def test_a_command_that_could_start_anything_is_not_understood(read, line, cause):
    with pytest.raises(UnclearCommandError, match=cause):
        read(line)


def added(invocation, *starts):
    """`starts` is what the server prints each time that it is tried."""
    with mock.patch("subprocess.run", side_effect=[subprocess.CompletedProcess([], 1, b"", each) for each in starts]):
        return additions(invocation)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("llama-server", METRICS | LEVEL),
        ("llama-server --metrics", LEVEL),
        ("llama-server --log_verbosity 1", METRICS),
        ("llama-server --alias -v --log-prefix", METRICS | LEVEL),
        ("llama-server --log-jsonl", METRICS),
        ("env LLAMA_ARG_LOG_PREFIX=0 llama-server", METRICS),
        ("env LLAMA_ARG_ENDPOINT_METRICS=0 LLAMA_LOG_VERBOSITY=2 llama-server", set()),
    ],
)
def test_it_adds_nothing_that_the_owner_has_chosen(read, line, expected):
    assert added(read(line), REDUCED).variables.keys() == expected


def test_a_config_ini_is_the_owners_choice_too(read, tmp_path):
    (tmp_path / "llama.cpp").mkdir()
    (tmp_path / "llama.cpp/config.ini").write_text("[*]\nlv = 2\n[a-preset]\nmetrics = 1\n")
    assert added(read("llama-server"), REDUCED).variables.keys() == METRICS


def test_a_start_whose_log_is_cut_short_is_tried_again_and_never_guessed_at(read):
    assert added(read("llama-server"), b"", STATES_ITS_LEVEL, REDUCED).style is LogStyle.REDUCED
    assert added(read("llama-server"), *[STATES_ITS_LEVEL] * 8) == (dict.fromkeys(METRICS, "1"), LogStyle.UNKNOWN)


def capture(build, name):
    return needs.shared(f"data/llama-server/{build}/server-{name}.log").read_bytes()


@pytest.mark.parametrize(
    ("build", "style"),
    [("b5649", "FULL"), ("b6441", "FULL"), ("b7700", "FULL"), ("b9222", "REDUCED"), ("f5e6915", "TERSE")],
)
def test_each_builds_style_is_told_from_its_log(build, style):
    assert style_of(capture(build, "default")) is LogStyle[style]


def shown(text, style):
    return b"".join(map(TraceFilter(style), text.splitlines(keepends=True)))


def words(text):
    # A prompt that takes over 3 s has progress lines, so two runs differ by those.
    return [re.sub(rb"0x\w+|[\d.]+| ", b"", line) for line in text.splitlines() if b"progress =" not in line]


def test_level_4_of_the_newest_build_is_shown_as_its_default_level():
    lines = words(shown(capture("f5e6915", "lv4"), LogStyle.TERSE))
    assert (len(lines), lines) == (54, words(capture("f5e6915", "default")))


def test_level_4_of_9222_shows_no_other_lines_than_its_default_level():
    assert set(words(shown(capture("b9222", "lv4"), LogStyle.REDUCED))) == set(words(capture("b9222", "default")))


@pytest.mark.parametrize(("build", "style"), [("b9222", LogStyle.REDUCED), ("f5e6915", LogStyle.TERSE)])
def test_no_line_of_the_default_level_is_taken_out(build, style):
    logs = [path.read_bytes() for path in needs.shared(f"data/llama-server/{build}").glob("*.log")]
    logs = [text for text in logs if b"verbosity = 3" in text]
    assert len(logs) >= 4
    for text in logs:
        assert set(text.splitlines()) - set(shown(text, style).splitlines()) == set()


def test_an_abort_right_after_a_hidden_line_is_shown():
    abort = b"/src/ggml.c:12: GGML_ASSERT(a) failed\n#0 0x1 in main ()\n"
    assert shown(b"0.00.1.2 I srv  update_slots: all slots are idle\n" + abort, LogStyle.TERSE) == abort
