"""What /api/history makes of the database."""

import time

import pytest

from benchmarks.long_history import DAY, build
from llama_watchdog.config.load import load_config
from llama_watchdog.store.reader import StateReader
from llama_watchdog.web.span import Span
from llama_watchdog.web.timeline import history_of
from tests.web.dashboard import frames, record, request, teach

NOW = 1_800_000_000
MAIN = {"server:main": {"model.name": "qwen"}}


def history(folder, length=900, until=NOW):
    return history_of(StateReader(load_config(flags={"state_dir": str(folder)})), Span(until - length, until))


def curve(answer, signal, subject="server:main"):
    (values,) = (each["values"] for each in answer["curves"] if (each["subject"], each["signal"]) == (subject, signal))
    return {time: value for time, value in zip(answer["times"], values, strict=True) if value is not None}


def test_requests_of_one_step_are_averaged_for_each_server_without_the_tiny_ones(tmp_path):
    tiny = request(decode_rate=9000.0, generated_tokens=1, prefill_rate=3.0, prompt_tokens=2, depth=5000)
    points = [request(decode_rate=30.0), request(decode_rate=50.0), tiny, request("server:other", decode_rate=7.0)]
    record(tmp_path, frames(NOW - 110, NOW - 98, MAIN, points))
    answer = history(tmp_path)

    assert curve(answer, "request.decode_rate") == {NOW - 100: 40}
    assert curve(answer, "request.prefill_rate") == {NOW - 100: 900}
    assert curve(answer, "request.depth") == {NOW - 100: 5000}
    assert curve(answer, "request.decode_rate", "server:other") == {NOW - 100: 7}
    assert [each["decode_rate"] for each in answer["requests"]] == [7, 9000, 50, 30]


def test_a_time_that_nobody_watched_is_a_gap_and_zero_is_not(tmp_path):
    values = {"gpu:0": {"gpu.power": 0.0}}
    record(tmp_path, frames(NOW - 800, NOW - 600, values) + frames(NOW - 200, NOW, values))
    power = curve(history(tmp_path), "gpu.power", "gpu:0")

    assert power[NOW - 700] == power[NOW - 100] == 0
    assert not [time for time in power if NOW - 600 <= time < NOW - 200]


def test_a_past_span_leaves_out_what_came_later(tmp_path):
    later = {"server:main": {"server.started": NOW - 50.0}}
    record(tmp_path, frames(NOW - 500, NOW - 490, MAIN, [request()]) + frames(NOW - 50, NOW, later, [request()]))
    whole, past = history(tmp_path), history(tmp_path, 300, NOW - 400)

    assert (len(whole["requests"]), whole["starts"]) == (2, [{"time": NOW - 50, "subject": "server:main"}])
    assert (len(past["requests"]), past["starts"]) == (1, [])


def test_twin_gpus_are_told_apart(tmp_path):
    cards = {"gpu:GPU-aaaaaaa": "RTX 3090", "gpu:GPU-bbbbbbb": "RTX 3090", "gpu:GPU-ccccccc": "P40"}
    record(tmp_path, frames(NOW - 9, NOW, {gpu: {"gpu.name": name, "gpu.power": 9.0} for gpu, name in cards.items()}))

    assert list(history(tmp_path)["names"].values()) == ["RTX 3090 (…aaaaaaa)", "RTX 3090 (…bbbbbbb)", "P40"]


def test_speeds_lie_at_the_middle_of_their_phase_beside_their_models_baselines(tmp_path):
    points = [request(depth=None), request(depth=3100, prompt_tokens=3000), request(alone=False, prefill_rate=None)]
    record(tmp_path, frames(NOW - 9, NOW, MAIN, points))
    teach(tmp_path, "qwen", {1000: [48, 49, 50, 51, 52], 8000: [30]}, settings="old", time=1)
    teach(tmp_path, "qwen", {1000: [20] * 5}, settings="new", time=2)
    teach(tmp_path, "qwen", {1000: [10]}, settings="still learning", time=3)
    teach(tmp_path, "another", {1000: [99] * 5})
    (model,) = history(tmp_path)["models"]

    speeds = [(speed["phase"], speed["depth"], speed["comparable"]) for speed in model["speeds"]]
    assert speeds == [("decode", 950, False), ("decode", 3050, True), ("prefill", 1500, True)]
    assert [[speed["rate"] for speed in baseline["speeds"]] for baseline in model["baselines"]] == [[20], [50]]


def test_a_month_is_drawn_whole_in_few_points(tmp_path):
    now = time.time()
    build(tmp_path, now, days=32, requests=2000)
    answer = history(tmp_path, 30 * DAY, now)

    power = curve(answer, "gpu.power", "gpu:GPU-5f0c2a11")
    assert 200 < len(answer["times"]) - 1 <= len(power) <= 280
    assert min(power) == pytest.approx(now - 30 * DAY, abs=answer["step"])
    assert 30 <= len(answer["alerts"]) <= 31
