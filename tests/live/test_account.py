"""The account of a real server's requests against the client's stopwatch, and the commands that show it."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.model import write_model
from tests.support.waiting import wait_for

pytestmark = pytest.mark.usefixtures("isolated")


def timed(server, tokens, prompt="hello", **fields):
    began = time.monotonic()
    timings = server.complete(prompt, tokens, **fields)
    return time.monotonic() - began, timings


def why(daemon, tokens):
    """Of the last request, once that is the one with this many tokens."""

    def last():
        result = daemon.ctl("why", "--json")
        answer = json.loads(result.stdout) if result.returncode < 2 else None
        return answer if answer and answer["request"]["generated_tokens"] == tokens else None

    return wait_for(last, f"the request of {tokens} tokens")


def test_a_queued_request_adds_up_to_the_clients_stopwatch(start_server, start_daemon, slow_model, tmp_path):
    server = start_server("-np", 1, "--log-file", tmp_path / "server.log", model=slow_model)
    daemon = start_daemon(interval="500ms")
    daemon.wait_server(state="idle")
    timed(server, 20)
    why(daemon, 20)
    del server.http.headers["Connection"]
    with ThreadPoolExecutor() as pool:
        ahead = pool.submit(timed, server, 700)
        daemon.wait_server(state="busy")
        seconds, timings = timed(server, 400, "abc" * 150)
        ahead.result()

    account, close = why(daemon, 400)["account"], {"abs": 0.1 * seconds}
    reading, writing = timings["prompt_ms"] / 1000, timings["predicted_ms"] / 1000
    assert sum(filter(None, account.values())) == pytest.approx(seconds, **close)
    assert account["queue"] == pytest.approx(seconds - reading - writing, **close)
    assert (account["prefill"], account["decode"]) == pytest.approx((reading, writing), **close)


def test_why_names_the_lost_cache_and_history_lists_it(start_server, start_daemon, slow_model, tmp_path):
    server = start_server("--log-file", tmp_path / "server.log", model=slow_model)
    daemon = start_daemon(interval="500ms", rules="rules: [{id: prompt-cache-miss, params: {lost: 0.2s}}]")
    daemon.wait_server(state="idle")
    _, *again = (server.complete("abcd" * 300, tokens, cache_prompt=False)["prompt_ms"] for tokens in (20, 21, 22))
    why(daemon, 22)
    assert daemon.wait_finding("prompt-cache-miss")["time_lost"] == pytest.approx(sum(again) / 1000, rel=0.1)
    *earlier, last = daemon.requests()
    result = daemon.ctl("why", last["id"])
    assert (last["cause"], result.returncode) == ("prompt-cache-miss", 1)
    assert "of it reading tokens again" in result.stdout.partition("\n")[0]
    assert "processes the same prompt again" in result.stdout
    assert "reading tokens again" in daemon.ctl("digest").stdout
    slowest = json.loads(daemon.ctl("why", "--slowest", "--json").stdout)["request"]
    assert slowest["duration"] == max(each["duration"] for each in (*earlier, last))
    assert (daemon.ctl("why", 999).returncode, "history --requests" in daemon.ctl("why", 999).stderr) == (2, True)


def test_a_router_that_swaps_two_models_for_each_request(start_server, start_daemon, tmp_path):
    (tmp_path / "models").mkdir()
    for name in ("alpha", "beta"):
        write_model(tmp_path / "models" / f"{name}.gguf", layers=12, width=1536)
    flags = ["--models-dir", tmp_path / "models", "--models-max", 1, "--no-mmap"]
    with (tmp_path / "router.log").open("wb") as log:
        router = start_server(*flags, model=None, output=log)
    daemon = start_daemon(interval="200ms", rules=[{"id": "model-swapping", "params": {"lost": "0s"}}])
    daemon.wait_server(router=True)
    for model in ("alpha", "beta") * 3:
        router.complete(tokens=8, model=model)
    finding = daemon.wait_finding("model-swapping")
    assert ("--models-max" in finding["fix"][0], finding["time_lost"] > 0) == (True, True)


@pytest.mark.slow
def test_a_wake_is_a_load(start_server, start_daemon, tmp_path):
    model = write_model(tmp_path / "big.gguf", layers=16, width=2048)
    server = start_server("--sleep-idle-seconds", 3, "--no-mmap", "--log-file", tmp_path / "server.log", model=model)
    daemon = start_daemon(interval="500ms")
    daemon.wait_server(up=True)
    timed(server, 5)
    daemon.wait_server(state="sleeping")
    seconds, timings = timed(server, 6)
    waking = seconds - (timings["prompt_ms"] + timings["predicted_ms"]) / 1000
    assert why(daemon, 6)["account"]["load"] == pytest.approx(waking, abs=0.1 * seconds)


def test_compare_and_report_keep_each_builds_speeds_apart(start_server, start_daemon, slow_model, tmp_path):
    daemon = start_daemon(interval="500ms")
    for tokens, (build, batch) in enumerate([(7700, 512), (9222, 4)], 40):
        server = start_server("-ub", batch, "--log-file", tmp_path / f"{build}.log", model=slow_model, build=build)
        daemon.wait_for(
            lambda status, pid=server.program.inner_pid: any(s["pid"] == pid and s["log"] for s in status["servers"])
        )
        for letter in "abcd":
            server.complete(letter * 300, tokens if letter == "d" else 30)
        why(daemon, tokens)
        server.program.stop()
    daemon.stop()

    (model,) = json.loads(daemon.ctl("compare", "--json").stdout)["models"]
    first, second = model["variants"]
    assert (first["requests"], second["requests"], first["build"] != second["build"]) == (4, 4, True)
    assert "-ub went from 512 to 4" in second["changes"]
    assert (second["prefill"]["requests_before"], second["decode"]["requests_after"]) == (4, 4)
    daemon.configure(discover=False)  # `report` looks for itself, and runs outside the namespace
    report = daemon.ctl("report").stdout
    assert ("(stopped)" in report, "ubatch 4" in report, "the build went from" in report) == (True, True, True)
