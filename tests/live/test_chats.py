"""Faults in how a server is used, with the shipped rules."""

import json
import random

import pytest

from tests.support.model import LETTERS
from tests.support.waiting import wait_for

pytestmark = pytest.mark.usefixtures("isolated")


def text(length, seed):
    return "".join(random.Random(seed).choices(LETTERS, k=length))


def fired(daemon):
    return {rule for (rule,) in daemon.query("SELECT rule FROM alerts WHERE state != 'pending'")}


@pytest.mark.slow
def test_a_chat_that_grows_is_context_growth_and_not_decode_slow(start_server, start_daemon, tmp_path):
    server = start_server("--log-file", tmp_path / "server.log")
    daemon = start_daemon(rules="rules: [{id: decode-slow, for: 0s}]")
    daemon.wait_server(state="idle")
    tokens = round(server.complete(tokens=64)["predicted_per_second"] * 0.7)

    def has_baseline():
        server.complete(tokens=min(tokens, 900))
        return (daemon.status()["servers"][0]["last_request"] or {}).get("decode_baseline")

    wait_for(has_baseline, "a baseline", timeout=120)

    for depth in range(1000, 5001, 1000):
        server.complete(text(5000, seed=1)[:depth], 60)
    evidence = daemon.wait_finding("context-growth")["evidence"]
    assert "It generates at" in evidence[0]
    assert "decode-slow" not in fired(daemon)

    daemon.stop()
    report = json.loads(daemon.ctl("rules", "backtest", "context-growth", "decode-slow", "--json").stdout)
    assert [(check["rule"], check["result"]) for check in report["checks"]] == [
        ("context-growth", "fail"),
        ("decode-slow", "pass"),
    ]


@pytest.mark.parametrize("changes", [True, False], ids=["changing", "stable"])
def test_a_changing_prefix_misses_the_prompt_cache(start_server, start_daemon, tmp_path, changes):
    server = start_server("--log-file", tmp_path / "server.log", "-np", "1")
    daemon = start_daemon(rules="rules: [{id: prompt-cache-miss, params: {lost: 10ms}}]")  # this model is quick
    daemon.wait_server(state="idle")

    for turn in range(6):
        server.complete(text(20, seed=turn * changes) + text(1200, seed=9)[: 700 + 60 * turn], 8)
    daemon.wait_for(lambda status: (status["servers"][0]["last_request"] or {}).get("depth", 0) > 1020)
    daemon.wait_ticks(2)
    assert ("prompt-cache-miss" in fired(daemon)) == changes


@pytest.mark.parametrize("build", [9222, 7700])
def test_a_requests_sampler_is_seen(start_server, start_daemon, build):
    server = start_server(build=build)
    daemon = start_daemon()
    daemon.wait_server(state="idle")
    for fields, sampler in [({"top_k": 0}, "top-k off"), ({}, "plain"), ({"presence_penalty": 1.5}, "a penalty")]:
        server.complete(**fields)
        daemon.wait_server(sampler=sampler, state="idle")  # two samplers in one poll are unknown
