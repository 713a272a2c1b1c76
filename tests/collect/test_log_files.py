"""A follower on real files: every request once, whatever happens to the file or to the watchdog."""

import shutil
import time

import pytest

from llama_watchdog.collect.logs.follower import Follower
from llama_watchdog.collect.logs.origin import configured_origin
from tests.support.logs import request, start


class Scene:
    def __init__(self, path):
        self.path, self.bookmark, self.written = path, None, 0
        self.stored, self.news = [], []
        self.follower = None
        path.write_text(start(on_gpu=20))

    def write(self, path=None):
        self.written += 1
        with (path or self.path).open("a") as file:
            file.write(request(task=self.written, generated=self.written))

    def restart(self, away_for=0, server_age=None):
        if self.follower:
            self.follower.close()
        bookmark = self.bookmark and {"time": time.time() - away_for, "position": self.bookmark}
        self.follower = Follower(configured_origin(str(self.path)), bookmark, server_age and time.time() - server_age)
        self.read()

    def read(self):
        self.follower.read()
        while self.follower.batches:
            batch = self.follower.batches.popleft()
            self.bookmark = batch.bookmark
            self.stored += [entry.values["request.generated_tokens"] for entry in batch.entries if entry.is_new]
            self.news += [
                entry.values["request.generated_tokens"] for entry in batch.entries if entry.past_time is None
            ]

    @property
    def layers(self):
        return self.follower.runs[""].values.get("server.gpu_layers")


@pytest.fixture
def scene(tmp_path):
    scene = Scene(tmp_path / "server.log")
    yield scene
    scene.follower.close()


def renamed(scene):
    rotated = scene.path.rename(scene.path.with_name("server.log.1"))
    scene.path.touch()
    scene.write(rotated)


def copied_and_truncated(scene):
    shutil.copy(scene.path, scene.path.with_name("server.log-20260101"))
    scene.path.write_text("")


def truncated_under_its_writer(scene):
    size = scene.path.stat().st_size
    copied_and_truncated(scene)
    with scene.path.open("r+b") as file:
        file.truncate(size)


@pytest.mark.parametrize("rotate", [renamed, copied_and_truncated, truncated_under_its_writer])
@pytest.mark.parametrize("then", [Scene.read, Scene.restart])
def test_rotation_loses_and_repeats_nothing(scene, rotate, then):
    scene.restart()
    scene.write()
    scene.read()
    scene.write()  # not yet read when the file goes
    rotate(scene)
    for _ in range(12):  # so that it has grown past the old position
        scene.write()
    then(scene)
    scene.write()
    scene.read()
    assert scene.stored == list(range(1, scene.written + 1))
    assert scene.layers == 20


def test_an_old_servers_past_gives_its_settings_and_no_news(scene):
    scene.write()
    scene.restart(server_age=3600)
    assert (scene.layers, scene.stored, scene.news) == (20, [], [])


def test_a_young_servers_past_is_news_but_not_that_of_earlier_starts(scene):
    scene.write()
    with scene.path.open("a") as file:
        file.write(start(on_gpu=33))
    scene.write()
    scene.restart(server_age=5)
    assert (scene.layers, scene.news) == (33, [2])


def test_what_was_missed_during_a_long_absence_is_stored_and_raises_nothing(scene):
    scene.restart()
    scene.write()
    scene.restart(away_for=3600)
    assert (scene.stored, scene.news) == ([1], [])


@pytest.mark.parametrize("cut", range(40, 400, 45))
def test_a_restart_in_the_middle_of_a_requests_lines(scene, cut):
    scene.restart()
    for piece in (request(generated=7)[:cut], request(generated=7)[cut:]):
        with scene.path.open("a") as file:
            file.write(piece)
        scene.restart()
    assert scene.stored == [7]


def test_of_a_long_log_only_its_last_start_and_its_end_are_read(scene):
    filler = "srv  log_server_r: request: GET /health 127.0.0.1 200\n" * 150_000
    with scene.path.open("a") as file:
        file.write(filler + start(on_gpu=7) + filler)
    scene.restart()
    assert scene.layers == 7
    assert scene.follower._parser.matcher.lines_read < 100_000


def test_a_file_that_is_missing_is_a_problem_until_it_appears(scene):
    scene.path.unlink()
    scene.restart()
    assert "No such file" in scene.follower.problem
    scene.write()
    scene.read()
    assert (scene.follower.problem, scene.news) == (None, [1])
