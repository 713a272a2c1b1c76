"""When a followed log is read."""

import time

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
        logs.join(observation, time.monotonic() + 30)
        return [point.values["request.generated_tokens"] for point in observation.points if point.is_request]

    tick()
    yield tick
    logs.close()


def test_a_stream_of_requests_comes_in_batches_of_two_ticks(tick):
    assert [tick(size) for size in (1, 2, 3, 4, 5)] == [[1], [], [2, 3], [], [4, 5]]


def test_a_request_after_a_quiet_read_comes_at_once(tick):
    assert [tick(1), tick(), tick(), tick(2)] == [[1], [], [], [2]]


def test_the_log_of_a_server_that_has_stopped_working_never_waits(tick):
    assert [tick(1), tick(2, busy=False), tick(3, busy=False)] == [[1], [2], [3]]
