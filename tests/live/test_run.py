"""`watchdogctl run` around real servers."""

import os
import re
import signal
import subprocess
import sys

import pytest

from tests.support import needs
from tests.support.llama import RUN, kept_by_run, wait_until_kept
from tests.support.processes import keeping_its_last_lines
from tests.support.waiting import wait_for

pytestmark = pytest.mark.usefixtures("isolated")

BUILDS = (9222, 7700, 5649)


@pytest.mark.parametrize("build", BUILDS)
def test_it_is_seen_whole_also_by_a_daemon_that_comes_late_or_again(start_server, start_daemon, build):
    server = start_server("-c", "1024", build=build, under=RUN)
    server.complete("a" * 200, 11)
    daemon = start_daemon()
    shown = daemon.wait_server(server.name, state="idle", log="watchdogctl run")
    assert (shown["config"]["metrics"], shown["fit"]["kv"]) == (True, 2 * 2**20)

    daemon.stop()
    timings = server.complete("a" * 200, 12)
    daemon.start()
    daemon.wait_server(state="idle", log="watchdogctl run")

    first, second = daemon.requests()
    assert (first["generated_tokens"], second["generated_tokens"]) == (11, 12)
    assert (second["cached_tokens"], second["estimated"]) == (200, [])
    assert second["decode_rate"] == pytest.approx(timings["predicted_per_second"], rel=0.001)


@pytest.mark.parametrize("build", BUILDS)
def test_the_terminal_shows_the_same_lines_and_ctrl_c_ends_it_alike(start_server, build):
    def lines_and_status(under):
        server = start_server("-c", "512", build=build, under=[*keeping_its_last_lines(), *under])
        server.complete("hello", 4)
        wait_for(lambda: "all slots are idle" in server.printed.partition("total time")[2])
        wait_for(lambda: build == 9222 or "POST /completion" in server.printed)  # which another thread prints
        server.program.signal(signal.SIGINT)
        status = server.program.popen.wait(timeout=30)
        wait_for(lambda: "cleaning up" in server.printed)
        text = re.sub(r"\x1b\[[0-9;]*m|[\d.]+|[ \r]", "", server.printed.partition("cleaning up")[0])
        return {
            line for line in text.splitlines() if line and "/health" not in line and "verbosity" not in line
        }, status

    assert lines_and_status(RUN) == lines_and_status(())


@pytest.mark.parametrize("build", BUILDS)
def test_no_route_and_no_log_shows_a_prompt(start_server, build):
    server = start_server("-c", "512", build=build, under=RUN)
    server.complete("zebracrossing", 2)
    wait_for(lambda: b"eval time" in kept_by_run(server))
    shown = "".join(server.http.get(path).text for path in ("/slots", "/metrics", "/props"))
    assert "zebra" not in shown + server.printed + kept_by_run(server).decode()


@pytest.mark.parametrize(("usual", "started"), [(9222, 7700), (7700, 9222)])
def test_the_build_that_is_asked_is_the_one_that_starts(start_server, usual, started):
    usual_path, its_path = (f"{needs.llama_server(build).parent}:{os.environ['PATH']}" for build in (usual, started))
    by_name = ["sh", "-c", 'shift; exec "$0" run -- env "PATH=$ITS" nice llama-server "$@"', RUN[0]]
    server = start_server(under=by_name, env={"PATH": usual_path, "ITS": its_path})
    server.complete("zebracrossing", 2)
    wait_for(lambda: b"eval time" in kept_by_run(server) and "total time" in server.printed)
    assert server.program.process.exe() == str(needs.llama_server(started))
    assert (b"KV buffer size" in kept_by_run(server), "zebra" in server.printed) == (True, False)


def in_a_container(*argv):
    user = [] if os.geteuid() == 0 else ["--user", "--map-root-user"]
    return [needs.program("unshare"), *user, "--pid", "--fork", "--kill-child", "--mount-proc", *argv]


@pytest.mark.parametrize("has_script", [False, True], ids=["PID 1", "a script"])
def test_in_a_container_the_last_words_and_the_status_come_out(tmp_path, has_script):
    """The reader is slow, so the relay still has lines in hand when the program has ended."""
    code = "import os; os.write(2, b'.' * 100_000 + b'\\nlast error'); os._exit(3)"
    (script := tmp_path / "entry.sh").write_text('#!/bin/sh\n"$@"\nexit $?\n')
    script.chmod(0o755)
    argv = in_a_container(*[script] * has_script, *RUN, sys.executable, "-c", code)
    with subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, bufsize=0) as container:
        printed = b"".join(iter(lambda: container.stderr.read(1), b""))
    assert (container.returncode, printed[-10:]) == (3, b"last error")


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 0), (signal.SIGINT, 0), (signal.SIGHUP, 129)])
def test_as_pid_1_it_passes_a_signal_on_once(start_server, number, status):
    server = start_server(under=in_a_container(*RUN))
    server.program.process.children()[0].send_signal(number)
    assert server.program.popen.wait(30) == status
    assert "second interrupt" not in server.printed


def test_an_owners_debug_level_reaches_the_terminal_and_is_not_kept(start_server):
    server = start_server("-c", "512", "-v", build=7700, under=RUN)
    server.complete("zebracrossing", 2)
    wait_for(lambda: b"eval time" in kept_by_run(server) and "zebracrossing" in server.printed)
    assert b"zebra" not in kept_by_run(server)


def test_a_crash_is_named_and_a_fix_keeps_the_wrapper(start_server, start_daemon):
    daemon, server = start_daemon(), start_server("-ub", "16", under=RUN)
    assert daemon.wait_finding("small-batch")["command"][:4] == ["watchdogctl", "run", "--", str(server.argv[0])]

    with server.working(tokens=3000):
        daemon.wait_server(state="busy", log="watchdogctl run")
        server.program.signal(signal.SIGKILL)
    assert daemon.wait_finding("server-crashed")["title"] == "tiny crashed"


def test_a_routers_children_are_seen_through_it(start_server, start_daemon, tiny_model):
    router = start_server("--models-dir", tiny_model.parent, model=None, under=RUN, output=subprocess.DEVNULL)
    daemon = start_daemon()
    router.complete("a" * 100, 9, model="tiny")
    wait_until_kept(router, 1)
    daemon.wait_server("router/tiny", state="idle", log="watchdogctl run")
    assert [(each["generated_tokens"], each["depth"]) for each in daemon.requests()] == [(9, 109)]
