"""The first line of a report: about the whole wait, with no false comfort and no needless doubt."""

import re

import pytest

from llama_watchdog.engine.alerts.alert import State
from llama_watchdog.model.observation import Observation
from llama_watchdog.model.points import Event, Request
from llama_watchdog.pipeline.monitor import Monitor
from llama_watchdog.pipeline.selection import Selection
from tests.support import logs
from tests.support.machines import RULES

SERVER = {"server.up": True, "server.local": True, "server.state": "idle", "server.setup": "one", "model.name": "m"}
EXPECTS = {"server.expected_decode_rate": 110, "server.expected_decode_low": 33, "server.expected_decode_high": 165}
EXPECTS |= {"server.runs_on": "Card"}


def answer(*requests, pause=1.0, server=None, rules=()):
    monitor, now = Monitor(rules, Selection()), 0.0
    for figures in requests:
        now += pause + figures["duration"]
        point = Request("server:a", {f"request.{key}": value for key, value in figures.items()})
        values = {"host": {}, "server:a": SERVER | {"server.busy": True} | (server or {})}
        report = monitor.step([Observation(values, [point], time=now, elapsed=pause + figures["duration"])])
    return report.answer


def reply(rate=100.0, reading=0.2, **more):
    figures = {"decode_rate": rate, "generated_tokens": 200, "prefill_time": reading} | more
    return figures | {"duration": 200 / rate + reading + more.get("queue_time", 0) + more.get("load_time", 0)}


def on_a_3090(*requests):
    return logs.start().replace("Some GPU", "NVIDIA GeForce RTX 3090") + "".join(requests)


def test_a_wide_range_is_no_comfort():
    assert answer(reply(39), server=EXPECTS).text.startswith("m generates at only 39 tok/s")
    assert [answer(reply(rate), server=EXPECTS).speed for rate in (39, 70)] == ["unknown", "ok"]


@pytest.mark.parametrize(("rate", "expected", "speed"), [(92, 170, "ok"), (80, 170, "unknown"), (46, 85, "unknown")])
def test_a_quick_reply_is_doubted_only_under_half_of_a_rough_estimate(rate, expected, speed):
    ends = {"rate": expected, "low": 0.3 * expected, "high": 2 * expected}
    server = EXPECTS | {f"server.expected_decode_{end}": value for end, value in ends.items()}
    assert answer(reply(rate), server=server).speed == speed


def test_quick_needs_no_yardstick_but_short_waits():
    assert answer(reply(167)).text.startswith("m is quick: 167 tok/s")
    assert [answer(each).speed for each in (reply(167), reply(30), reply(167, 15))] == ["ok", "unknown", "unknown"]


@pytest.mark.parametrize(
    ("slow", "words"),
    [
        (
            reply(reading=120, prompt_tokens=24000, prefill_rate=200),
            "takes 2 min to read a prompt of 24,000 tokens, at 200",
        ),
        (reply(queue_time=8), "16 s of that went into waiting for other requests"),
        (reply(load_time=20), "40 s of that went into waiting for the model to load"),
    ],
)
def test_the_largest_wait_leads_though_no_rule_speaks_and_stops_when_it_does(slow, words):
    found = answer(slow, slow, server=EXPECTS)
    assert (found.speed, words in found.text, "should" in found.text) == ("slow", True, False)
    assert answer(slow, slow, *[reply()] * 3, server=EXPECTS).speed == "ok"


def test_the_speed_of_a_reply_alone_is_no_comfort_to_those_that_share():
    found = answer(reply(), *[reply(20, alone=False)] * 3, server=EXPECTS)
    assert (found.speed, "side by side, at about 20 tok/s" in found.text) == ("unknown", True)


def test_one_load_and_one_long_document_are_not_slowness():
    assert answer(reply(load_time=40), reply(), server=EXPECTS).speed == "ok"
    assert answer(reply(), reply(), reply(reading=60), server=EXPECTS).speed == "unknown"


def test_prompts_that_only_chance_to_be_longer_are_not_called_read_again():
    prompts = [
        logs.request(task=n, prompt=size, prefill_rate=150.0) for n, size in enumerate([12500, 26000, 16000, 30000])
    ]
    report = logs.analyze(logs.start() + "".join(prompts))
    (finding,) = report["findings"]
    assert (finding["rule"], "again" in report["answer"]["text"]) == ("first-token-slow", False)
    assert finding["time_lost"] == pytest.approx(84500 / 150 - 4 * 10, rel=0.01)


def test_a_quick_and_idle_server_leaves_a_longer_wait_to_the_client():
    timed = [{"duration": seconds} for seconds in (1.6, 1.2, 1.7)]
    assert "It took up to 1.7 s for its last 3 requests." in answer(*timed, pause=40).text
    assert ["lies in the client" in answer(*timed, pause=pause).text for pause in (40, 1)] == [True, False]
    assert "client" not in answer(*[reply(39)] * 3, pause=40, server=EXPECTS).text


@pytest.mark.parametrize(
    ("working", "words"),
    [
        ({"server.phase": "prefill", "server.prefill_for": 600}, "has been reading a prompt for 10 min"),
        ({"server.phase": "decode", "server.decode_rate": 2}, "generates at 2 tok/s"),
    ],
)
def test_quick_requests_do_not_speak_for_one_that_drags_on(working, words):
    monitor, done = Monitor((), Selection()), {f"request.{key}": value for key, value in reply().items()}
    for tick in range(20):
        server, points = (
            (SERVER, [Request("server:a", done)]) if tick < 5 else (SERVER | working | {"server.state": "busy"}, [])
        )
        found = monitor.step(
            [Observation({"host": {}, "server:a": server}, points, time=40 * tick + 1, elapsed=40)]
        ).answer
    assert (found.speed, words in found.text, "client" in found.text) == ("unknown", True, False)


def test_an_agents_prompt_is_blamed_where_only_the_first_token_is_timed():
    waits = [{"duration": wait + 3.0, "first_token_time": wait, "queue_time": 0.0} for wait in (73, 149, 116)]
    found = answer(*waits, rules=RULES)
    assert found.text == "Slow: m often takes over 1 min to the first token. m takes 1 min 56 s to read a prompt."


def test_one_huge_prompt_that_is_read_again_is_enough():
    twice = [logs.request(task=n, prompt=18400, prefill_rate=70.0) for n in range(2)]
    report = logs.analyze(on_a_3090(*twice))
    assert report["findings"][0]["rule"] == "prompt-cache-miss"
    assert "4 min 23 s of that went into reading text again" in report["answer"]["text"]


def test_one_output_gives_one_expected_speed():
    chat = [logs.request(task=n, prompt=200, cached=1200 * n, decode_rate=9.0, generated=300) for n in range(5)]
    text = logs.run_analyze(on_a_3090(*chat)).stdout
    figures = re.findall(r"(?:should give|Expected) about ([\d.]*\d)", text)
    assert (len(figures), len(set(figures))) == (3, 1)


def test_with_no_cause_the_suspects_are_ranked_and_one_change_is_offered():
    old = {"server.launcher": "ollama", "server.build": "0.21.0", "model.architecture": "qwen35moe"}
    text = answer(reply(24.5), server=EXPECTS | old | {"config.cache_type_k": "q4_0"}).text
    assert re.search(r"Ollama 0.21.0 is .*; its KV cache is q4_0\. Try one change: update Ollama\.", text)
    assert "use an f16 cache" in answer(reply(24.5), server=EXPECTS | {"config.cache_type_k": "q4_0"}).text


@pytest.mark.parametrize(("turns", "ends"), [("abababab", [State.RESOLVED]), ("aaaaaaaa", [])])
def test_swapping_is_resolved_only_when_models_take_turns_without_loads(turns, ends):
    monitor, now, ended = Monitor(RULES, Selection()), 0.0, []
    for number, model in enumerate("ababab" + turns):
        subject, started = f"server:router/{model}", min(number, 4 + "ab".index(model))
        values = {"host": {}, subject: SERVER | {"server.launcher": "router", "server.started": started}}
        served = Request(subject, {"request.duration": 4.0, "request.decode_time": 4.0, "request.prefill_time": 0.0})
        for seconds, point in [(8, Event(subject, {"event.load": 8.0}))] * (number < 6) + [(5, served)]:
            now += seconds
            monitor.step([Observation(values, [point], time=now, elapsed=seconds)])
            ended += [each.state for each in monitor.ended]
    assert (ended, len(monitor.engine.alerts)) == (ends, 1 - len(ends))
