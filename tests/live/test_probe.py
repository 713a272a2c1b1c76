"""`watchdogctl probe`, with real servers. The verdicts' thresholds are tested in tests/probe/."""

import contextlib
import json
import os
import pty
import signal
import socket
import socketserver
import statistics
import subprocess
import threading
import time
from types import SimpleNamespace

import pytest

from tests.support import nvml
from tests.support.daemon import BIN, watchdogctl
from tests.support.servers import RawServer, http_reply
from tests.support.waiting import free_port, wait_for

pytestmark = pytest.mark.usefixtures("isolated")

SMALL = ("-c", "1024", "-np", "1")
KEY = "not-to-be-shown"
# A loaded test machine is a real fault, under which nothing would be learned.
IGNORE_LOAD = "rules: [{id: cpu-contention, enabled: false}, {id: decode-slow, enabled: false}]"


@pytest.fixture
def probe(launcher, own_config):
    """Runs it inside the namespace, where it finds only the test's servers."""

    def start(*arguments, env=None, config=own_config, stderr=subprocess.PIPE):
        argv = [BIN / "watchdogctl", "--config", config, "probe", *arguments]
        return launcher.start(argv, env=os.environ | (env or {}), stdout=subprocess.PIPE, stderr=stderr, text=True)

    def run(*arguments, **options):
        process = start(*arguments, **options).popen
        text, errors = process.communicate()
        assert "Traceback" not in errors
        assert KEY not in text + errors
        report = json.loads(text) if "--json" in arguments and text else None
        return SimpleNamespace(code=process.returncode, text=text, errors=errors, report=report)

    run.start, run.config = start, own_config
    return run


@contextlib.contextmanager
def delaying_proxy(port, delay):
    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            if self.request.recv(16, socket.MSG_PEEK).startswith(b"POST /completion"):
                time.sleep(delay)
            with socket.create_connection(("127.0.0.1", port)) as upstream:
                threading.Thread(target=copy, args=(self.request, upstream), daemon=True).start()
                copy(upstream, self.request)

    def copy(source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{proxy.server_address[1]}"
        proxy.shutdown()


def of(report, step):
    return [request for request in report["requests"] if request["step"] == step]


def kinds(report):
    return {verdict["kind"] for verdict in report["verdicts"]}


def test_it_seeds_the_baseline_that_the_daemon_then_uses(probe, start_server, start_daemon, slow_model, tmp_path):
    # The tiny model slows so steeply with depth that the replies of two probes can lie at unlike depths.
    server = start_server(*SMALL, "--log-file", tmp_path / "server.log", model=slow_model, key=KEY)
    (tmp_path / "rules.yaml").write_text(IGNORE_LOAD)
    probe.config.write_text("state_dir: daemon0/state\nsysfs_root: sys\nrule_paths: rules.yaml\n")
    report = probe("--json").report

    (long,), (repeat,) = of(report, "long"), of(report, "repeat")
    assert long["prompt_tokens"] >= 256 > 8 > repeat["prompt_tokens"]
    assert not kinds(report) & {"cache-not-reused", "overhead"}
    assert "context-full" not in [finding["rule"] for finding in report["findings"]]
    assert {"step": "depth", "reason": "the context is too small"} in report["skipped"]
    assert report["baseline"]["ready"]

    # A new server with a new log, so that all the daemon knows comes from the probe.
    server.program.stop()
    server = start_server(*SMALL, "--log-file", tmp_path / "later.log", model=slow_model, key=KEY)
    daemon = start_daemon(rules=IGNORE_LOAD)
    daemon.wait_server(state="idle")
    assert daemon.query("SELECT count(*) FROM baselines") == [(report["baseline"]["added"],)]
    again = probe("--json", "--budget", "10s").report
    assert any(short["decode_baseline"] for short in of(again, "short"))
    assert daemon.query("SELECT rate FROM baselines GROUP BY round(rate, 1), depth HAVING count(*) > 1") == []
    # Their lengths follow the machine's speed of the moment, so the middle one is the likeliest to have peers.
    server.complete("a" * 60, statistics.median_high(short["generated_tokens"] for short in of(report, "short")))
    daemon.wait_for(lambda status: status["servers"][0]["last_request"]["decode_baseline"], "a baseline")


def test_an_old_build_with_a_hot_card_teaches_nothing(probe, start_server, driver):
    server = start_server(*SMALL, build=5649)
    driver.add_card(processes=f"{server.program.inner_pid} {nvml.GIB}", **nvml.HOT)
    run = probe("--budget", "7s", env=driver.env)

    assert (run.code, run.errors) == (1, "")
    assert "GPU: 90" in run.text
    assert "watchdogctl explain gpu-thermal-throttle" in run.text
    assert "Baseline: nothing added (speeds are not typical" in run.text
    assert json.loads(watchdogctl("--config", probe.config, "baseline", "--json").stdout) == []


def test_a_silenced_warning_is_no_problem_and_no_obstacle(probe, start_server):
    start_server(*SMALL, "-ctk", "f32", "-ctv", "f32")
    watchdogctl("--config", probe.config, "silence", "kv-cache-type", "--forever")
    run = probe("--json", "--budget", "7s")
    silenced = {finding["rule"]: finding["silenced"] for finding in run.report["findings"]}
    others = [each for each in run.report["findings"] if each["severity"] != "info" and not each["silenced"]]
    assert (silenced["kv-cache-type"], run.code) == (True, int(bool(others or run.report["verdicts"])))
    assert "kv-cache-type" not in (run.report["baseline"]["refused"] or "")


def test_a_slow_proxy_is_told_from_the_server(probe, start_server):
    server = start_server(*SMALL, build=7700)
    with delaying_proxy(server.port, 0.7) as url:
        run = probe("--json", "--url", url, "--budget", "25s")
    assert (run.code, "overhead" in kinds(run.report)) == (1, True)
    assert all(request["overhead"] >= 0.7 for request in run.report["requests"])


def test_the_budget_is_kept_when_the_server_stalls(probe, start_server):
    server = start_server(*SMALL)
    with delaying_proxy(server.port, 600) as url:
        run = probe("--json", "--url", url, "--budget", "5s")
    assert (run.code, kinds(run.report)) == (1, {"no-answer"})
    assert run.report["skipped"][-1] == {"step": "recheck", "reason": "the budget ran out"}


def test_ctrl_c_cancels_the_request_and_prints_the_rest(probe, start_server):
    server = start_server()
    terminal, screen = pty.openpty()
    program = probe.start("--json", "--sustained", stderr=screen, env={"TERM": "xterm"})
    os.close(screen)
    shown = b""
    while b"short, 64 tokens" not in shown:
        shown += os.read(terminal, 4096)
    program.signal(signal.SIGINT)
    report = json.loads(program.popen.communicate()[0])
    os.close(terminal)

    assert (report["interrupted"], report["requests"][0]["step"]) == (True, "warm-up")
    assert report["skipped"][-1] == {"step": "sustained", "reason": "interrupted"}
    wait_for(lambda: not any(slot["is_processing"] for slot in server.http.get("/slots").json()))


def test_a_busy_server_needs_force(probe, start_server):
    server = start_server()
    with server.working(clients=2):
        refused, forced = probe(), probe("--json", "--force", "--budget", "5s")
    assert (refused.code, "--force" in refused.errors) == (2, True)
    assert (forced.report["was_busy"], forced.report["baseline"]["added"]) == (True, 0)


def test_it_refuses_what_it_cannot_probe(probe, start_server, tmp_path):
    def refusal(*arguments, **options):
        run = probe(*arguments, **options)
        assert (run.code, run.text) == (2, "")
        return run.errors

    assert "No llama-server is running" in refusal()
    assert "between 5s and 1h" in refusal("--budget", "1s")
    assert "Nothing answers" in refusal("--url", f"http://127.0.0.1:{free_port()}")
    with contextlib.closing(RawServer(lambda path: [http_reply(b"<html>")])) as other:
        assert "does not answer as llama-server does" in refusal("--url", other.url)

    locked, router = start_server(key="the-right-one"), start_server("--models-dir", tmp_path, model=None)
    assert f"--url {locked.url}  (tiny)" in refusal()
    assert "is a router" in refusal("--url", router.url)
    with probe.config.open("a") as config:
        config.write(f"servers: [{{url: '{locked.url}', api_key: {KEY}}}]\n")
    assert "refuses the API key" in refusal("--url", locked.url)
