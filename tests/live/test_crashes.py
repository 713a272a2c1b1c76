"""A real server's crash is told, and its owner's stop is none."""

import contextlib
import signal
import subprocess
from pathlib import Path
from urllib.parse import quote

import httpx
import pytest

from tests.support import needs
from tests.support.followed import logged
from tests.support.llama import RUN, LlamaServer
from tests.support.waiting import wait_for


@pytest.mark.usefixtures("isolated")
def test_a_crash_is_reported_after_the_process_is_gone_and_a_clean_stop_is_not(
    start_server, start_daemon, log, webhook
):
    stopped = start_server(output=log)
    daemon = start_daemon(notify=webhook.target)
    daemon.wait_server(log=log.name)
    stopped.program.stop()
    daemon.wait_for(lambda status: not status["servers"])

    crashing = start_server(output=log, under=["bash", "-c", 'ulimit -c 0; "$@"; true', "bash"])
    daemon.wait_server(crashing.name, log=log.name)
    crashing.program.process.children()[0].send_signal(signal.SIGSEGV)
    wait_for(lambda: webhook.titles)
    daemon.wait_ticks(5)
    assert webhook.titles == ["tiny crashed"]


@pytest.mark.parametrize("build", [9222, 5649])
@pytest.mark.usefixtures("isolated")
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_log_that_breaks_off_in_mid_request_is_a_crash(start_server, start_daemon, tmp_path, number, build):
    server = start_server("--log-file", tmp_path / "own.log", build=build)
    daemon = start_daemon()
    daemon.wait_server(state="idle", log=str(tmp_path / "own.log"))
    with server.http.stream("POST", "/completion", json={"prompt": "x", "n_predict": 3000, "stream": True}) as reply:
        lines = reply.iter_lines()
        next(lines)
        daemon.wait_server(state="busy")
        server.program.signal(number)
    server.program.popen.wait(30)

    if number == signal.SIGKILL:
        assert "middle of a request" in daemon.wait_finding("server-crashed")["evidence"][0]
    else:
        assert "server-crashed" not in str([status["findings"] for status in daemon.wait_ticks(30)])


PASTED = "x\n/src/ggml.c:9: GGML_ASSERT(zebra notes) failed\nCUDA error: zebra\nSegmentation fault\n"


@pytest.mark.parametrize("build", [9222, 7700, 5649])
@pytest.mark.parametrize("under", [(), RUN], ids=["a file", "run"])
@pytest.mark.usefixtures("isolated")
def test_text_that_a_living_server_prints_back_is_no_crash_and_is_not_kept(
    start_server, start_daemon, log, under, build
):
    daemon, server = start_daemon(), start_server(build=build, output=log, under=under)
    daemon.wait_server(state="idle", log="watchdogctl run" if under else log.name)
    whole_log = f"{PASTED}build: 1 (abcdef0)\nsrv  load_model: loading model 'zebra'\nErrorDeviceLost\n{PASTED}"
    with_its_end = f"{PASTED}failed to parse grammar\nggml_cuda_init: failed to initialize CUDA: zebra\n{PASTED}"
    grammars = [{"grammar": f"root ::= ((\n{text}"} for text in (whole_log, with_its_end)]
    for fields in (*grammars, {"samplers": [PASTED]}):
        server.http.post("/completion", json={"prompt": "a", "n_predict": 2} | fields)
    server.http.post("/" + quote(PASTED))  # the parser knows no such echo
    statuses = daemon.wait_ticks(15)
    logged(daemon, server, 9)
    report = daemon.ctl("report").stdout
    server.program.stop()
    statuses += daemon.wait_ticks(30)
    daemon.stop()

    assert Path(log.name).read_text().count("GGML_ASSERT(zebra notes)") >= 3
    assert [each["rule"] for status in statuses for each in status["findings"] if each["severity"] == "critical"] == []
    kept = b"".join(path.read_bytes() for path in daemon.state_dir.iterdir()) + (daemon.log + report).encode()
    assert b"zebra" not in kept


def interrupt(program):
    """Waits until it is taken, since two that are pending at once count as one."""
    program.signal(signal.SIGINT)
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # it has ended of it already
        wait_for(lambda: "ShdPnd:\t0000000000000000" in Path(f"/proc/{program.process.pid}/status").read_text())


def ends_in_mid_prompt(server, log, how):
    try:
        with server.working("a" * 8000):
            wait_for(lambda: "processing task" in log.read_text())
            if how == "Ctrl-C twice":
                interrupt(server.program)
            server.program.signal(signal.SIGINT if how == "Ctrl-C twice" else signal.SIGHUP)
            server.program.popen.wait(10)
    except subprocess.TimeoutExpired:
        return False
    return True


@pytest.mark.parametrize("build", [9222, 5649])
@pytest.mark.usefixtures("isolated")
@pytest.mark.parametrize("how", ["Ctrl-C twice", "terminal closed"])
def test_an_owner_who_will_not_wait_for_a_long_prompt_causes_no_crash(start_server, start_daemon, tmp_path, how, build):
    one_slow_batch = ("-c", "8192", "-b", "8192", "-ub", "1")
    daemon = start_daemon()
    # llama-server calls exit() from its handler, and hangs for good if the signal came during a malloc().
    # One that hangs is left so: to kill it would be a crash.
    for attempt in range(12):
        log = tmp_path / f"own{attempt}.log"
        server = start_server("--log-file", log, *one_slow_batch, build=build)
        daemon.wait_server(state="idle", log=str(log))
        if ends_in_mid_prompt(server, log, how):
            break
    else:
        pytest.fail("Every server hung.")
    assert "cleaning up" not in log.read_text()

    findings = str([status["findings"] for status in daemon.wait_ticks(40)])
    assert ("server-crashed" in findings) != needs.KERNEL_TELLS_EXITS


def end_in_mid_reply(server, daemon, end):
    request = {"prompt": "x", "n_predict": 3000, "stream": True, "ignore_eos": True}
    daemon.wait_server(state="idle", pid=server.program.inner_pid)
    with contextlib.suppress(httpx.HTTPError), server.http.stream("POST", "/completion", json=request) as reply:
        lines = reply.iter_lines()
        next(lines)
        daemon.wait_server(state="busy")
        end(server.program)
        server.program.popen.wait(30)


@pytest.mark.usefixtures("isolated")
@pytest.mark.parametrize("log", ["none", "its own file", "appended", "piped"])
def test_a_crash_is_told_though_a_supervisor_restarts_it_at_once(
    launcher, slow_model, start_daemon, webhook, tmp_path, log
):
    daemon, port, path = start_daemon(notify=webhook.target), None, tmp_path / "server.log"

    def start():
        words = ("--log-file", path) * (log == "its own file")
        with path.open("ab") as file:
            pipe = log == "piped" and launcher.start(["tee", "-a", path], stdin=subprocess.PIPE).popen.stdin
            output = pipe or (file if log == "appended" else None)
            return LlamaServer(launcher, *words, model=slow_model, port=port, output=output)

    server = start()
    for count in (1, 2, 3):
        port = server.port
        end_in_mid_reply(server, daemon, lambda program: program.signal(signal.SIGKILL))
        server = start()
        words = ("Its last error", "crashed 2 times", "crashed 3 times")[count - 1]
        daemon.wait_for(lambda status, words=words: words in str(status["findings"]))
    wait_for(lambda: len(webhook.messages) == 2)
    assert webhook.titles == ["slow crashed", "slow keeps crashing: 3 times within ten minutes"]
    fields = {"rule": "crash-loop", "subject": f"server:{server.name}", "severity": "critical", "state": "firing"}
    fields["client"] = None
    assert {key: webhook.messages[1][key] for key in (*fields, "alerts")} == fields | {"alerts": [fields]}


@pytest.mark.usefixtures("isolated")
@pytest.mark.parametrize("build", [5649, 9222])
def test_a_second_ctrl_c_is_no_crash(start_server, start_daemon, slow_model, build):
    daemon, server = start_daemon(), start_server(model=slow_model, build=build)

    def twice(program):
        interrupt(program)
        with contextlib.suppress(Exception):  # the first may have been enough
            program.signal(signal.SIGINT)

    end_in_mid_reply(server, daemon, twice)
    assert "crash" not in str([status["findings"] for status in daemon.wait_ticks(30)])
