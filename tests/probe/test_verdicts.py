"""The rules of rules/probe.yaml, on whole runs."""

import random

import pytest

from llama_watchdog.engine.rules.loader import load_rules
from llama_watchdog.model.observation import Observation
from llama_watchdog.model.points import Request
from llama_watchdog.model.subjects import known
from llama_watchdog.pipeline.feeds.probe import probe_observations
from llama_watchdog.pipeline.monitor import Monitor
from llama_watchdog.pipeline.selection import Selection

RULES = [rule for rule in load_rules() if rule.command == "probe"]
# Step, prompt tokens read, cached.
PLAN = [("short", 64, 0)] * 5 + [("long", 2048, 0), ("repeat", 1, 2047), ("depth", 2048, 2048), ("depth", 4096, 4096)]
PLAN += [("recheck", 64, 0)] + [("sustained", 1, 63)] * 9


def run(every=None, **by_step):
    """A healthy run at 40 tok/s, with some figures changed."""
    healthy = {"prefill_rate": 600, "decode_rate": 40, "prefill_baseline": None, "decode_baseline": None}
    healthy |= {"decode_time": 1.0, "overhead": 0.02, "alone": True, "heat": 60}
    requests = []
    for step, read, cached in PLAN:
        request = healthy | {"step": step, "prompt_tokens": read, "cached_tokens": cached}
        request |= {"depth": read + cached + 40} | (every or {}) | by_step.get(step, {})
        prefill = request["prompt_tokens"] / request["prefill_rate"]
        wall = prefill + 1 + request["overhead"]
        first = wall if request.get("buffered") else wall - 1
        requests.append(request | {"prefill_time": prefill, "duration": wall, "first_token_time": first})
    return requests


def judge(requests, was_busy):
    timed = [
        (
            Request("server:a", known({f"request.{key}": value for key, value in each.items()})),
            {"gpu:0": {"gpu.temperature": each["heat"]}},
        )
        for each in requests
    ]
    machine = Observation({"server:a": {"server.name": "a"}, "gpu:0": {"gpu.name": "Card"}})
    feed = probe_observations(machine, "server:a", timed, {"probe.budget": 60, "probe.was_busy": was_busy})
    return Monitor(RULES, Selection()).step(feed).findings


def kinds(requests, was_busy=False):
    return [verdict.rule.removeprefix("probe-") for verdict in judge(requests, was_busy)]


MISS = {"prompt_tokens": 2048, "cached_tokens": 0}


@pytest.mark.parametrize(
    ("requests", "expected"),
    [
        (run(), []),
        (run({"decode_baseline": 70}), ["slow-decode"]),
        (run({"decode_baseline": 60}), []),
        (run({"decode_rate": 2}), ["slow-decode"]),
        (run({"prefill_rate": 60}), ["slow-prefill"]),
        (run({"prefill_baseline": 1300}), ["slow-prefill"]),
        (run(depth={"decode_rate": 15}), ["slows-with-depth"]),
        (run({"decode_rate": 300}, depth={"decode_rate": 100}), []),
        (run(sustained={"decode_rate": 20}), ["slows-under-load"]),
        (run({"decode_rate": 15}, short={"decode_rate": 40}), ["slows-under-load"]),  # heat is not depth
        (run(repeat=MISS, depth=MISS), ["cache-not-reused"]),
        (run(repeat=MISS), []),
        (run({"overhead": 0.5}), ["overhead"]),
        (run(recheck={"overhead": 5}), []),
        (run({"buffered": True}), ["overhead"]),
        (run({"decode_rate": 2, "alone": False}), []),
        ([], []),
    ],
)
def test_each_kind_is_told_from_the_others(requests, expected):
    assert kinds(requests) == expected


def test_waiting_for_a_busy_server_is_no_overhead():
    assert kinds(run({"overhead": 3}, repeat=MISS, depth=MISS), was_busy=True) == []


def test_the_scatter_of_healthy_runs_names_nothing():
    rng = random.Random(1)
    for _ in range(500):
        requests = run({"decode_baseline": 40, "prefill_baseline": 600})
        for request in requests:
            request["decode_rate"] *= rng.uniform(0.65, 1.05)
            request["prefill_rate"] *= rng.uniform(0.65, 1.05)
        assert kinds(requests) == []


def test_a_slowdown_under_load_shows_what_the_gpu_did():
    (verdict,) = judge(run(sustained={"decode_rate": 20, "heat": 88}), False)
    assert [("60" in line, "88" in line) for line in verdict.evidence[1:]] == [(True, True)]


def test_a_server_that_sleeps_through_the_probe_gives_no_answer():
    outcome = {"probe.budget": 5, "probe.was_busy": False, "probe.cancelled": "warm-up"}
    feed = probe_observations(Observation({"server:a": {"server.state": "sleeping"}}), "server:a", [], outcome)
    assert [verdict.rule for verdict in Monitor(RULES, Selection()).step(feed).findings] == ["probe-no-answer"]
