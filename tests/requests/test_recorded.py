"""Real servers' evidence, held against what their clients were told. `benchmarks.requests` makes these files."""

import json
from functools import cache

import pytest

from llama_watchdog.model.export import request_json
from llama_watchdog.pipeline.feeds.recording import read_recording
from llama_watchdog.pipeline.monitor import Monitor
from llama_watchdog.pipeline.selection import Selection
from tests.support import truths
from tests.support.recordings import FOLDER

CASES = sorted(path.stem for path in (FOLDER / "requests").glob("*.rec"))
# Without /slots, only a stream shows its tokens. Replies that share a server stand still for each other's prompts.
PARTLY_UNKNOWN = (
    "plain-5649-titles",
    "plain-5649-unstreamed",
    "plain-9222-crowd",
    "plain-7700-crowd",
    "plain-5649-crowd",
)


@cache
def replayed(case):
    with (FOLDER / "requests" / f"{case}.rec").open("rb") as file:
        requests = Monitor([], Selection()).step(read_recording(file)).requests
    return list(map(request_json, requests)), json.loads((FOLDER / "requests" / f"{case}.json").read_text())


@pytest.mark.parametrize("case", CASES)
def test_each_request_is_made_once_and_no_figure_is_wrong(case):
    score = truths.score(*replayed(case))
    assert (score.stored, score.unpaired, score.wrong) == (score.sent, 0, [])
    assert score.known >= 0.8 or case in PARTLY_UNKNOWN


@pytest.mark.parametrize("case", [case for case in CASES if case.endswith("behind")])
def test_a_turn_behind_another_clients_prompt_waited_for_it(case):
    requests, _ = replayed(case)
    turns = [each for each in requests if each["size"] < 1000]
    assert len(turns) == 2
    assert all(each["account"]["queue"] > 0.6 * each["first_token_time"] for each in turns)
    assert all(each["account"]["other"] < 0.1 * each["duration"] for each in turns)


@pytest.mark.parametrize("case", [case for case in CASES if case.endswith("swap")])
def test_each_swapped_model_was_waited_for(case):
    assert all(0.2 < each["load_time"] < each["first_token_time"] for each in replayed(case)[0])


@pytest.mark.parametrize("case", ["plain-9222-mishaps", "run-9222-mishaps"])
def test_a_prompt_that_is_refused_says_why(case):
    failed = [each["failure"] for each in replayed(case)[0] if each["outcome"] == "failed"]
    assert failed == ["its prompt was longer than the context"]


def test_a_plain_server_makes_no_guess_at_a_prompt():
    requests, _ = replayed("plain-9222-titles")
    assert {(each["prompt_tokens"], each["cached_tokens"], each["depth"]) for each in requests} == {(None,) * 3}
