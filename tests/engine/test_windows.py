import json

import pytest

from llama_watchdog.engine.run import Run
from tests.support.rules import Clockwork, own_rules

BUSY = {"server.busy": True}


@pytest.fixture
def showing(tmp_path):
    """A rule that always holds while the server is busy, and shows one expression as its title."""

    def make(expression, active="server.busy"):
        text = f"rules: [{{id: r, while: '{active}', when: 'true', title: '{{{expression}}}', fix: x}}]"
        return Clockwork(own_rules(tmp_path, text))

    return make


@pytest.mark.parametrize(
    ("expression", "result"),
    [
        ("avg(gpu.power, 4s)", "40 W"),
        ("median(gpu.power, 4s)", "25 W"),
        ("min(gpu.power, 4s)", "10 W"),
        ("max(gpu.power, 4s)", "100 W"),
        ("sum(gpu.power, 2s)", "40 W"),
        ("change(gpu.power, 4s)", "10 W"),
        ("count(gpu.power, 1h)", "5"),
        ("count(gpu.power > 25W, 4s)", "2"),
        ("share(gpu.power > 15W, 4s)", "75%"),
        ("avg(gpu.power where gpu.power < 100W, 4s)", "20 W"),
        ("avg(gpu.power where gpu.power > 1000W, 4s)", "unknown"),
        ("max(avg(gpu.power, 2s), 3s)", "60 W"),
    ],
)
def test_functions(showing, expression, result):
    clock = showing(expression)
    for watts in (500, 20, 100, 10, 30):
        clock.run(1, BUSY | {"gpu.power": watts})
    assert clock.finding.title == result


def test_a_window_counts_only_time_in_which_while_holds(showing):
    clock = showing("avg(gpu.power, 10s)").run(5, BUSY | {"gpu.power": 300})
    clock.run(100, {"server.busy": False, "gpu.power": 10}).run(5, BUSY | {"gpu.power": 100})
    assert clock.finding.title == "200 W"


def test_a_window_is_unknown_and_stands_still_while_its_signal_is_unknown(showing):
    clock = showing("avg(gpu.power, 10s)").run(5, BUSY | {"gpu.power": 300})
    assert clock.run(100, BUSY | {"gpu.power": None}).finding.title == "unknown"
    assert clock.run(5, BUSY | {"gpu.power": 100}).finding.title == "200 W"


def test_while_may_have_a_window_of_its_own(showing):
    clock = showing("gpu.power", active="avg(gpu.power, 4s) > 100W").run(10, {"gpu.power": 0})
    assert clock.run(1, {"gpu.power": 300}).firing == []
    assert clock.run(1, {"gpu.power": 300}).firing == ["r gpu:main"]


def request(rate, tokens=None):
    return {"request.prefill_rate": rate, "request.prompt_tokens": tokens}


def test_a_request_window_keeps_the_last_that_pass_its_filter(showing):
    clock = showing("avg(request.prefill_rate where request.prompt_tokens >= 256, 2 requests)")
    clock.run(1, {"server.busy": False}, [request(900, 500), request(100, 500), request(1, 5)])
    clock.run(3600, BUSY, [request(300, 500), request(7), request(None, 500)])
    assert clock.finding.title == "200 tok/s"


def test_requests_age_out_of_a_time_window(showing):
    clock = showing("count(request.prefill_rate, 10s)").run(5, BUSY, [request(1), request(2)])
    assert clock.finding.title == "2"
    assert clock.run(10, BUSY).finding.title == "0"


def test_a_bare_request_signal_is_the_last_requests(showing):
    clock = showing("request.prompt_tokens").run(60, BUSY, [request(1, 500)])
    assert clock.finding.title == "500 tokens"
    assert clock.run(1, BUSY, [request(1)]).finding.title == "unknown"


def test_windows_survive_a_swap_and_start_afresh_with_new_settings(showing):
    clock = showing("count(request.prefill_rate, 9 requests)").run(1, BUSY | {"server.setup": "a"}, [request(1)])
    assert clock.run(60).run(1, BUSY | {"server.setup": "a"}, [request(1)]).finding.title == "2"
    assert clock.run(1, BUSY | {"server.setup": "b"}, [request(1)]).finding.title == "1"


GUESSED = {"request.decode_rate": 20, "request.duration": 5, "request.estimated": "decode_rate"}
EXACT = {"request.decode_rate": 40, "request.duration": 5}


@pytest.mark.parametrize(
    ("expression", "requests", "result"),
    [
        ("request.decode_rate", [GUESSED], "About 20 tok/s"),
        ("request.duration", [GUESSED], "5 s"),
        ("2 * default(server.decode_rate, request.decode_rate)", [GUESSED], "About 40 tok/s"),
        ("default(request.duration, request.prefill_time)", [GUESSED], "5 s"),
        ("median(request.decode_rate, 3 requests)", [GUESSED, EXACT, EXACT], "About 40 tok/s"),
        ("median(request.decode_rate, 2 requests)", [GUESSED, EXACT, EXACT], "40 tok/s"),
        ("count(request.decode_rate, 1m)", [GUESSED], "1"),
        ("count(request.duration, 1m)", [EXACT | {"request.after_gap": True}], "At least 1"),
        ("sum(request.duration, 1m)", [EXACT, {"request.depth": 9}], "At least 5 s"),
        ("sum(request.duration, 2s)", [{"request.depth": 9}, EXACT, EXACT], "10 s"),
        ("avg(request.duration, 1m)", [EXACT, {"request.depth": 9}], "5 s"),
        ("number(request.decode_rate)", [GUESSED], "20"),
    ],
)
def test_a_text_says_what_is_not_exact(showing, expression, requests, result):
    clock = showing(expression)
    for request in requests:
        clock.run(1, BUSY, [request])
    assert clock.finding.title == result


def test_about_is_said_once_and_of_a_live_speed_too(tmp_path):
    title = "At {server.decode_rate}, so about {2 * server.decode_rate}"
    clock = Clockwork(own_rules(tmp_path, f"rules: [{{id: r, when: 'true', title: '{title}', fix: x}}]"))
    clock.run(1, {"server.decode_rate": 9, "server.estimated": "decode_rate"})
    assert clock.finding.title == "At about 9 tok/s, so about 18 tok/s"


def test_a_saved_window_knows_its_estimates(showing):
    (alert,) = showing("max(request.decode_rate, 5 requests)").run(1, BUSY, [GUESSED]).engine.alerts
    (run,) = alert.runs.values()
    restored = Run.restored(run.rule, json.loads(json.dumps(run.export())))
    assert run.rule.title.render({}, restored.series) == ("About 20 tok/s", True)
