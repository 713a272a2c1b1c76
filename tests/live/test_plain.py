"""A server with no flag, whose output goes to a terminal."""

import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import needs
from tests.support.llama import RUN, wait_until_kept

pytestmark = pytest.mark.usefixtures("isolated")

BUILDS = (9222, 7700, 5649)


@pytest.mark.parametrize("build", BUILDS)
def test_each_request_is_kept_once_and_a_poll_is_none(start_server, start_daemon, slow_model, build):
    """tests/requests/test_recorded.py holds the times and speeds, which here would depend on the other tests."""
    daemon, server = start_daemon(), start_server(model=slow_model, build=build)
    daemon.wait_server(state="idle")

    for ask, tokens in ((server.stream, 60), (server.complete, 40), (server.stream, 50)):
        ask(str(tokens) * 20, tokens)
        daemon.wait_ticks(3)
        for path in ("/health", "/props", "/v1/models"):
            server.http.get(path)
        server.http.post("/tokenize", json={"content": "a " * 250})
        daemon.wait_ticks(3)
    kept = daemon.requests()

    assert [(each["kind"], each["prompt_tokens"], each["depth"]) for each in kept] == [("completion", None, None)] * 3
    if build == 5649:  # which has no /slots, so only a stream shows its tokens
        assert kept[1]["generated_tokens"] is None
    else:
        assert [(each["generated_tokens"], each["outcome"]) for each in kept] == [(n, "finished") for n in (60, 40, 50)]


@pytest.mark.parametrize(("build", "under"), [(9222, ()), (7700, RUN), (5649, RUN)])
def test_a_cancelled_stream_is_kept(start_server, start_daemon, slow_model, build, under):
    daemon, server = start_daemon(), start_server(model=slow_model, build=build, under=under)
    daemon.wait_server(state="idle")

    for leave_after in (None, 40, None):
        server.stream("hello", 2000 if leave_after else 30, leave_after)
        daemon.wait_ticks(3)
        daemon.wait_server(state="idle", busy=False)

    kept = daemon.requests()
    assert [each["outcome"] for each in kept] == ["finished", "cancelled", "finished"]
    assert 30 <= kept[1]["generated_tokens"] < 2000


@pytest.fixture
def slow_template(launcher, tmp_path):
    """A file that takes half a second to read. On a fast machine, a small model loads too quickly to be told."""
    os.mkfifo(path := tmp_path / "template")
    launcher.start(["sh", "-c", 'while (sleep 0.5; echo chatml) > "$0"; do sleep 0.1; done', path])
    return path


def test_a_plain_router_that_swaps_keeps_each_request_with_its_model(
    start_server, start_daemon, slow_model, slow_template, tmp_path
):
    (tmp_path / "models").mkdir()
    for name in "ab":
        (tmp_path / "models" / f"{name}.gguf").symlink_to(slow_model)
    flags = "--models-dir", tmp_path / "models", "--models-max", 1, "--chat-template-file", slow_template
    router = start_server(*flags, model=None)
    daemon = start_daemon(interval="30s")  # so each model comes and goes between two of its own ticks
    daemon.wait_server(router=True)

    for name in "abab":
        router.complete(tokens=150, model=name)

    assert [(each["model"], each["load_time"] > 0) for each in daemon.requests()] == [(name, True) for name in "abab"]


def test_a_server_that_takes_anothers_port_between_two_ticks_gets_its_own_requests(
    start_server, start_daemon, slow_model
):
    first = start_server(model=slow_model)
    daemon = start_daemon(interval="5m")
    daemon.wait_server(state="idle")
    first.stream(tokens=30)
    first.program.stop()
    start_server(port=first.port).stream(tokens=200)

    assert [(each["model"], each["outcome"]) for each in daemon.requests()] == [
        ("slow", "finished"),
        ("tiny", "finished"),
    ]


def test_a_stop_after_a_burst_loses_nothing(start_server, start_daemon):
    server = start_server(under=RUN)
    server.complete(tokens=1)
    daemon = start_daemon(interval="30s")
    daemon.wait_server(log="watchdogctl run")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: server.complete("a", 2), range(300)))
    wait_until_kept(server, 301)

    assert [each["generated_tokens"] for each in daemon.requests()] == [1, *[2] * 300]


def test_requests_of_a_short_outage_keep_their_own_times(start_server, start_daemon):
    daemon, server = start_daemon(), start_server(under=RUN)
    daemon.wait_server(log="watchdogctl run")
    daemon.stop()
    spans = []
    for tokens in (200, 300, 400):
        began = time.time()
        server.complete(tokens=tokens)
        wait_until_kept(server, len(spans) + 1)
        spans.append((began, time.time()))
    daemon.start()
    daemon.wait_server(log="watchdogctl run")

    times = [each["time"] for each in daemon.requests()]
    assert [began < moment <= ended + 0.05 for moment, (began, ended) in zip(times, spans, strict=True)] == [True] * 3


@pytest.mark.parametrize("under", [(), RUN])
@pytest.mark.parametrize(("kind", "flags"), [("embedding", "--embeddings --pooling mean"), ("rerank", "--reranking")])
def test_embeddings_and_rankings_are_requests(start_server, start_daemon, slow_model, kind, flags, under):
    daemon, server = start_daemon(), start_server(*flags.split(), model=slow_model, under=under)
    daemon.wait_server(state="idle")
    path, body = ("/v1/embeddings", {"input": "a" * 400})
    if kind == "rerank":
        path, body = ("/v1/rerank", {"query": "b", "documents": ["a" * 400]})

    for _ in range(2):
        assert server.http.post(path, json=body).status_code == 200
        daemon.wait_server(state="idle", busy=False)
    if under:
        wait_until_kept(server, 2)

    kept = [(each["kind"], each["outcome"], each["generated_tokens"]) for each in daemon.requests()]
    assert kept == [(kind, "finished", None)] * 2
    assert "slow: 2 requests" in daemon.ctl("digest").stdout


@pytest.mark.parametrize("build", [9222, 7700])
def test_an_input_that_is_too_large_gets_a_command_that_takes_it(launcher, start_server, start_daemon, build):
    daemon, server = start_daemon(), start_server("--embeddings", "--pooling", "mean", build=build, under=RUN)
    daemon.wait_server(state="idle")
    body = {"input": "a" * 900}

    assert server.http.post("/v1/embeddings", json=body).status_code == 500
    command = daemon.wait_finding("input-too-large")["command"]
    server.program.stop()
    server.launch(launcher, [RUN[0], *command[1:]])

    assert server.http.post("/v1/embeddings", json=body).status_code == 200
    wait_until_kept(server, 1)
    assert [each["outcome"] for each in daemon.requests()] == ["failed", "finished"]


def test_a_prompt_that_is_refused_shows_a_full_context(start_server, start_daemon):
    daemon, server = start_daemon(), start_server("-c", "512")
    daemon.wait_server(state="idle")

    assert server.http.post("/completion", json={"prompt": "a" * 900}).status_code == 400

    assert daemon.wait_finding("context-full")["title"] == "The context of tiny is full"


@pytest.mark.parametrize("build", [9222, 5649])
def test_the_queue_shows(start_server, start_daemon, slow_model, build):
    daemon, server = start_daemon(), start_server("-np", "1", model=slow_model, build=build)
    with server.working(tokens=200, clients=3):
        assert daemon.wait_server(queued=2)["slots_busy"] == 1


@pytest.mark.slow
def test_it_learns_a_baseline(start_server, start_daemon, slow_model):
    daemon, server = start_daemon(), start_server(model=slow_model)
    daemon.wait_server(state="idle")

    def has_baseline(status):
        server.stream("hello", 400)
        return (status["servers"][0]["last_request"] or {}).get("decode_baseline")

    assert daemon.wait_for(has_baseline, timeout=120) > 0
    assert [each["model"] for each in json.loads(daemon.ctl("baseline", "--json").stdout)] == ["slow"]


@pytest.mark.parametrize(("number", "titles"), [(signal.SIGKILL, ["tiny crashed"]), (signal.SIGHUP, [])])
def test_a_kill_at_work_is_a_crash_and_a_closed_terminal_is_none(start_server, start_daemon, number, titles):
    daemon, server = start_daemon(), start_server()
    with server.working(tokens=3000):
        daemon.wait_server(state="busy")
        server.program.signal(number)
    daemon.wait_for(lambda status: all(each["state"] == "down" for each in status["servers"]))
    assert [each["title"] for each in daemon.wait_ticks(30)[-1]["findings"]] == titles * needs.KERNEL_TELLS_EXITS
