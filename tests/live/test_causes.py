"""Causes that a real server shows on any machine."""

import os
import subprocess

import pytest

from tests.support import needs
from tests.support.logs import analyze, rules_in
from tests.support.processes import keeping_its_last_lines


@pytest.mark.parametrize("build", [5649, 7700, 9222])
@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("-m FOLDER", "whole path"),
        ("-m absent.gguf", "whole path"),
        ("-m MODEL --n-prompt 4", "does not take that flag"),
    ],
)
def test_a_start_that_fails(build, words, advice, tiny_model, tmp_path):
    argv = [{"FOLDER": tmp_path, "MODEL": tiny_model}.get(word, word) for word in words.split()]
    command = [*keeping_its_last_lines(), needs.llama_server(build), *argv, "--port", "0"]
    run = subprocess.run(command, capture_output=True, timeout=60)
    report = analyze(run.stdout + run.stderr)
    assert rules_in(report) == {"start-failed"}
    assert advice in report["findings"][0]["fix"][0]


@pytest.mark.usefixtures("isolated")
def test_all_hyperthreads(start_server, start_daemon, sysfs):
    for cpu in range(os.cpu_count()):
        sysfs.write(f"devices/system/cpu/cpu{cpu}/topology", thread_siblings_list="all")
    start_server("--threads", "-1")
    finding = start_daemon(sysfs_root=sysfs.root).wait_finding("too-many-threads")
    assert (finding["severity"], finding["command"][-2:]) == ("warning", ["--threads", "1"])


@pytest.mark.parametrize(("words", "drafts"), [((), False), (("--spec-type", "ngram-simple"), True)])
def test_a_server_shows_from_afar_whether_it_drafts(start_server, start_daemon, words, drafts):
    server = start_server(*words)
    daemon = start_daemon(servers=[{"url": server.url, "poll_slots": True}])
    daemon.wait_for(lambda status: status["servers"] and status["servers"][0]["config"]["speculative"] is drafts)
