"""When a followed log is read, and when its last words are believed."""

import os
import subprocess
import sys
import time
from dataclasses import replace

import pytest

from llama_watchdog.collect.logs.authors import Writer
from llama_watchdog.collect.logs.origin import configured_origin
from llama_watchdog.collect.logs.source import LogSource
from llama_watchdog.model.observation import Observation
from tests.support.logs import request, start

SERVER = "server:a"


@pytest.fixture
def tick(tmp_path):
    """Logs a request of so many tokens, and gives the sizes of those that the tick then brings."""
    path, logs = tmp_path / "server.log", LogSource({})
    path.write_text(start(on_gpu=20))
    writer = Writer(SERVER, configured_origin(str(path)), started=None, port=None)

    def tick(generated=None, busy=True):
        with path.open("a") as file:
            file.write(request(task=generated, generated=generated) if generated else "")
        observation = Observation({SERVER: {"server.busy": busy}})
        logs.start([writer], [SERVER] if busy else [])
        (evidence,) = logs.add_to(observation, time.monotonic() + 30)
        return [record.values["request.generated_tokens"] for record in evidence.records]

    tick()
    yield tick
    logs.close()


def test_a_stream_of_requests_comes_in_batches_of_two_ticks(tick):
    assert [tick(size) for size in (1, 2, 3, 4, 5)] == [[1], [], [2, 3], [], [4, 5]]


def test_a_request_after_a_quiet_read_comes_at_once(tick):
    assert [tick(1), tick(), tick(), tick(2)] == [[1], [], [], [2]]


def test_the_log_of_a_server_that_has_stopped_working_never_waits(tick):
    assert [tick(1), tick(2, busy=False), tick(3, busy=False)] == [[1], [2], [3]]


ABORT = "GGML_ASSERT(x) failed\n"


@pytest.fixture
def crashes(tmp_path):
    """Logs a text, and gives the crashes of the next two ticks."""
    path, logs = tmp_path / "server.log", LogSource({})
    path.write_text(start() + request())

    def crashes(text="", state="idle", pid=None, is_there=True):
        writer = Writer(SERVER, replace(configured_origin(str(path)), last_words_of=pid), started=None, port=None)
        with path.open("a") as file:
            file.write(text)
        points = []
        for _ in range(2):
            observation = Observation({SERVER: {"server.state": state}} if is_there else {})
            logs.start([writer] if is_there else [])
            logs.add_to(observation, time.monotonic() + 30)
            points += observation.points
        return [point.values["event.crash"] for point in points if "event.crash" in point.values]

    yield crashes
    logs.close()


@pytest.mark.parametrize(
    "end", [{"state": "down"}, {"is_there": False}, {"text": start()}], ids=["down", "gone", "anew"]
)
def test_last_words_wait_for_the_end_of_the_server(crashes, end):
    assert [crashes(), crashes(ABORT), crashes(**end), crashes(**end)] == [[], [], [ABORT.strip()], []]


def test_last_words_that_it_has_outlived_are_forgotten(crashes):
    assert [crashes(), crashes(ABORT), crashes(request()), crashes(state="down")] == [[], [], [], []]


def test_a_crash_from_before_the_daemon_started_is_no_news(crashes):
    assert crashes(ABORT, state="down") == []


def test_a_whole_pasted_log_cannot_end_a_process_that_runs(crashes):
    pasted = ABORT + start().partition("main:")[0] + ABORT
    assert [crashes(pid=os.getpid()), crashes(pasted, pid=os.getpid())] == [[], []]


def test_a_dead_server_that_is_still_listed_does_not_take_its_successors_requests(tmp_path):
    path, logs = tmp_path / "server.log", LogSource({})
    path.write_text(start())

    def writer(pid):
        origin = replace(configured_origin(str(path)), key=f"process {pid}", last_words_of=pid)
        return Writer(SERVER, origin, started=time.time(), port=None)

    def requests(listed, text=""):
        with path.open("a") as file:
            file.write(text)
        logs.start([listed])
        found = logs.add_to(Observation({SERVER: {"server.state": "idle"}}), time.monotonic() + 30)
        return sum(len(each.records) for each in found)

    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as process:
        first, second = writer(process.pid), writer(os.getpid())
        requests(first)
        process.communicate(b"\n")
    assert [requests(first, start()), requests(second), requests(second, request())] == [0, 0, 1]
    logs.close()
