"""The sizing of prompts, against a modelled server on a clock of its own."""

from types import SimpleNamespace

import pytest

from llama_watchdog.probe.measurement import Measurement
from llama_watchdog.probe.steps import Steps


class Server:
    def __init__(self, prefill, decode, context):
        self.now, self._rates, self._context, self._last = 0.0, (prefill, decode), context, []

    def tokenize(self, text, deadline):
        return list(range(1000))

    def complete(self, step, prompt, tokens, deadline):
        assert len(prompt) + tokens <= 0.8 * self._context
        continues = prompt[: len(self._last)] == self._last
        cached, self._last = min(len(self._last), len(prompt) - 1) if continues else 0, list(prompt)
        prefill, decode = (rate / (1 + len(prompt) / 8000) for rate in self._rates)
        read, began = len(prompt) - cached, self.now
        times = read / prefill, tokens / decode
        self.now = min(deadline, began + sum(times))
        if self.now == deadline:
            raise TimeoutError
        return Measurement(step, began, began + times[0], self.now, read, cached, tokens, *times, prefill, decode)


@pytest.fixture
def run(monkeypatch):
    def run(prefill, decode, context=65536, budget=60, sustained=False):
        server = Server(prefill, decode, context)
        monkeypatch.setattr("llama_watchdog.probe.steps.time", SimpleNamespace(monotonic=lambda: server.now))
        return Steps(server, context, budget, lambda step: None).run(sustained)

    return run


def lengths(outcome, step):
    return [measurement.prompt_length for measurement in outcome.measurements if measurement.step == step]


def test_a_fast_server_goes_all_the_way(run):
    outcome = run(5000, 120)
    assert (outcome.skipped, lengths(outcome, "short"), lengths(outcome, "long")) == ({}, [64] * 5, [2048])
    assert lengths(outcome, "depth") == [4096, 8192, 16384, 32768]


@pytest.mark.parametrize("context", [128, 512, 4096, 65536])
@pytest.mark.parametrize("speeds", [(2, 1), (10, 2), (40, 6), (300, 20), (20000, 1000)])
@pytest.mark.parametrize("sustained", [False, True])
def test_nothing_is_started_that_cannot_finish_or_fit(run, speeds, context, sustained):
    outcome = run(*speeds, context, sustained=sustained)
    assert outcome.cancelled is None
    assert lengths(outcome, "short")


def test_a_slow_server_gets_smaller_prompts_and_is_told_what_was_left_out(run):
    outcome = run(40, 6)
    assert 256 <= lengths(outcome, "long")[0] < 512
    assert outcome.skipped == {"depth": "the budget is too small"}
    assert list(run(2, 1).skipped) == ["short", "long", "repeat", "depth", "recheck"]


def test_sustained_load_runs_to_the_end_at_the_cold_depth(run):
    measurements = run(300, 20, budget=300, sustained=True).measurements
    late = [measurement for measurement in measurements if measurement.step == "sustained"]
    assert late[0].began < 155 < 295 < late[-1].ended
    assert {measurement.depth for measurement in late} == {measurements[5].depth}


def test_a_reply_far_longer_than_the_rest_does_not_count_towards_the_baseline(run, monkeypatch):
    complete = Server.complete

    def quick_at_first(self, step, prompt, tokens, deadline):
        self._rates = (5000, 600 if tokens <= 64 else 200)
        return complete(self, step, prompt, tokens, deadline)

    monkeypatch.setattr(Server, "complete", quick_at_first)
    replies = [each.generated_tokens for each in run(5000, 200).measurements if each.step == "short"]
    assert replies == [64, 512, *[198] * 5]
