"""Windows Python under Wine. It has no GPU and no GPU counters, so only the absence of both is real here."""

import json
import os
import subprocess

import pytest

from tests.support import needs
from tests.support.logs import request, start
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow

RULE = "rules: [{id: r, when: host.memory_available > 1MiB, title: There is memory, fix: Use it.}]"


@pytest.fixture
def windows(launcher, tmp_path):
    """Starts one of the two programs."""
    python = needs.TOOLS / "windows-python" / "python.exe"
    if not (python.exists() and (needs.TOOLS / "windows-site").exists()):
        needs.missing("Windows Python is not installed; run `make tools-windows`")
    launcher.isolate()  # which also ends Wine's own server
    paths = f"Z:{needs.TOOLS}/windows-site;Z:{needs.ROOT}/watchdog"
    env = os.environ | {"WINEPREFIX": str(needs.TOOLS / "wine"), "WINEDEBUG": "-all", "PYTHONPATH": paths}

    def run(program, *arguments):
        code = f"import sys; from llama_watchdog.{program}.main import main; sys.exit(main())"
        argv = [needs.program("wine"), python, "-B", "-c", code, *arguments]
        return launcher.start(argv, cwd=tmp_path, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT).popen

    return run


def answer(process):
    """The first JSON object that it prints. Wine's helpers keep the pipe open after it exits."""
    lines = []
    while not lines or lines[-1].rstrip() != b"}":
        lines.append(process.stdout.readline())
        assert lines[-1], b"".join(lines).decode()
    text = b"".join(lines).decode()
    return json.loads(text[text.index("{") :]), process.wait()


def test_the_daemon_runs_notifies_and_answers_status(windows, tmp_path, webhook):
    (tmp_path / "rules.yaml").write_text(RULE)
    (tmp_path / "config.yaml").write_text(f"state_dir: state\nrule_paths: rules.yaml\nnotify: {webhook.target}\n")
    daemon = windows("daemon", "--config", "config.yaml")
    wait_for(lambda: webhook.messages or daemon.poll() is not None, "the message", timeout=240)

    status, code = answer(windows("cli", "--config", "config.yaml", "status", "--json"))
    assert (code, webhook.titles, status["host"]["platform"]) == (1, ["There is memory"], "windows")
    assert (status["daemon"]["problems"], status["gpus"]) == ([], [])
    assert [spot["problem"][:34] for spot in status["blind_spots"]] == ["Windows has no GPU memory counters"]


def test_analyze_reads_a_log_that_powershell_saved(windows, tmp_path):
    (tmp_path / "server.log").write_bytes((start(on_gpu=20) + request()).replace("\n", "\r\n").encode("utf-16"))
    report, code = answer(windows("cli", "analyze", "--json", "server.log"))
    assert (code, report["findings"][0]["rule"], len(report["requests"])) == (1, "partial-offload", 1)
